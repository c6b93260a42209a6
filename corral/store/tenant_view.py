"""Corral's tables as one tenant sees them. This is the one place that keeps tenants' runs apart.

Each table is replaced by a subquery of the tenant's rows, so any query of the store's is confined
without knowing of tenants. A table that no rule here covers looks empty.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, cast

from sqlalchemy import ColumnElement, FromClause, Table, exists, false, select

from corral.db.caching import per_database
from corral.db.database import Database
from corral.db.hints import often
from corral.model.tables import Tables

_MOST_KEPT = 256
# What a run waits for is worked out from these. Whoever lists their rows decides who sees them.
_SHARED = ("meta", "identities", "workers", "holds", "limits", "schedules", "skipped_ticks")


def seen_by(db: Database, tenant: str | None) -> Database:
    """`db` itself if there is no tenant. Otherwise its tables can only be read."""
    return _views(db)(tenant) if tenant else db


def owned_by(runs: FromClause, tenant: str) -> ColumnElement[bool]:
    """A condition on runs. A tenant is always carried, and only runs that carry are indexed."""
    return often(runs.c.tenant == tenant) & runs.c.context.is_not(None)


@per_database
def _views(db: Database) -> Callable[[str], Database]:
    return functools.lru_cache(_MOST_KEPT)(lambda tenant: cast(Database, _View(db, tenant)))


class _View:
    def __init__(self, db: Database, tenant: str) -> None:
        self._db = db
        self.tables = _TenantTables(db.tables, tenant)
        self.built: dict[object, Any] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._db, name)

    def __str__(self) -> str:
        return str(self._db)


class _TenantTables:
    def __init__(self, tables: Tables, tenant: str) -> None:
        self._tables, self._tenant = tables, tenant

    def __getattr__(self, name: str) -> Any:
        table = getattr(self._tables, "tenant_tallies" if name == "tallies" else name)
        if isinstance(table, Table) and name not in _SHARED:
            table = select(table).where(self._is_visible(table)).subquery()
        return vars(self).setdefault(name, table)

    def _is_visible(self, table: Table) -> ColumnElement[bool]:
        tables, tenant = self._tables, self._tenant
        if table is tables.runs:
            return owned_by(table, tenant)
        if table in (tables.tenant_tallies, tables.events):
            return table.c.tenant == tenant
        if "run_id" not in table.c:
            return false()
        runs = tables.runs.alias()
        return exists().where(runs.c.id == table.c.run_id, owned_by(runs, tenant))
