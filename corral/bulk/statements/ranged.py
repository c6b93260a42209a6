"""A statement as a list of keys, and as SQL for any range of them.

On a quiet database the ranges together do what the one statement would. That holds because no
range reads what another writes, which the database's own plans are asked to confirm.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Select, and_, case, func, not_, select
from sqlalchemy.exc import DBAPIError
from sqlalchemy.sql import visitors

from corral.bulk.statements.no_code import NoCode
from corral.bulk.statements.parts import ONE, Parts, parts_of, refusing
from corral.db import sql_text
from corral.db.internals import dml
from corral.db.rows.access import Key, Plan, Rows, untyped
from corral.model.errors import InvalidInput

_USE_A_HANDLER = "Work the values out into another table first, or write a bulk handler."


class Ranged:
    """`options` are the execution options of the app's connection."""

    def __init__(self, rows: Rows, statement: Any, options: Any = None) -> None:
        if isinstance(statement, NoCode):
            statement = statement.statement(rows)
        translation = (options or {}).get("schema_translate_map") or {}
        self.parts = parts = parts_of(rows, statement, translation)
        own = statement.get_execution_options().get("schema_translate_map", translation)
        self.options = {"schema_translate_map": own} if own else {}
        self._written, self._relinked = _written(rows, parts)
        with refusing():
            rows.plan(statement, self.options)
            self._values_are_volatile = self._check_values(rows)
            self.rechecked = self._rechecked(rows)
            """The conditions that each range tests again. The list alone answers for the others."""

    def _plan(self, rows: Rows, base: Select[Any], *expressions: Any) -> tuple[str | None, Plan]:
        """Also gives the name of a written table of which `expressions` read other rows."""
        plan = rows.plan(base.with_only_columns(ONE, *map(untyped, expressions)), self.options)
        read = (t for t in self._written if plan.scans[t] > (t == self.parts.source.id))
        return next((rows.catalog[each].name for each in read), None), plan

    @property
    def _values_need_joins(self) -> bool:
        parts = self.parts
        own = parts.is_own(*(untyped(value).is_(None) for _, value in parts.values))
        return parts.has_joins and (parts.copies or not own)

    def _check_values(self, rows: Rows) -> bool:
        parts = self.parts
        base = parts.joined if self._values_need_joins else parts.own
        values = [rows.assigned(value, parts.target.columns[name]) for name, value in parts.values]
        read, plan = self._plan(rows, base, *values)
        if read:
            raise InvalidInput(
                f"The new values read other rows of {read}, which the statement changes. Each "
                f"range would see the work of the ranges before it. {_USE_A_HANDLER}"
            )
        if parts.copies:
            try:  # both databases refuse aggregates and window functions in a WHERE
                rows.plan(base.where(*(each.is_(None) for each in values)), self.options)
            except DBAPIError as error:
                if error.connection_invalidated:
                    raise
                raise InvalidInput(
                    "The select has an aggregate or a window function, which would see only one "
                    f"range of rows. {_USE_A_HANDLER}"
                ) from None
            filled = {name for name, _ in parts.values}.issuperset(parts.target.key)
            in_order = not filled or dml.has_on_conflict(parts.statement)
            if in_order and dml.has_order(parts.statement.select):
                raise InvalidInput(
                    "Ranges are copied side by side, so order_by() could not decide which row gets "
                    "which key, or wins a conflict. Leave it out, or use a handler with in_order."
                )
        return plan.volatile

    def _rechecked(self, rows: Rows) -> list[Any]:
        parts, steady = self.parts, []
        for each in parts.conditions:
            base = parts.own if parts.is_own(each) else parts.joined
            read, plan = self._plan(rows, base, case((each, ONE)))
            names = sql_text.names(str(each.compile(rows.connection))) if self._relinked else ()
            if not (read or plan.volatile or self._relinked.intersection(names)):
                steady.append(each)
        if len(steady) == len(parts.conditions):
            return steady
        if self._values_need_joins:
            raise InvalidInput(
                "The statement joins tables, and its WHERE is random or reads what it writes. "
                "Get the joined values by subqueries instead."
            )
        return [each for each in steady if parts.is_own(each)]

    @property
    def reads_other_models(self) -> bool:
        """Whether the list could be wrong without the criteria that a hook gives other models."""
        terms = (each for term in self.parts.conditions for each in visitors.iterate(term))
        is_listed_only = self.parts.has_joins and len(self.rechecked) < len(self.parts.conditions)
        return is_listed_only or any(isinstance(each, Select) for each in terms)

    def _matching(self, *columns: Any) -> Select[Any]:
        query = self.parts.joined.with_only_columns(*columns).where(*self.parts.conditions)
        return query.execution_options(**self.options)

    def _listed_key(self, rows: Rows) -> list[Any]:
        shapes = (self.parts.source.columns[name] for name in self.parts.source.key)
        return list(map(rows.listed, self.parts.key, shapes))

    def keys(self, rows: Rows) -> Select[Any]:
        """The key of each row that the statement is for, once, in order."""
        parts = self.parts
        query = self._matching(*_labelled(self._listed_key(rows)))
        return (query.group_by(*parts.key) if parts.has_joins else query).order_by(*parts.key)

    def reached(self, rows: Rows) -> list[str]:
        """The other tables that foreign keys may write."""
        return sorted(rows.catalog[each].name for each in self._written - {self.parts.target.id})

    def count(self, rows: Rows) -> int:
        keys = self.keys(rows).order_by(None).subquery()
        query = select(func.count()).select_from(keys).execution_options(**self.options)
        with refusing():
            return rows.connection.execute(query).scalar_one()

    def for_keys(self, rows: Rows, keys: Sequence[Key]) -> Any:
        parts = self.parts
        conditions = [rows.among(parts.source, parts.key, keys), *self.rechecked]
        if parts.copies:
            query = dml.with_conditions(parts.statement.select, conditions)
            return dml.with_select(parts.statement, query)
        return dml.with_conditions(parts.statement, conditions)

    def sample(self, rows: Rows, size: int, keys: Sequence[Key] = ()) -> list[dict[str, Any]]:
        """What the statement would do to its first rows, or to the first of `keys`."""
        parts = self.parts
        source, columns = parts.source, parts.target.columns
        shown = [name for name, each in columns.items() if not each.hidden]
        old = shown if parts.deletes else [] if parts.copies else [name for name, _ in parts.values]
        clause = parts.own.get_final_froms()[0]
        before = (rows.listed(dml.column_of(clause, name), columns[name]) for name in old)
        after = (rows.listed(rows.assigned(v, columns[n]), columns[n]) for n, v in parts.values)
        query = self._matching(*_labelled([*self._listed_key(rows), *before, *after]))
        if keys:
            query = query.where(rows.among(source, parts.key, keys[:size]))
        change = "deleted" if parts.deletes else "inserted" if parts.copies else "changed"
        width, new = len(source.key), [name for name, _ in parts.values]
        with refusing():
            found = rows.connection.execute(query.order_by(*parts.key).limit(size)).all()
        return [
            {
                "change": change,
                "key": list(row[:width]),
                "before": dict(zip(old, row[width:], strict=False)),
                "after": dict(zip(new, row[width + len(old) :], strict=True)),
            }
            for row in found
        ]

    def check_order(self, rows: Rows) -> None:
        """Refuses a statement whose rows, as they are now, could only be written all at once."""
        parts, table = self.parts, self.parts.target
        new = {name: rows.assigned(value, table.columns[name]) for name, value in parts.values}
        clause = parts.own.get_final_froms()[0]

        def old(names: Sequence[str]) -> list[Any]:
            return [dml.column_of(clause, name) for name in names]

        for each in table.parents:
            if each.parent != table.id or self._values_are_volatile:
                continue
            if parts.deletes and each.on_delete == "refuse":
                pair = old(each.columns), old(each.referenced)
            elif parts.copies and new.keys() >= {*each.columns, *each.referenced}:
                pair = [new[name] for name in each.columns], [new[n] for n in each.referenced]
            else:
                continue
            if self._meet(rows, *pair):
                raise InvalidInput(
                    f"Some of these rows of {table.name} refer to others among them, through "
                    f"{', '.join(each.columns)}, so separate ranges would break that foreign key. "
                    "Do one generation at a time, or have that column NULL meanwhile."
                )
        for unique in table.uniques:
            if parts.copies or new.keys().isdisjoint(unique) or self._values_are_volatile:
                continue
            now = old(unique)
            if self._meet(
                rows, [new.get(n, o) for n, o in zip(unique, now, strict=True)], now, True
            ):
                raise InvalidInput(
                    f"Some rows would take values of the unique {', '.join(unique)} that others of "
                    f"{table.name} give up, so the result would depend on the order of the ranges. "
                    "Move the rows to unused values in one run, and to the final ones in another."
                )

    def _meet(self, rows: Rows, ones: list[Any], others: list[Any], moving: bool = False) -> bool:
        """Whether the `ones` of a matching row equal the `others` of another."""

        def side(values: list[Any], *also: Any) -> Any:
            return self._matching(*_labelled([*values, *self.parts.key])).where(*also).subquery()

        gives_up = [not_(and_(*map(_alike, ones, others)))] if moving else []
        left, right = side(ones), side(others, *gives_up)
        equal = [a.op("=", is_comparison=True)(b) for a, b in zip(left.c, right.c, strict=True)]
        on = and_(*equal[: len(ones)], not_(and_(*equal[len(ones) :])))
        query = select(ONE).select_from(left.join(right, on)).limit(1)
        with refusing():
            return bool(rows.connection.scalar(query, execution_options=self.options))


def _labelled(expressions: list[Any]) -> list[Any]:
    return [each.label(f"corral_{at}") for at, each in enumerate(expressions)]


def _alike(one: Any, other: Any) -> Any:
    return untyped(one).is_not_distinct_from(untyped(other))


def _written(rows: Rows, parts: Parts) -> tuple[set[str], set[str]]:
    """The tables that the statement and its cascades write, and the source's columns they set."""
    target, assigned = parts.target, {name for name, _ in parts.values}
    written, relinks = {target.id}, set[str]()
    todo = [target] if parts.deletes else []
    while todo:
        for each in todo.pop().children:
            if each.on_delete == "set" and each.child == target.id:
                derived = (name for name, column in target.columns.items() if column.generated)
                relinks.update(map(str.lower, (*each.columns, *derived)), each.columns)
            if each.on_delete != "refuse" and each.child not in written:
                written.add(each.child)
                todo += filter(None, [rows.catalog.get(each.child)])
    for each in target.children if not (parts.deletes or parts.copies) else ():
        if each.child == target.id and assigned & set(each.referenced):
            raise InvalidInput(
                f"Other rows of {target.name} refer to {', '.join(each.referenced)}, so a change "
                "to it in one range would reach into others. Write a bulk handler with in_order."
            )
        if each.on_update != "refuse" and assigned & set(each.referenced):
            written.add(each.child)
    return written, relinks
