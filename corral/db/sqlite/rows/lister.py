"""Lists a dry run's rows on SQLite: triggers note their keys, and the rows are read twice."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence

from corral.db.rows.access import Key
from corral.db.rows.catalog import Table
from corral.db.rows.listing import Lister, compared
from corral.db.rows.restoring import Restorer
from corral.db.rows.writes import Counts, Row
from corral.db.sqlite.rows.catalog import SQLiteCatalog
from corral.db.sqlite.rows.counter import SQLiteCounter
from corral.db.sqlite.rows.log import Log
from corral.model import limits


class SQLiteLister(Lister):
    counter: SQLiteCounter

    def __init__(self, restorer: Restorer, catalog: SQLiteCatalog) -> None:
        catalog.refresh()
        super().__init__(SQLiteCounter(catalog))
        self._restorer, self._log = restorer, Log(catalog, "corral_listed", lambda t: t.key)
        self._log.watch(t for t in map(catalog.find, catalog.names()) if t and t.key)
        self._keys: dict[Table, dict[Key, None]] = defaultdict(dict)
        self._after: dict[Table, Sequence[Row]] = {}

    def count(self) -> Counts:
        counts = self.counter.counts()
        self.unlisted = Counter({name: sum(its) for name, its in counts.items()})
        if self.unlisted.total() <= limits.UNDO_ROWS:
            for table, _, keys in self._log.entries():
                self._keys[table].update(dict.fromkeys(map(tuple, keys)))
        return counts

    def unread(self, transactions: int) -> list[Table]:
        return list(self._keys)

    def _read(self, table: Table) -> Sequence[Row]:
        return self._restorer.lock(table, table.stored, [*self._keys[table]], limits.UNDO_BYTES)

    def read_after(self, table: Table) -> None:
        self._after[table] = self._read(table)

    def read_before(self, table: Table) -> None:
        self.steps += compared(table, self._read(table), self._after[table])
        self.unlisted[table.name] = sum(None in key for key in self._keys[table])
