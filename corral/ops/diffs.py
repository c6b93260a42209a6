"""A run's diff for a person: named rows, sums by column, and a file for a spreadsheet."""

import functools
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any
from uuid import UUID

from corral.api.app import App
from corral.bulk.diff import finding
from corral.bulk.diff.present import Present
from corral.bulk.diff.reading import Diff, Place
from corral.bulk.diff.totals import Total, totals
from corral.bulk.diff.writes import Write
from corral.model.info import RowChange
from corral.model.rows import RunRow
from corral.model.text import printable, tidy
from corral.ops import exports
from corral.store import undo
from corral.store.changes import SAMPLE

SUMMED_AT_ONCE = 25_000
"""The sums of a longer diff are worked out only when somebody asks for them."""
BY_KEY = "If that value has changed since the run, search by the row's key."
_TABLES = 10


@dataclass(frozen=True)
class Row:
    change: RowChange
    name: str

    @property
    def key(self) -> str:
        return key_text(self.change)

    @property
    def cells(self) -> Iterator[tuple[str, str | None, str | None]]:
        """Each column with its texts before and after. A side that is not there is None."""
        _, _, _, before, after = self.change
        for name in before or after:
            old, new = (text(side[name]) if side else None for side in (before, after))
            if old == new:  # They differ only in a float's last digits, or in their types.
                old, new = repr(before[name]), repr(after[name])
            yield name, old, new


class Changes:
    def __init__(self, app: App, run: RunRow, table: str | None = None) -> None:
        self._app, self.diff = app, Diff(app.binding.db, run)
        self._present = Present(app.registry, self.diff)
        self._kept = _kept(run.id, run.finished_at) if run.finished_at else _Kept()
        self.table = self.diff.table_named(table) if table else None

    def page(self, start: Place, size: int) -> tuple[list[Row], Place | None]:
        writes, following = self.diff.page(self.table, start, size)
        return self._named(writes), following

    def search(self, typed: str) -> list[Row]:
        return self._named(finding.search(self.diff, self._present, self.table, printable(typed)))

    def _named(self, writes: list[Write]) -> list[Row]:
        names = self._present.names(writes)
        return [Row(change, names[each.identity]) for each in writes if (change := each.change())]

    def totals(self, *, asked: bool) -> list[Total] | None:
        """None for a long diff, unless they were `asked` for."""
        if not asked and self.diff.is_larger_than(SUMMED_AT_ONCE):
            return None
        if self._kept.totals is None:
            self._kept.totals = totals(self.diff.changes(), self._keys())
        return [each for each in self._kept.totals if self.table in (None, each.table)]

    def examples(self) -> dict[str, list[Row]]:
        """The first rows of each of the first tables."""
        if self._kept.examples is None:
            tables = sorted(self.diff.tables)[:_TABLES]
            pages = {each: self.diff.page(each, Place(), SAMPLE)[0] for each in tables}
            tables.sort(key=lambda name: not any(each.old for each in pages[name]))  # Logs go last.
            self._kept.examples = {each: self._named(pages[each]) for each in tables}
        return self._kept.examples

    def _keys(self) -> dict[str, set[str]]:
        tables = self.diff.tables
        with self.diff.catalog() as catalog:
            shapes = {name: catalog.get(table_id) for name, table_id in tables.items()}
        return {
            name: {*shape.key, *(column for key in shape.parents for column in key.columns)}
            for name, shape in shapes.items()
            if shape
        }

    def notes(self) -> list[str]:
        """What the rows that have been shown leave out."""
        run, found = self.diff.run, [self.diff.lacks(self.table)]
        if not run.option("dry_run"):
            if isinstance(recorded := run.option("undoable"), list):
                found.append(f"The run has recorded only these tables: {', '.join(recorded)}.")
            if added := self._app.read(undo.added_to, run.id):
                found.append(f"Rows that triggers added to {', '.join(added)} are not listed.")
        if unread := ", ".join(sorted(self._present.unread)):
            found.append(
                f"{unread} can't be read from here, so rows may lack their names, and a search "
                "finds them only by their keys and by the values that are listed."
            )
        return list(filter(None, found))


@dataclass
class _Kept:
    totals: list[Total] | None = None
    examples: dict[str, list[Row]] | None = None


@functools.lru_cache(maxsize=32)
def _kept(run_id: str, finished_at: datetime) -> _Kept:
    """What has been worked out for a run that has ended, since a live page asks again and again."""
    return _Kept()


def text(value: Any) -> str:
    if isinstance(value, str):
        return value if value and value == value.strip() and value != "NULL" else _json(value)
    if isinstance(value, bytes):
        return f"\\x{value.hex()}"
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, float):
        return str(tidy(value))
    if isinstance(value, date | time | UUID):
        return str(value)
    return "NULL" if value is None else _json(value)


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def key_text(change: RowChange) -> str:
    return ", ".join(map(text, change.key)) if isinstance(change.key, tuple) else text(change.key)


def sum_text(value: Decimal | None) -> str:
    """A float may have any exponent."""
    if value is None:
        return ""
    return f"{value:,f}" if abs(value.adjusted()) < 40 else f"{value:.15g}"


def lines(changes: Iterable[RowChange]) -> exports.Lines:
    """CSV with a line for each column of each row. NULL is an empty cell."""
    yield exports.line("table", "key", "change", "column", "before", "after")
    for change in changes:
        table, key, verb, before, after = change
        key = key_text(change) if isinstance(key, tuple) else _cell(key)
        for name in before or after:
            yield exports.line(
                table, key, verb, name, _cell(before.get(name)), _cell(after.get(name))
            )


def _cell(value: Any) -> Any:
    """A number stays one, so that a negative one gets no guard against formulas."""
    if isinstance(value, str | int | float | Decimal):
        return value
    return "" if value is None else text(value)
