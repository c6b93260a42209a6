"""Reads a run's changes: all of them, a page of them, or those of a few rows.

Each row comes once, from its first values to its last. A short diff is sorted by table and key. In
a long one, a row stands at the place of its first write.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Collection, Generator, Iterable, Iterator
from typing import NamedTuple

from corral.bulk.diff.repeats import Repeats
from corral.bulk.diff.writes import Identity, Write, merged, note_origins, writes_of
from corral.db.database import Database
from corral.db.rows.catalog import Catalog
from corral.db.rows.writes import Columns, Step, described
from corral.model import limits
from corral.model.errors import InvalidInput, WrongState
from corral.model.info import RowChange
from corral.model.rows import RunRow
from corral.store import changes, row_index, runs, undo
from corral.store.row_index import Entry, key_digests

_RECORDS_A_READ = 500


class Place(NamedTuple):
    """A write's record, and how many rows are before it in that. A sorted diff has no record."""

    seq: int = 0
    offset: int = 0


def has_diff(run: RunRow) -> bool:
    return bool(run.traits.has_items and (run.option("dry_run") or run.option("undoable")))


class Diff:
    """It holds no transaction open, so a slow reader keeps nobody waiting."""

    def __init__(self, db: Database, run: RunRow) -> None:
        """The caller has made sure that the run is its tenant's."""
        if not has_diff(run):
            raise WrongState(
                f"Run {run.id} has kept no rows. Only a dry run or an undoable run has a diff."
            )
        self.db, self.run, self._is_dry = db, run, bool(run.option("dry_run"))
        self._cache: dict[object, object] = {}
        with db.read() as connection:
            self._is_indexed = row_index.covers(db, connection, run.id)
            self.last = undo.last_seq(db, connection, run.id)
            """The newest record. Those that a live run adds from now on are left out."""

    @contextlib.contextmanager
    def catalog(self) -> Iterator[Catalog]:
        with self.db.read() as connection:
            yield self.db.rows(connection, self._cache).catalog

    @functools.cached_property
    def tables(self) -> dict[str, str]:
        """The id of each table that has changed rows, by its name."""
        with self.db.read() as connection:
            seqs = sorted(set(row_index.first_records(self.db, connection, self.run.id).values()))
        records = self._records(seqs if self._is_indexed else self._seqs())
        return {step.name: step.whole for _, steps in records for step in steps}

    def table_named(self, given: str) -> str:
        """A name as the run's changes spell it. One of no table at all is refused."""
        plain = {name: {name, each.replace('"', "")} for name, each in self.tables.items()}
        if given in plain:
            return given
        with self.catalog() as catalog:
            table = catalog.named(given)
            whole = table and catalog.whole(table).id
        for name, spellings in plain.items():
            if given.lower() in map(str.lower, spellings) or self.tables[name] == whole:
                return name
        if table is None:
            changed = f" The run has changed {', '.join(sorted(plain))}." * bool(plain)
            raise InvalidInput(f"The database has no table {given}.{changed}")
        return given

    def lacks(self, table: str | None = None) -> str:
        """Says which of a dry run's writes were counted and not listed, if any."""
        if not self._is_dry:
            return ""
        with self.db.read() as connection:
            counted = changes.of_run(self.db, connection, self.run.id)
        some = {name: its.unlisted for name, its in counted.items() if table in (None, name)}
        if not (lacking := ", ".join(f"{n:,} to {name}" for name, n in some.items() if n)):
            return ""
        return (
            f"The preview has counted writes whose rows it could not list: {lacking}. That happens "
            "with rows that have no primary key or can't be read, with raw SQL or triggers on a "
            f"large table, and after {limits.PREVIEW_ROWS:,} rows."
        )

    def is_larger_than(self, rows: int) -> bool:
        if not self._is_indexed:
            return (self.run.total or 0) > rows
        with self.db.read() as connection:
            return row_index.has_more_than(self.db, connection, self.run.id, rows)

    def changes(self, table: str | None = None) -> Generator[RowChange, None, None]:
        """Streams them in constant memory."""
        is_long = self.is_larger_than(limits.SORTED_ROWS)
        writes = self._streamed(table) if is_long else self._sorted(table)
        yield from filter(None, map(Write.change, writes))
        with self.db.read() as connection:  # A run that was pruned meanwhile must not seem whole.
            runs.get(self.db, connection, self.run.id)

    def _sorted(self, table: str | None) -> list[Write]:
        return [each for each in self._all_sorted if table in (None, each.table)]

    @functools.cached_property
    def _all_sorted(self) -> list[Write]:
        steps = (step for _, steps in self._records(self._seqs()) for step in steps)
        rows = merged(write for step in steps for write in writes_of(step)).values()
        older = {each.table for each in rows if each.old}  # A table that only grows may be a log.
        return sorted(rows, key=lambda each: (each.table not in older, each.order()))

    def _streamed(self, table: str | None) -> Iterator[Write]:
        with contextlib.closing(Repeats()) as repeats:
            repeats.find(self._entries())
            for seq, steps in self._records(repeats.records()):
                for _, write in _having(_of(table, steps), repeats.digests_in(seq)):
                    repeats.add(write)
            for seq, steps in self._records(self._seqs()):
                repeated = repeats.digests_in(seq)
                for step in _of(table, steps):
                    digests = key_digests(step) if repeated else itertools.repeat(-1)
                    for digest, write in zip(digests, writes_of(step), strict=False):
                        if whole := repeats.pop(write) if digest in repeated else write:
                            yield whole

    def page(self, table: str | None, start: Place, size: int) -> tuple[list[Write], Place | None]:
        """Rows that have changed, from `start` on, and where the next page begins."""
        if not (start.seq or self.is_larger_than(limits.SORTED_ROWS)):
            rows, end = [w for w in self._sorted(table) if w.change()], start.offset + size
            return rows[start.offset : end], Place(0, end) if rows[end:] else None
        found: list[Write] = []
        writes, step = self._from(table, start), size + 1
        seen: set[Identity] = set()
        while some := list(itertools.islice(writes, step)):
            some = [(place, write) for place, write in some if write.identity not in seen]
            whole, firsts = self._histories([write for _, write in some])
            seen.update(write.identity for _, write in some)
            for place, write in some:
                if firsts[write.identity] == place and whole[write.identity].change():
                    if len(found) == size:
                        return found, place
                    found.append(whole[write.identity])
            step = min(4 * step, 20_000)  # Most of these were repeats, and more may follow.
        return found, None

    def with_keys(self, digests: Collection[int]) -> list[Write]:
        """The rows whose keys have these digests."""
        found = self._writes_in(self._seqs_with(set(digests), unique=False), digests)
        return list(merged(write for _, write in found).values())

    def holding(self, digest: int) -> Iterator[Write]:
        """The single writes whose recorded values have a unique one of this digest."""
        for _, steps in self._records(self._seqs_with({digest}, unique=True)):
            for step in steps:
                with self.catalog() as catalog:
                    places = row_index.unique_places(catalog, step)
                for rows, at in itertools.product(filter(None, (step.old, step.new)), places):
                    its = row_index.digests([Columns.of(rows).lists[at]])
                    yield from writes_of(step, [each == digest for each in its])

    def _histories(
        self, writes: list[Write]
    ) -> tuple[dict[Identity, Write], dict[Identity, Place]]:
        """The rows of `writes` with all their writes merged, and the place of each one's first."""
        digests = {row_index.digest_of(write.key) for write in writes}
        older = {row_index.digest_of(write.key) for write in writes if not write.origin}
        seqs = {*self._seqs_with(older, unique=False), *(write.origin for write in writes)} - {0}
        firsts: dict[Identity, Place] = {}

        def every() -> Iterator[Write]:
            for place, write in self._writes_in(sorted(seqs), digests):
                firsts.setdefault(write.identity, place)
                yield write

        return merged(every()), firsts

    def _writes_in(
        self, seqs: list[int], digests: Collection[int]
    ) -> Iterator[tuple[Place, Write]]:
        for seq, steps in self._records(seqs):
            for offset, write in _having(steps, digests):
                yield Place(seq, offset), write

    def _from(self, table: str | None, start: Place) -> Iterator[tuple[Place, Write]]:
        for seq, steps in self._records(self._seqs(start.seq, table), at_first=2):
            offset, skip = 0, start.offset if seq == start.seq else 0
            for step in steps:
                size = len(step.rows)
                if table in (None, step.name) and skip < offset + size:
                    first = max(0, skip - offset)
                    rest = writes_of(step, [at >= first for at in range(size)])
                    for at, write in enumerate(rest, offset + first):
                        yield Place(seq, at), write
                offset += size

    def _seqs_with(self, digests: set[int], *, unique: bool) -> list[int]:
        if not digests:
            return []
        entries = (e for e in self._entries(digests) if (e.table == row_index.UNIQUE) == unique)
        return sorted({each.seq for each in entries if not digests.isdisjoint(each.digests)})

    def _entries(self, wanted: Collection[int] | None = None) -> Iterator[Entry]:
        if self._is_indexed:
            yield from (
                e for e in row_index.entries(self.db, self.run.id, wanted) if e.seq <= self.last
            )
            return
        for seq, steps in self._records(self._seqs()):
            with self.catalog() as catalog:
                found = row_index.digests_of(catalog, steps)
            yield from (Entry(seq, *each) for each in found.items())

    def _seqs(self, first: int = 0, table: str | None = None) -> Iterator[int]:
        """With a `table`, it may leave out the records that have none of its rows."""
        table_id = self.tables.get(table, table) if table and self._is_indexed else None
        while True:
            with self.db.read() as connection:
                span = self.db, connection, self.run.id, first, self.last
                seqs = row_index.seqs(*span, table_id) if table_id else undo.seqs(*span)
            if not seqs:
                return
            yield from seqs
            first = seqs[-1] + 1

    def _records(
        self, seqs: Iterable[int], at_first: int = _RECORDS_A_READ
    ) -> Iterator[tuple[int, list[Step]]]:
        """`seqs` must rise."""
        seqs, waiting, size = iter(seqs), list[int](), at_first
        while waiting := [*waiting, *itertools.islice(seqs, max(0, size - len(waiting)))]:
            with self.db.read() as connection:
                some = undo.first_read(self.db, connection, waiting, oldest=True)
                records = undo.load(self.db, connection, some)
                if len(records) < len(some):
                    raise WrongState(f"Run {self.run.id} has been pruned, and its rows with it.")
            waiting, size = waiting[len(some) :], min(4 * size, _RECORDS_A_READ)
            for seq in some:
                steps = records.pop(seq)[0].steps
                if not all(step.width for step in steps):  # They are of format version 2.
                    with self.catalog() as catalog:
                        steps = [described(catalog, step) for step in steps]
                if self._is_dry:
                    note_origins(seq, steps)
                yield seq, steps


def _of(table: str | None, steps: list[Step]) -> list[Step]:
    return [step for step in steps if table in (None, step.name)]


def _having(steps: list[Step], digests: Collection[int]) -> Iterator[tuple[int, Write]]:
    """The writes whose keys have one of `digests`, each with the number of rows before it."""
    offset = 0
    for step in steps:
        keep = [each in digests for each in key_digests(step)]
        places = itertools.compress(itertools.count(offset), keep)
        yield from zip(places, writes_of(step, keep), strict=True)
        offset += len(keep)
