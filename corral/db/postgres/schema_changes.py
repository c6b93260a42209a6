"""Notices a migration that a handler's transaction has met, mostly without reading the catalog.

A backend caches what it knows of each table, function and domain, and a migration drops those
entries. So it can't use a changed one without looking that up again, and the server counts such
lookups. While the count stands still, the transaction has used nothing that has changed.
"""

from __future__ import annotations

from corral.db.catalog import Catalog

_COUNTS = " + ".join(
    f"pg_catalog.pg_stat_get_xact_numscans('pg_catalog.pg_{index}_index'::regclass)"
    for index in ("class_oid", "proc_oid", "constraint_contypid")
)
LOOKUPS = f"CASE WHEN pg_catalog.current_setting('track_counts') = 'on' THEN {_COUNTS} END"
"""It only grows, until the server has answered a round trip that leaves no transaction open."""

# A table that was rewritten after a snapshot was taken looks empty in that snapshot. The catalog's
# row is then as the snapshot saw it, while the function gives the table's present file.
REWRITTEN = "corral: a migration has rewritten "
CHECK_TABLES = f"""
    SELECT CAST('{REWRITTEN}' || relation::regclass AS int) FROM pg_catalog.pg_locks
    WHERE (SELECT ({LOOKUPS} = $1) IS NOT TRUE) AND pid = pg_backend_pid() AND relation >= 16384
      AND pg_relation_filenode(relation)
          <> coalesce((SELECT relfilenode FROM pg_catalog.pg_class WHERE oid = relation), 0)"""


class SchemaChanges:
    """One link's, owned by the thread that has the link.

    After a transaction with no lookups, the next one assumes the same version of the catalog. If
    that one has lookups, the version is read afterwards, and a new one costs the connection.
    """

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self.version: object = None
        self.is_assumed = False
        """A transaction has relied on `version`, and nothing has confirmed that yet."""
        self.was_wrong = False
        """The link has run code that Corral has not read, which may have left anything on it."""
        self.lookups: int | None = None
        """As the transaction began."""
        self._is_unchanged = False

    @property
    def may_assume(self) -> bool:
        return self._is_unchanged and self._catalog.remembers(self.version)

    def begin(self, version: list[object] | None, lookups: int | None) -> None:
        """Takes what was read as the transaction began. Without a `version`, that is assumed."""
        self.lookups, self._is_unchanged = lookups, False
        if version is None:
            self.is_assumed = True
        else:
            self.confirm(version)

    def committed(self, lookups: int | None) -> None:
        if lookups is not None and lookups == self.lookups:
            self._is_unchanged, self.is_assumed = True, False

    def confirm(self, version: list[object]) -> None:
        self.was_wrong |= self.is_assumed and tuple(version) != self.version
        self.version, self.is_assumed = tuple(version), False
