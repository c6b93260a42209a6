"""Loads the rows of a select by their keys, when their turn has come."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, cast

from sqlalchemy import Result, Select, and_, bindparam, inspect, select
from sqlalchemy.orm import Load, Mapper, Session
from sqlalchemy.orm.attributes import instance_state
from sqlalchemy.sql.elements import Grouping

from corral.db import sql_text
from corral.db.internals import dml, hooks
from corral.db.internals import select_parts as parts
from corral.db.shortcuts.key_lists import among
from corral.model.errors import InvalidInput
from corral.sources import select_shape as shape
from corral.values import keys

Key = tuple[Any, ...]


class Loader:
    """Builds its statements once, since building one costs more than running it.

    With `recheck`, a row must still pass the select's joins and WHERE. A limit or a random choice
    is not applied again, since that was decided when the list was taken.
    """

    def __init__(self, query: Select[Any], entity: Any, recheck: bool) -> None:
        self.mapper: Mapper[Any] = inspect(entity).mapper
        if {"yield_per", "stream_results"} & query.get_execution_options().keys():
            query = query.execution_options(yield_per=None, stream_results=False)
        self._query, self._entity = query, entity
        self._key = keys.columns(entity)
        matching = self._matching()
        self._rechecks = recheck and not shape.draws_at_random(matching.order_by(None))
        self._base = matching if self._rechecks else self._by_key_alone()
        terms = dml.conditions(matching)
        written = shape.texts(terms)
        enclosed = dml.with_conditions(matching, [Grouping(and_(*terms))]) if written else matching
        if self._rechecks:
            self._selects = [(enclosed, self._key)]
        else:
            self._selects = [(self._base, keys.columns(self.mapper.class_))]
            if len(dml.options(self._base)) < len(dml.options(query)):
                self._selects.insert(0, (enclosed, self._key))
        self._tries = [_narrowed(*each) for each in self._selects]
        self.is_plain = len(self._tries) == 1 and shape.is_plain(self._base, entity)
        """Whether `many` gives the rows that `one` would."""
        has_or = self._rechecks and any("or" in sql_text.names(each) for each in written)
        self._unenclosed = _narrowed(matching, self._key) if has_or else None

    def one(self, session: Session, key: Key) -> Any:
        """None if the row is gone, or no longer matches."""
        values = {f"corral_{at}": value for at, value in enumerate(key)}
        for statement in self._tries:
            if found := _load(session, statement, values):
                return self._checked(session, found, key, values)
        if self._unenclosed is not None and self._gains_criteria(session):
            # What is added after the text "a OR b" binds to b alone, so a row may pass without it.
            return _with_key(_load(session, self._unenclosed, values), key)
        return None

    def many(self, session: Session, wanted: Sequence[Key]) -> list[Any] | None:
        """What `one` would give for each key, or None if they must be loaded one by one."""
        if len(set(wanted)) < len(wanted):
            return None
        condition, values = among(session.connection().dialect, self._key, wanted)
        result = _execute(session, self._base.order_by(None).where(condition), values)
        if result is None:
            return None
        loaded = result.scalars().all()
        found = {instance_state(row).identity: row for row in loaded}
        rows = [found.pop(key, None) for key in wanted]
        return None if found else rows  # the database matches keys that Python tells apart

    def at_once(self, session: Session, wanted: Sequence[Key]) -> list[Any] | None:
        """As `many`, for any select, where nothing is written until all the rows are loaded."""
        if self._compares_rows:
            return None
        found: dict[Any, Any] = {}
        for statement, key in self._selects:
            if missing := [each for each in dict.fromkeys(wanted) if each not in found]:
                condition, values = among(session.connection().dialect, key, missing)
                if (result := _execute(session, statement.where(condition), values)) is None:
                    return None
                rows = result.scalars().unique().all()
                found |= {instance_state(row).identity: row for row in rows if row is not None}
        if self._unenclosed is not None or not found.keys() <= set(wanted):
            return [found[key] if key in found else self.one(session, key) for key in wanted]
        return list(map(found.get, wanted))

    @functools.cached_property
    def _compares_rows(self) -> bool:
        """Whether a window or DISTINCT ON makes a row depend on which others are asked for."""
        return any(shape.compares_rows(statement) for statement, _ in self._selects)

    @functools.cached_property
    def tables(self) -> set[str]:
        family: Any = self.mapper.self_and_descendants
        return {table.name for each in family for table in each.tables}

    def _matching(self) -> Select[Any]:
        query = parts.with_lock_of(parts.without_limits(self._query), self._query)
        steady = [each for each in dml.conditions(query) if not shape.draws_at_random(each)]
        query = cast(Select[Any], dml.with_conditions(query, steady))
        groups = parts.groups(query)
        if groups is not None and not all(
            any(column.expression.compare(each) for each in groups) for column in self._key
        ):  # narrowed to one row, a group of several would have other totals
            return parts.without_groups(query).order_by(None)
        return query.order_by(None) if shape.texts(parts.order(query)) else query

    def _by_key_alone(self) -> Select[Any]:
        query, whole = self._query, self.mapper.class_
        options = [
            each
            for each in dml.options(query)
            if not parts.needs_its_select(each)
            and (self._entity is whole or not isinstance(each, Load))
        ]
        alone = select(whole).options(*options).execution_options(**query.get_execution_options())
        if values := parts.bound_values(query):
            alone = alone.params(values)
        return parts.with_lock_of(alone, query, of=whole)

    def _gains_criteria(self, session: Session) -> bool:
        return bool(
            dml.options(self._query) or self.mapper.single or hooks.may_change_selects(session)
        )

    def _checked(self, session: Session, found: list[Any], key: Key, values: dict[str, Any]) -> Any:
        if (row := _with_key(found, key)) is not None:
            return row
        # The database may spell a key in its own way, as a column that ignores case does.
        columns = self.mapper.primary_key
        stored = session.connection().execute(_narrowed(select(*columns), columns), values).all()
        if len(stored) == 1 and (row := _with_key(found, tuple(stored[0]))) is not None:
            return row
        if not stored:
            return None
        raise InvalidInput(
            f"Asked for the {self.mapper.class_.__name__} with the key {keys.shown(key)}, the "
            "session gave only other rows, so it is not known whether that one still matches. "
            "If a hook adds SQL text with an OR in it, put that text in parentheses."
        )


def _narrowed(query: Select[Any], key: Sequence[Any]) -> Select[Any]:
    return query.where(*(each == bindparam(f"corral_{at}") for at, each in enumerate(key)))


def _execute(session: Session, query: Select[Any], values: dict[str, Any]) -> Result[Any] | None:
    """None if a hook has done more to a select of many keys than add criteria, as by a limit."""
    result = session.execute(query, values)
    if hooks.may_change_selects(session) and not parts.gained_only_criteria(query, result):
        result.close()
        return None
    return result


def _load(session: Session, statement: Select[Any], values: dict[str, Any]) -> list[Any]:
    return [row for (row,) in session.execute(statement, values).unique().all() if row is not None]


def _with_key(rows: list[Any], key: Key) -> Any:
    return next((row for row in rows if instance_state(row).identity == key), None)
