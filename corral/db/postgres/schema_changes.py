"""Notices a migration that a handler's transaction has met, mostly without reading the catalog.

A backend caches what it knows of each table, function and domain, and a migration drops those
entries. So it can't use a changed one without looking that up again, and the server counts such
lookups. While the count stands still, the transaction has used nothing that has changed.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from corral.db.postgres.catalog import VERSION
from corral.db.shortcuts.prepared import Query

if TYPE_CHECKING:
    from corral.db.catalog import Catalog
    from corral.db.postgres.link import PostgresLink

_COUNTS = " + ".join(
    f"pg_catalog.pg_stat_get_xact_numscans('pg_catalog.pg_{index}_index'::regclass)"
    for index in ("class_oid", "proc_oid", "constraint_contypid")
)
LOOKUPS = f"CASE WHEN pg_catalog.current_setting('track_counts') = 'on' THEN {_COUNTS} END"
"""It only grows, until the server has answered a round trip that leaves no transaction open."""

# A table that was rewritten after a snapshot was taken looks empty in that snapshot. The catalog's
# row is then as the snapshot saw it, while the function gives the table's present file.
REWRITTEN = "corral: a migration has rewritten "
_CHECK_TABLES = f"""
    SELECT CAST('{REWRITTEN}' || relation::regclass AS int) FROM pg_catalog.pg_locks
    WHERE (SELECT ({LOOKUPS} = $1) IS NOT TRUE) AND pid = pg_backend_pid() AND relation >= 16384
      AND pg_relation_filenode(relation)
          <> coalesce((SELECT relfilenode FROM pg_catalog.pg_class WHERE oid = relation), 0)"""


class SchemaChanges:
    """One link's, owned by the thread that has the link.

    After a transaction with no lookups, the next one assumes the same version of the catalog. If
    that one has lookups, the version is read afterwards, and a new one costs the connection.
    """

    def __init__(self, link: PostgresLink, catalog: Catalog) -> None:
        self._link, self._catalog = link, catalog
        self.version: object = None
        self.is_assumed = False
        """A transaction has relied on `version`, and nothing has confirmed that yet."""
        self._lookups: int | None = None
        self._is_unchanged = False

    @property
    def may_assume(self) -> bool:
        return self._is_unchanged and self._catalog.remembers(self.version)

    def begin(self, version: list[object] | None, lookups: int | None) -> None:
        """Takes what was read as the transaction began. Without a `version`, that is assumed."""
        self._lookups, self._is_unchanged = lookups, False
        if version is None:
            self.is_assumed = True
        else:
            self._confirm(tuple(version))

    def check_tables(self) -> str:
        """A statement that fails if the transaction has used a table that is newer than it."""
        return self._link.prepared.call(_CHECK_TABLES, [self._lookups])

    def committed(self, lookups: int | None) -> None:
        if lookups is not None and lookups == self._lookups:
            self._is_unchanged, self.is_assumed = True, False

    def end(self) -> None:
        if self.is_assumed:
            (version,) = self._link.send(self._link.prepared.call(f"SELECT {VERSION}", (), Query))
            self._confirm(tuple(version))

    def _confirm(self, version: object) -> None:
        if self.is_assumed and version != self.version:
            self._link.used_up = True  # New code may have left anything on the connection.
        self.version, self.is_assumed = version, False
