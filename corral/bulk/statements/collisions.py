"""Refuses a statement whose present rows could not be written in separate ranges.

A plan does not show that two rows collide in a unique index or a foreign key. A query of them does.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Select, and_, func, literal_column, not_, null, select, true

from corral.bulk.statements.independence import Verdict, is_random
from corral.bulk.statements.parts import ONE, Parts, default_of, refusing
from corral.db import sql_text
from corral.db.rows.access import Rows, untyped
from corral.db.rows.catalog import quoted
from corral.db.rows.plans import Unique
from corral.model.errors import InvalidInput

Values = dict[str, Any]
"""An expression for each column of the target whose value can be known beforehand."""

_IN_ORDER = "write a bulk handler with in_order"


class Collisions:
    def __init__(self, rows: Rows, parts: Parts, verdict: Verdict) -> None:
        self._rows, self._parts, self._verdict = rows, parts, verdict
        self._table = table = parts.target
        self._identity = rows.identity(parts.source, parts.key)
        self._overlaps = bool(verdict.reach.source & verdict.reach.target)
        given = {**parts.implied, **dict(parts.values)}
        self._assigned = set(given)
        self._random = set(verdict.random)
        self._given = {
            name: rows.assigned(value, table.columns[name])
            for name, value in given.items()
            if value is not None and name not in verdict.random
        }
        self._old = {n: parts.old(n) for n in table.columns if n in parts.source.columns}

    def check(self) -> None:
        parts = self._parts
        with refusing():
            self._check_keys()
            self._check_self_references()
            if parts.deletes or (parts.copies and not parts.resolution):
                return
            for unique in self._rows.planner.uniques(self._table):
                self._check_unique(unique)

    def _check_keys(self) -> None:
        rows, parts, source = self._rows, self._parts, self._parts.source
        for name, column in zip(source.key, parts.key, strict=True):
            misread = rows.misread(column, source.columns[name])
            if misread is not None and self._finds(parts.matching(ONE).where(misread)):
                raise InvalidInput(
                    f"Under this session's settings, the text of some values of {name} reads as "
                    f"another value, so the rows of {source.name} can't be listed by it. Use "
                    "PostgreSQL's defaults for extra_float_digits, DateStyle and IntervalStyle."
                )
        if not rows.planner.repeats_keys(source):
            return
        is_listed_only = len(self._verdict.rechecked) < len(parts.conditions)
        if is_listed_only and self._finds(parts.own.group_by(*parts.key).having(func.count() > 1)):
            raise InvalidInput(
                f"Some rows of {source.name} and of the tables that inherit from it have the same "
                "key, and this WHERE is judged only once, for a list of keys. Run the statement "
                "on each table by itself, or put the rows to change in another table first."
            )
        new = [self._given.get(name) for name in source.key]
        is_inward = parts.copies and self._overlaps and all(each is not None for each in new)
        if is_inward and self._meet(new, parts.key):
            raise InvalidInput(
                f"Some new rows would have the keys of rows of {source.name} that are still to "
                "be copied, and would be copied in turn. Copy them by way of another table."
            )

    def _check_self_references(self) -> None:
        """Refuses rows that are parents and children of each other."""
        parts, table = self._parts, self._table
        for each in table.parents:
            if each.parent not in (table.id, *table.relatives):
                continue
            values = self._old if parts.deletes else self._given if parts.copies else {}
            if parts.deletes and each.on_delete != "refuse":
                continue
            if values.keys() >= {*each.columns, *each.referenced} and self._meet(
                [values[name] for name in each.columns], [values[name] for name in each.referenced]
            ):
                raise InvalidInput(
                    f"Some of these rows of {table.name} refer to others among them, through "
                    f"{', '.join(each.columns)}, so separate ranges would break that foreign key. "
                    "Do one generation at a time, or have that column NULL meanwhile."
                )

    def _check_unique(self, unique: Unique) -> None:
        parts, resolution = self._parts, self._parts.resolution
        sqls = [each.sql for each in unique.terms]
        used = self._inputs(" ".join([*sqls, unique.where or ""]))
        has_generated = any(self._table.columns[name].generated for name in used)
        may_change = parts.copies or self._assigned & used or (resolution and has_generated)
        if not may_change:
            return
        values = self._new(used)
        if self._random.intersection(used):
            return
        name = ", ".join(sqls).replace('"', "") or "constraint"
        new, old = self._entry(unique, values), self._entry(unique, self._old)
        is_known = bool(sqls) and all(each is not None for each in (*new, *old))
        moves = not_(and_(*map(_alike, new, old))) if is_known and not parts.copies else true()
        if resolution and self._repeats(unique, new, moves if resolution == "ignore" else true()):
            raise InvalidInput(
                f"Several rows would have the same values of the unique {name}, so the order of "
                "the ranges would decide which of them wins the conflict. Narrow the WHERE to one "
                f"row for each, or {_IN_ORDER}."
            )
        if parts.copies and (resolution == "ignore" or not self._overlaps):
            return
        gives_up = true() if resolution in ("replace", "update") else moves
        if is_known and self._meet(new[:-1], old[:-1], new[-1], and_(old[-1], gives_up)):
            raise InvalidInput(
                f"Some rows would take values of the unique {name} from others of "
                f"{self._table.name} among them, so the result would depend on the order of the "
                "ranges. Go by way of unused values, or of another table, in two runs."
            )

    def _inputs(self, sql: str) -> set[str]:
        """The columns that `sql` may use, and those from which they are generated."""
        columns, words = self._table.columns, sql_text.names(sql)
        used = {name for name in columns if name in words or name.lower() in words}
        sources = [columns[name].default or "" for name in used if columns[name].generated]
        return used.union(*(self._inputs(each) for each in sources))

    def _new(self, names: set[str]) -> Values:
        """The values that a written row will have in the columns `names`."""
        rows, parts, columns = self._rows, self._parts, self._table.columns
        values = {name: value for name, value in self._given.items() if name in names}
        for name in (each for each in names - self._assigned if not columns[each].generated):
            if not parts.copies:
                values[name] = self._old[name]
                continue
            values[name] = rows.assigned(default_of(rows, self._table, name), columns[name])
            with rows.planner.planning():
                if is_random(rows, rows.planner.plan(select(values[name]), {})):
                    self._random.add(name)
        for name in (each for each in names if columns[each].generated):
            if (sql := columns[name].default) and (value := self._over(sql, values)) is not None:
                values[name] = value
        return values

    def _over(self, sql: str, values: Values) -> Any:
        """`sql`, with `values` for the columns that it names. None if one of them is unknown."""
        if plain := [name for name in self._table.columns if quoted(name) == sql]:
            return values.get(plain[0])
        if not values.keys() >= (names := self._inputs(sql)):
            return None
        row = select(ONE, *(values[name].label(name) for name in names)).correlate_except(None)
        return select(literal_column(f"({sql})")).select_from(row.subquery()).scalar_subquery()

    def _entry(self, unique: Unique, values: Values) -> list[Any]:
        """The terms of a row's index entry, followed by whether the partial index includes it."""
        entry = []
        for term in unique.terms:
            value = self._over(term.sql, values)
            if value is not None and term.collation:
                value = value.op("COLLATE", precedence=100)(literal_column(term.collation))
            entry.append(value)
        if not unique.where:
            return [*entry, true()]
        where = self._over(unique.where, values)
        return [*entry, None if where is None else func.coalesce(where, literal_column("false"))]

    def _repeats(self, unique: Unique, entry: list[Any], among: Any) -> bool:
        """Whether two rows have the same index entry, and it matters which comes first.

        A term that can't be known beforehand is assumed to be equal in all rows.
        """
        rows, parts, columns = self._rows, self._parts, self._table.columns
        *terms, where = entry
        terms = [each for each in terms if each is not None]
        # Of equal rows, any may win. But PostgreSQL lets no upsert update a row twice.
        is_strict = not parts.copies or (parts.resolution == "update" and not rows.UPSERTS_TWICE)
        steady = self._given.keys() - self._verdict.volatile
        rest = [rows.listed(self._given[name], columns[name]) for name in steady]
        query = parts.matching(*terms, *(self._identity if is_strict else rest), null())
        query = query.where(among, true() if where is None else where)
        found = (query if is_strict and parts.copies else query.distinct()).subquery()
        keys = list(found.c)[: len(terms)]
        given = [each.is_not(None) for each in keys if unique.nulls_differ]
        groups = select(func.count()).select_from(found).where(*given).group_by(*keys)
        return self._finds(groups.having(func.count() > 1))

    def _meet(self, ones: Sequence[Any], others: Sequence[Any], *conditions: Any) -> bool:
        """Whether the `ones` of a matching row equal the `others` of another.

        `conditions` are one for each of the two rows.
        """
        left, right = (
            self._parts.matching(*values, *self._identity).where(condition).subquery()
            for values, condition in zip((ones, others), conditions or [true()] * 2, strict=True)
        )
        equal = [a.op("=", is_comparison=True)(b) for a, b in zip(left.c, right.c, strict=True)]
        on = and_(*equal[: len(ones)], not_(and_(*equal[len(ones) :])))
        return self._finds(select(ONE).select_from(left.join(right, on)))

    def _finds(self, query: Select[Any]) -> bool:
        options = self._parts.options
        return bool(self._rows.connection.scalar(query.limit(1), execution_options=options))


def _alike(one: Any, other: Any) -> Any:
    return untyped(one).is_not_distinct_from(untyped(other))
