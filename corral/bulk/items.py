"""Turns what a page stores into what a bulk handler is given: a value, or a row loaded fresh."""

from __future__ import annotations

import inspect
import json
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Select, select
from sqlalchemy.orm import Session

from corral.model.errors import InvalidInput
from corral.model.options import Settings
from corral.model.pages import Page
from corral.model.rows import RunRow
from corral.sources import select_shape
from corral.sources.loader import Loader
from corral.tasks.definition import Definition
from corral.values import keys
from corral.values.codec import Codec

GONE = object()
"""A row that was deleted, or no longer matches."""


def source_of(definition: Definition, args: str) -> Any:
    over = definition.options.get("over")
    if over is None:
        raise InvalidInput(f"{definition.name} no longer has over= in its decorator. Put it back.")
    if not callable(over):
        return over
    given = definition.signature.with_defaults(definition.signature.read(args))
    asked = inspect.signature(over).parameters
    takes_all = any(each.kind is each.VAR_KEYWORD for each in asked.values())
    return over(**{name: value for name, value in given.items() if takes_all or name in asked})


class Values:
    entwined = False
    """Whether one item may come with objects of another."""

    def __init__(self, definition: Definition) -> None:
        self._codec = Codec(definition.signature.item_type, "The item")

    def one(self, session: Session, page: Page, position: int) -> Any:
        return self._codec.read(json.dumps(page.items[position - page.first]))

    def many(self, session: Session, page: Page, positions: Sequence[int]) -> list[Any] | None:
        """None if they must be taken one by one."""
        return self._codec.read_all(
            json.dumps([page.items[each - page.first] for each in positions])
        )


class MappedRows:
    def __init__(self, definition: Definition, run: RunRow, settings: Settings) -> None:
        own_list = run.option("list") is not None
        mapper = keys.mapper_of(definition.signature.item_type)
        has_over = definition.options.get("over") is not None
        source = source_of(definition, run.args) if has_over and not own_list else None
        if not (isinstance(source, Select) and select_shape.entity_of(source) is not None):
            if mapper is None:
                raise InvalidInput(
                    f"The list holds rows' keys, but the item of {definition.name} is no longer "
                    "annotated with a mapped class."
                )
            source = select(mapper)
        self._loader = Loader(source, select_shape.entity_of(source), settings.recheck)
        self.entwined = not self._loader.is_plain
        self._mapper = self._loader.mapper

    def one(self, session: Session, page: Page, position: int) -> Any:
        (key,) = keys.keys_of(self._mapper, page, [page.items[position - page.first]])
        row = self._loader.one(session, key)
        return GONE if row is None else row

    def many(self, session: Session, page: Page, positions: Sequence[int]) -> list[Any] | None:
        stored = [page.items[each - page.first] for each in positions]
        wanted = keys.keys_of(self._mapper, page, stored)
        rows = self._loader.many(session, wanted)
        return rows and [GONE if row is None else row for row in rows]
