"""A statement as a list of keys, and as SQL for any range of them.

On a quiet database the ranges together do what the one statement would. That holds because no
range reads what another writes, which `independence.py` has the database confirm.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Select, func, literal_column, select, text
from sqlalchemy.sql import visitors

from corral.bulk.statements import independence
from corral.bulk.statements.collisions import Collisions
from corral.bulk.statements.functions import check_functions
from corral.bulk.statements.no_code import NoCode
from corral.bulk.statements.parts import ONE, parts_of, refusing
from corral.db.rows.access import Key, Rows


class Ranged:
    """`options` are the execution options of the app's connection."""

    def __init__(self, rows: Rows, statement: Any, options: Any = None) -> None:
        if isinstance(statement, NoCode):
            statement = statement.statement(rows)
        translation = (options or {}).get("schema_translate_map") or {}
        self.parts = parts = parts_of(rows, statement, translation)
        with refusing(), rows.planner.planning():
            self.verdict = independence.Judge(rows, parts).verdict()
        self._identity = rows.identity(parts.source, parts.key)
        self._joins, self._repeats = parts.has_joins, rows.planner.repeats_keys(parts.source)
        self.multiplies = self._repeats or (parts.copies and self._joins)
        """Whether the statement may write several rows for one key."""

    @property
    def reads_other_models(self) -> bool:
        """Whether loader criteria on other models, added by a hook, could change the list."""
        terms = (each for term in self.parts.conditions for each in visitors.iterate(term))
        is_listed_only = self._joins and len(self.verdict.rechecked) < len(self.parts.conditions)
        return is_listed_only or any(isinstance(each, Select) for each in terms)

    def _listed_key(self, rows: Rows) -> list[Any]:
        shapes = (self.parts.source.columns[name] for name in self.parts.source.key)
        return list(map(rows.listed, self.parts.key, shapes))

    def keys(self, rows: Rows) -> Select[Any]:
        """A select of the keys of the matching rows, sorted and without repeats."""
        query = self.parts.matching(*self._listed_key(rows))
        query = query.group_by(*self._identity) if self._joins or self._repeats else query
        return query.order_by(*self._identity)

    def outermost(self, rows: Rows, size: int) -> list[Key]:
        """The first and the last keys of the list, `size` in all."""
        first = self.keys(rows).limit(size // 2)
        last = first.order_by(None).order_by(*(each.desc() for each in self._identity))
        head, tail = (rows.connection.execute(each).all() for each in (first, last))
        return [key for key in dict.fromkeys(map(tuple, [*head, *tail[::-1]])) if None not in key]

    def reached(self, rows: Rows) -> list[str]:
        """The other tables that foreign keys may write."""
        tables = {each.table.name for each in self.verdict.reach.writes}
        return sorted(tables - {self.parts.target.name})

    def count(self, rows: Rows) -> int:
        """How many rows of the source match."""
        is_exact = self._repeats and not self._joins
        return self._count(rows, self.parts.matching(ONE) if is_exact else self.keys(rows))

    def count_keys(self, rows: Rows, keys: Sequence[Key]) -> int:
        """How many of `keys` still have a row that matches."""
        parts = self.parts
        base = (
            parts.joined if parts.copies or not parts.is_own(*self.verdict.rechecked) else parts.own
        )
        query = base.where(*self._conditions(rows, keys)).group_by(*self._identity)
        return self._count(rows, query)

    def _count(self, rows: Rows, query: Select[Any]) -> int:
        counting = select(func.count()).select_from(query.order_by(None).subquery())
        with refusing():
            found = rows.connection.execute(counting, execution_options=self.parts.options)
            return found.scalar_one()

    def _conditions(self, rows: Rows, keys: Sequence[Key]) -> list[Any]:
        among = rows.among(self.parts.source, self.parts.key, keys) if keys else text("1 = 0")
        return [among, *self.verdict.rechecked]

    def for_keys(self, rows: Rows, keys: Sequence[Key]) -> Any:
        return self.parts.having(self._conditions(rows, keys))

    def rehearse(self, rows: Rows, keys: Sequence[Key]) -> int:
        """Writes the rows of `keys` as a range would, for a caller that rolls them back."""
        options = {**self.parts.options, "preserve_rowcount": True}
        result = rows.connection.execute(self.for_keys(rows, keys), execution_options=options)
        count = rows.written(result)
        rows.observer.settle()
        return count

    def sample(self, rows: Rows, size: int) -> list[dict[str, Any]]:
        """What the statement would do to its first rows."""
        parts = self.parts
        source, columns = parts.source, parts.target.columns
        shown = [name for name, each in columns.items() if not each.hidden]
        old = shown if parts.deletes else [] if parts.copies else [name for name, _ in parts.values]
        before = (rows.listed(parts.old(name), columns[name]) for name in old)
        drawn = parts.defaulted & self.verdict.volatile  # Computing these would use up a sequence.
        after = (
            literal_column("'DEFAULT'")
            if name in drawn
            else rows.listed(rows.assigned(value, columns[name]), columns[name])
            for name, value in parts.values
        )
        query = parts.matching(*self._listed_key(rows), *before, *after)
        change = "deleted" if parts.deletes else "inserted" if parts.copies else "changed"
        width, new = len(source.key), [name for name, _ in parts.values]
        with refusing():
            found = rows.connection.execute(query.order_by(*self._identity).limit(size)).all()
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
        """Refuses a statement whose result, with the rows as they are, depends on their order."""
        check_functions(rows, self.parts, self.verdict, every_row=True)
        Collisions(rows, self.parts, self.verdict).check()
