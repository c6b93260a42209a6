"""Turns what a page stores into what a bulk handler is given: a value, or a row loaded fresh."""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Sequence
from typing import Any

from sqlalchemy import Executable, select
from sqlalchemy.orm import Session

from corral.model.errors import InvalidInput
from corral.model.options import Settings
from corral.model.pages import Page
from corral.model.rows import RunRow
from corral.sources import columns, select_shape
from corral.sources.loader import Loader
from corral.tasks.definition import Definition
from corral.values import keys
from corral.values.codec import Codec
from corral.values.signature import parameters_of

GONE = object()
"""A row that was deleted, or no longer matches."""


def source_of(definition: Definition, args: str, session: Session) -> Any:
    """The decorator's select or iterable, or the one that its function gives."""
    over = definition.options.get("over")
    if over is None:
        raise InvalidInput(f"{definition.name} no longer has over= in its decorator. Put it back.")
    if not callable(over):
        return over
    given = definition.signature.with_defaults(definition.signature.read(args))
    asked = parameters_of(over)
    takes_all = any(each.kind is each.VAR_KEYWORD for each in asked.values())
    given = {name: value for name, value in given.items() if takes_all or name in asked}
    return over(**given, session=session) if _takes_session(definition) else over(**given)


def _takes_session(definition: Definition) -> bool:
    over = definition.options.get("over")
    return (
        callable(over)
        and "session" in parameters_of(over)
        and "session" not in definition.signature.parameters
    )


def rechecks(definition: Definition, settings: Settings) -> bool:
    """Whether rows are tested again. Not if the select was built from data that may change."""
    return settings.recheck and not _takes_session(definition)


class Values:
    def __init__(self, item_type: Any) -> None:
        self._type = item_type
        self._columns: dict[str, str] | None = None
        self._reader: tuple[Codec, Callable[[Any], Any] | None] | None = None

    def tables(self, session: Session) -> Collection[str] | None:
        return ()

    def one(self, session: Session | None, page: Page, position: int) -> Any:
        codec, form = self._reader_of(page)
        value = codec.read(json.dumps(page.items[position - page.first]))
        return form(value) if form else value

    def many(self, session: Session, page: Page, positions: Sequence[int]) -> list[Any] | None:
        """The items at `positions`, or None if they must be read one by one."""
        codec, form = self._reader_of(page)
        values = codec.read_all(json.dumps([page.items[each - page.first] for each in positions]))
        return list(map(form, values)) if form and values else values

    def _reader_of(self, page: Page) -> tuple[Codec, Callable[[Any], Any] | None]:
        if self._reader is None or page.columns != self._columns:
            self._columns = given = page.columns
            codec = Codec(columns.stored_type(given) if given else self._type, "The item")
            self._reader = codec, columns.as_item(self._type, list(given)) if given else None
        return self._reader


class MappedRows:
    def __init__(self, definition: Definition, run: RunRow, settings: Settings, page: Page) -> None:
        self._definition, self._run, self._settings = definition, run, settings
        # Keys that came from an iterable or a file have a list of lines, if only an empty one.
        over = definition.options.get("over") if page.lines is None else None
        self._built = None if callable(over) else self._loader_for(over)

    def tables(self, session: Session) -> Collection[str] | None:
        """The tables that `many` reads. None if a row's load may depend on other rows."""
        loader = self.loader(session)
        return loader.tables if loader.is_plain else None

    def one(self, session: Session, page: Page, position: int) -> Any:
        loader = self.loader(session)
        (key,) = keys.keys_of(loader.mapper, page, [page.items[position - page.first]])
        row = loader.one(session, key)
        return GONE if row is None else row

    def many(self, session: Session, page: Page, positions: Sequence[int]) -> list[Any] | None:
        loader, stored = self.loader(session), [page.items[p - page.first] for p in positions]
        rows = loader.many(session, keys.keys_of(loader.mapper, page, stored))
        return rows and [GONE if row is None else row for row in rows]

    def loader(self, session: Session) -> Loader:
        """Built at first use, so that a function in `over` sees the run's carried values."""
        if self._built is None:
            trial = session.begin_nested() if _takes_session(self._definition) else None
            query = source_of(self._definition, self._run.args, session)
            if trial:
                trial.rollback()
                session.expunge_all()
            self._built = self._loader_for(query)
        return self._built

    def _loader_for(self, query: Any) -> Loader:
        definition = self._definition
        if not isinstance(query, Executable) or select_shape.entity_of(query) is None:
            if (mapper := keys.mapper_of(definition.signature.item_type)) is None:
                raise InvalidInput(
                    f"The list holds rows' keys, but the item of {definition.name} is no longer "
                    "annotated with a mapped class."
                )
            query = select(mapper.class_)
        return Loader(query, select_shape.entity_of(query), rechecks(definition, self._settings))
