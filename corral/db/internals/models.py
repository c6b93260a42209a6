"""What the app's mapped classes say of a table. SQLAlchemy keeps its list of them private."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Column
from sqlalchemy.orm.mapper import _all_registries

from corral.db.rows.catalog import Catalog, Table


@dataclass(frozen=True)
class Model:
    stamps: frozenset[str] = frozenset()
    """The columns that have an `onupdate`, such as `updated_at`."""
    version: Column[Any] | None = None
    next_version: Callable[[Any], Any] | None = None
    """None where the database or the app's own code makes the versions."""


def model_of(catalog: Catalog, table: Table) -> Model:
    """Looks at each class that maps a table of this name, and no column that `table` lacks."""
    return catalog.cached(("model", table.id), lambda: _model_of(table, catalog.whole(table)))


def _model_of(table: Table, whole: Table) -> Model:
    names = {(s, t.bare_name.lower()) for t in (table, whole) for s in (None, t.schema or "main")}
    stamps: set[str] = set()
    version, generator = None, None
    for mapper in (each for registry in _all_registries() for each in registry.mappers):
        declared: Any = mapper.local_table
        if (declared.schema, getattr(declared, "name", "").lower()) not in names:
            continue
        columns = [each for each in declared.columns if not each.system]
        if all(each.name in table.columns for each in columns):
            stamps.update(each.name for each in columns if each.onupdate is not None)
            if any(each is mapper.version_id_col for each in columns):
                version, generator = mapper.version_id_col, mapper.version_id_generator or None
    assert version is None or isinstance(version, Column)
    return Model(frozenset(stamps), version, generator)
