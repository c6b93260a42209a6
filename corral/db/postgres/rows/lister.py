"""Lists a dry run's rows on PostgreSQL.

A recorder sees the rows of SQLAlchemy's statements. Where the database has counted other writes, as
of raw SQL or triggers, the table is scanned for the rows that bear this transaction's ids.
"""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import Connection

from corral.db.postgres.rows import images
from corral.db.postgres.rows.catalog import TEXT, oid_of, run
from corral.db.postgres.rows.counter import PostgresCounter, Written
from corral.db.postgres.rows.recorder import PostgresRecorder
from corral.db.rows.access import Rows
from corral.db.rows.catalog import Table, qualified
from corral.db.rows.listing import Lister, compared
from corral.db.rows.writes import VERBS, Columns, Counts, Recorder, Step, Unrecordable
from corral.model import limits

_SIZE = """
    SELECT pg_relation_size(oid) + coalesce(
             (SELECT sum(pg_relation_size(relid)) FROM pg_partition_tree(oid)), 0)
    FROM pg_class WHERE oid = {}
"""
_IS_RECENT = "age(t.{}) BETWEEN -100000000 AND 0"


class _Unchecked(PostgresRecorder):
    """Leaves the comparison with the counts to the lister, which refuses nothing."""

    def _compare(self, inserted: list[Step] | None = None) -> None:
        self._start_afresh()

    def _skip_rolled_back(self) -> None:
        return

    def _before_execute(self, *given: Any) -> tuple[Any, Any, Any]:
        with self._noting_failure():
            return super()._before_execute(*given)

    def _after_execute(self, *given: Any) -> None:
        with self._noting_failure():
            super()._after_execute(*given)

    @contextlib.contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except Exception:
            self.has_failed = True
            raise


class PostgresLister(Lister):
    counter: PostgresCounter

    def __init__(self, rows: Rows) -> None:
        super().__init__(PostgresCounter(rows.connection))
        self._rows, self._catalog, self._connection = rows, rows.catalog, rows.connection
        self._written: dict[str, Written] = {}
        self._written_since: set[str] = set()
        self._doubtful: list[Table] = []
        self._after: dict[Table, Columns] = {}

    def recorder(self, watched: Connection) -> Recorder:
        return _Unchecked(self._rows, watched, lambda _: True)

    def add(self, steps: Sequence[Step]) -> None:
        self.steps += steps

    def count(self) -> Counts:
        self._written = self.counter.lap()
        recorded: Counter[tuple[str, str]] = Counter()
        for step in self.steps:
            recorded[self._catalog[step.table].root, step.verb] += len(step.rows)
        for root, (name, _, counts) in self._written.items():
            extra = [n - recorded[root, verb] for n, verb in zip(counts, VERBS, strict=True)]
            self.unlisted[name] = sum(max(0, each) for each in extra)
            if any(extra) and (table := self._catalog.get(root)) and table.key:
                self._doubtful.append(table)
        return {each.name: each.counts for each in self._written.values()}

    def unread(self, transactions: int) -> list[Table]:
        def size(table: Table) -> int:
            query = _SIZE.format(oid_of(TEXT))
            return int(run(self._connection, query, table.id).scalar() or 0)

        return [t for t in self._doubtful if size(t) * transactions <= limits.PREVIEW_SCAN_BYTES]

    def _read(self, table: Table, condition: str, given: str = "") -> Columns:
        where = condition if given else f"{condition} AND {TEXT} = ''"
        query = f"SELECT {qualified('t', table.stored)} FROM {images.only(table)} t WHERE {where}"
        kinds = images.types(table, table.stored).values()
        return images.fetch(self._connection, kinds, query, given, limits.UNDO_BYTES)

    def read_after(self, table: Table) -> None:
        self._written_since.update(self.counter.lap())
        if table.id in self._written_since:
            raise Unrecordable(f"The app's hooks write {table.name} before it can be read.")
        self._after[table] = self._read(table, _IS_RECENT.format("xmin"))

    def read_before(self, table: Table) -> None:
        """A row that this transaction replaced or deleted still has its id in `xmax`."""
        after, before, width = self._after[table], Columns([]), len(table.key)
        name, _, (inserted, changed, deleted) = self._written[table.id]
        theirs: set[Any] = set()
        if after:
            condition, keys = images.having_keys(table, "t", after)
            is_ours = f"t.xmax <> '0' AND NOT {_IS_RECENT.format('xmin')}"
            before = self._read(table, f"{condition} AND {is_ours}", keys)
            # Another transaction has written these, meanwhile or since the rollback.
            theirs = set(self._read(table, f"{condition} AND NOT ({is_ours})", keys).keys(width))
            after = after.where([key not in theirs for key in after.keys(width)])
        # Where rows may be out of sight, no update can be taken for a row's second.
        unseen = max(0, changed - len(before)) if table.has_policies or theirs else 0
        missing = len(after) - len(before) - inserted + deleted
        if missing > 0:
            gone, kept = self._read(table, _IS_RECENT.format("xmax")), set(after.keys(width))
            gone = gone.where([key not in kept for key in gone.keys(width)])
            if len(gone) == missing:  # Otherwise some of them were only locked.
                before, missing = Columns.of([*before, *gone]), 0
        if (lacking := abs(missing) + unseen) <= self.unlisted[name]:
            others = [each for each in self.steps if self._catalog[each.table].root != table.id]
            self.steps = others + compared(table, before, after)
            self.unlisted[name] = lacking
