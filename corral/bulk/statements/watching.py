"""Checks in each range that triggers and functions use only their own row.

The counts of scans and writes are cheap to read, but foreign keys add to them. So they can prove a
range safe, but not unsafe. If they don't, the range is run in a savepoint that is rolled back, and
its locks show which tables were queried.
"""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import Connection, event, func

from corral.bulk.statements import cascades
from corral.bulk.statements.ranged import Ranged
from corral.db.rows.access import Key, Rows
from corral.db.rows.observing import Usage
from corral.model.errors import InvalidInput


class Watch:
    """Compares a range's counts with the expected ones. `connection` sends the statement."""

    def __init__(self, rows: Rows, ranged: Ranged, connection: Connection) -> None:
        self._rows, self._ranged, self._connection = rows, ranged, connection
        self.has_doubt = False

    @contextlib.contextmanager
    def over(self, keys: Sequence[Key]) -> Iterator[None]:
        """Surrounds the statement for `keys`."""
        rows, verdict = self._rows, self._ranged.verdict
        tables = {*verdict.reach.written, *verdict.plan.reads}
        usual = _own_scans(rows, self._ranged, keys)
        marks: list[Usage] = []
        counts: list[int] = []

        def before(*_: Any) -> None:
            marks.append(rows.observer.usage(tables))

        def after(_: Any, cursor: Any, __: Any, ___: Any, context: Any, *rest: Any) -> None:
            marks.append(rows.observer.usage(tables))
            counts.append(cursor.rowcount if context.is_crud else 0)

        listeners = {"before_cursor_execute": before, "after_cursor_execute": after}
        with contextlib.ExitStack() as stack:
            for name, listener in listeners.items():
                event.listen(self._connection, name, listener)
                stack.callback(event.remove, self._connection, name, listener)
            yield
        used = sum(map(Usage.__sub__, marks[1::2], marks[::2]), Usage())
        written = verdict.reach.written
        self.has_doubt |= (
            any(used.scans[each] != usual[each] for each in written)
            or not written.issuperset(used.writes)
            or sum(used.writes[each] for each in verdict.reach.target) != sum(counts)
        )


def _own_scans(rows: Rows, ranged: Ranged, keys: Sequence[Key]) -> Counter[str]:
    """The scans of written tables that it takes just to find the rows."""
    parts, verdict = ranged.parts, ranged.verdict
    if not (tables := verdict.reach.source & verdict.reach.written):
        return Counter()
    among = rows.among(parts.source, parts.key, keys)
    query = parts.own.with_only_columns(func.count(), maintain_column_froms=True)
    before = rows.observer.usage(tables)
    rows.connection.execute(query.where(among, *verdict.plain), execution_options=parts.options)
    return (rows.observer.usage(tables) - before).scans


def shared_table(rows: Rows, ranged: Ranged, *ranges: Sequence[Key]) -> str | None:
    """Runs ranges and rolls back. Gives a table through which one row may affect another."""
    observer, reach = rows.observer, ranged.verdict.reach
    # A lock that the transaction holds already proves nothing. Then the code's text must decide.
    held = set() if ranged.verdict.is_suspect else observer.queried()
    with observer.rehearsal():
        before = observer.usage({*reach.written, *(earlier := observer.usage().writes)})
        count = sum(ranged.rehearse(rows, keys) for keys in ranges)
        written = reach.written.union(observer.usage().writes - earlier)
        used, queried = observer.usage(written) - before, observer.queried() - held
    if sum(used.writes[each] for each in reach.target) > count:
        return ranged.parts.target.id
    # The statement's own scan takes a reader's lock too, if it is a copy.
    with observer.rehearsal():
        scans = (_own_scans(rows, ranged, keys) for keys in ranges if written & queried)
        usual = sum(scans, Counter[str]())
    return min(
        (each for each in written & queried if used.scans[each] != usual[each]), default=None
    )


def check_range(rows: Rows, ranged: Ranged, keys: Sequence[Key]) -> None:
    if table := shared_table(rows, ranged, keys):
        raise InvalidInput(
            f"For this row, a trigger or function uses other rows of "
            f"{cascades.name_of(rows, table)}, which the statement changes. It did not for the "
            "rows that were tried at the start. Start the statement again for just the rows "
            "that failed, or write a bulk handler with in_order."
        )
