"""Merges the writes to rows that a run has written more than once.

There may be millions, so they are kept in a temporary SQLite file, which goes when it is closed.
"""

from __future__ import annotations

import sqlite3
import zlib
from collections.abc import Iterable, Iterator

from corral.bulk.diff.writes import Write
from corral.store.row_index import UNIQUE, Entry
from corral.store.undo import from_json, to_json


class Repeats:
    def __init__(self) -> None:
        # A download is read from one thread after another.
        self._file = sqlite3.connect("", check_same_thread=False)
        self._file.executescript(
            """CREATE TABLE seen (place, digest, seq);
               CREATE TABLE repeated (seq, digest, PRIMARY KEY (seq, digest)) WITHOUT ROWID;
               CREATE TABLE merged (identity PRIMARY KEY, write)"""
        )

    def close(self) -> None:
        self._file.close()

    def find(self, entries: Iterable[Entry]) -> None:
        """Notes the digests that come more than once in one table."""
        for seq, table, digests in entries:
            if table != UNIQUE:
                insert = "INSERT INTO seen VALUES (?, ?, ?)"
                place = zlib.crc32(table.encode())
                self._file.executemany(insert, [(place, each, seq) for each in digests])
        self._file.execute(
            """INSERT OR IGNORE INTO repeated SELECT seq, digest FROM seen WHERE (place, digest) IN
               (SELECT place, digest FROM seen GROUP BY 1, 2 HAVING count(*) > 1)"""
        )

    def records(self) -> Iterator[int]:
        """The `seq` of each record that may hold such a row, in order."""
        found = self._file.execute("SELECT DISTINCT seq FROM repeated ORDER BY seq")
        return (seq for (seq,) in found)

    def digests_in(self, seq: int) -> set[int]:
        found = self._file.execute("SELECT digest FROM repeated WHERE seq = ?", (seq,))
        return {digest for (digest,) in found}

    def add(self, write: Write) -> None:
        """Writes must come in their order."""
        earlier = self.pop(write)
        values = to_json(write.identity), to_json(earlier.then(write) if earlier else write)
        self._file.execute("INSERT INTO merged VALUES (?, ?)", values)

    def pop(self, write: Write) -> Write | None:
        """All the writes to the row of `write` as one. None if they have been taken already."""
        delete = "DELETE FROM merged WHERE identity = ? RETURNING write"
        found = self._file.execute(delete, (to_json(write.identity),)).fetchall()
        return Write(*from_json(found[0][0])) if found else None
