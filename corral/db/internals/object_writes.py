"""The one statement that SQLAlchemy's unit of work would send for a plain object.

Each function gives None where the unit of work might do more, or where a hook could watch it.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from sqlalchemy import ClauseElement, Dialect, Table, Update, bindparam
from sqlalchemy.orm import MANYTOONE, InstanceState

Write = tuple[Any, dict[str, Any]]
"""A statement, and the values for one row. With no values, there is nothing to write."""
Writer = Callable[[InstanceState[Any]], Write | None]


def updating(mapper: Any) -> Writer | None:
    """Its function declines if a key or a relationship has changed, or if a value is SQL."""
    return None if _is_heard(mapper, "update") else _updating(mapper, _revision(mapper))


def _revision(mapper: Any) -> tuple[int, ...]:
    """It changes when the class gains an attribute, or when a later class points at it."""
    return len(mapper._props), len(mapper._dependency_processors), len(mapper._delete_orphans)


@functools.lru_cache(maxsize=256)
def _updating(mapper: Any, revision: object) -> Writer | None:
    if not _is_plain(mapper):
        return None
    keys = set(mapper.primary_key)
    incoming = (each.prop for each in mapper._dependency_processors)
    for relationship in (*mapper.relationships, *incoming):
        keys.update(source for source, _ in relationship.synchronize_pairs)
    columns, manager = mapper._propkey_to_col[mapper.local_table], mapper.class_manager
    statement, labels = update_of(mapper), [column._label for column in mapper.primary_key]
    has_orphans = bool(mapper._delete_orphans)

    def write(state: Any) -> Write | None:
        if state.expired or (has_orphans and mapper._is_orphan(state)):
            return None
        values, row = state.dict, {}
        for name, former in state.committed_state.items():
            if (column := columns.get(name)) is None or column in keys:
                return None
            if name not in values or _is_sql(value := values[name]):
                return None
            if manager[name].impl.is_equal(value, former) is not True:
                row[column.key] = value
        if row:
            row.update(zip(labels, state.key[1], strict=True))
        return statement, row

    return write


def deleting(mapper: Any) -> Writer | None:
    """Its function declines an object whose related objects are loaded."""
    if _is_heard(mapper, "delete") or not _is_plain(mapper):
        return None
    if not all(map(_is_passive, mapper.relationships)):
        return None
    statement, keys = _delete_of(mapper), [column.key for column in mapper.primary_key]
    related = frozenset(mapper.relationships.keys())

    def write(state: Any) -> Write | None:
        if state.expired or not related.isdisjoint((*state.dict, *state.committed_state)):
            return None
        return statement, dict(zip(keys, state.key[1], strict=True))

    return write


def inserting(mapper: Any, dialect: Dialect) -> Writer | None:
    """Its function declines an object that was given a related object, or SQL as a value."""
    table = mapper.local_table
    if _is_heard(mapper, "insert") or not _is_plain(mapper):
        return None
    if mapper._delete_orphans or not table.implicit_returning:
        return None
    columns = {name: column.key for name, column in mapper._propkey_to_col[table].items()}
    storing_none = {column.key for column in mapper._insert_cols_evaluating_none[table]}
    nulls, keys = dict.fromkeys(mapper._insert_cols_as_none[table]), mapper._pk_keys_by_table[table]
    is_eager = mapper._prefer_eager_defaults(dialect, table)
    defaults = mapper._server_default_col_keys[table] if is_eager else frozenset()
    related = frozenset(mapper.relationships.keys())
    plain, with_key, with_defaults = _inserts_of(mapper)

    def write(state: Any) -> Write | None:
        row = nulls.copy()
        for name, value in state.dict.items():
            if (key := columns.get(name)) is None:
                if name in related:
                    return None
            elif _is_sql(value):
                return None
            elif value is not None or key in storing_none:
                row[key] = value
        if not row:
            return None
        given = row.keys()
        return (
            with_defaults if not given >= defaults else plain if given >= keys else with_key
        ), row

    return write


def _is_sql(value: object) -> bool:
    return hasattr(value, "__clause_element__") or isinstance(value, ClauseElement)


def _is_heard(mapper: Any, verb: str) -> bool:
    before, after = (
        getattr(mapper.dispatch, f"before_{verb}"),
        getattr(mapper.dispatch, f"after_{verb}"),
    )
    return bool(before or after or mapper.class_manager.dispatch.refresh_flush)


def _is_plain(mapper: Any) -> bool:
    return (
        isinstance(mapper.persist_selectable, Table)
        and mapper.polymorphic_on is None
        and mapper.version_id_col is None
        and not (mapper.inherits or mapper._primary_key_argument)
        and not any(each.mapper is mapper for each in mapper.relationships)
    )


def _is_passive(relationship: Any) -> bool:
    """Whether the ORM does nothing about it, unless it is loaded, when its object is deleted."""
    if relationship.viewonly:
        return True
    if relationship.direction is MANYTOONE:
        return not (relationship.cascade.delete or relationship.post_update)
    return bool(relationship.passive_deletes and not relationship.post_update)


@functools.lru_cache(maxsize=256)
def update_of(mapper: Any) -> Update:
    update: Update = mapper.local_table.update()
    return update.where(
        *(key == bindparam(key._label, type_=key.type) for key in mapper.primary_key)
    )


@functools.lru_cache(maxsize=256)
def _delete_of(mapper: Any) -> Any:
    keys = (key == bindparam(key.key, type_=key.type) for key in mapper.primary_key)
    return mapper.local_table.delete().where(*keys)


@functools.lru_cache(maxsize=256)
def _inserts_of(mapper: Any) -> tuple[Any, Any, Any]:
    """They return nothing, the row's key, and all that the server has filled in."""
    insert = mapper.local_table.insert()
    return insert, insert.return_defaults(*mapper.primary_key), insert.return_defaults()
