"""Flushes a session in which only plain columns of one class have changed.

It sends the UPDATEs that SQLAlchemy's unit of work would, at a fraction of the cost. It leaves the
objects detached, so it is only for a call's end, and only where no hook could look at them.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable
from typing import Any

from sqlalchemy import ClauseElement, Table, Update, bindparam
from sqlalchemy.orm import InstanceState, Mapper, Session
from sqlalchemy.orm.exc import StaleDataError

_HOOKS = (
    *("before_flush", "after_flush", "after_flush_postexec", "persistent_to_detached"),
    *("before_commit", "after_commit", "after_rollback", "after_soft_rollback"),
    *("after_transaction_create", "after_transaction_end"),
)


HoldBack = Callable[[str, str, dict[str, Any]], bool]
"""Is offered a table's name, SQL and the driver's values. True if it will send them itself."""


def flush_columns(session: Session, hold_back: HoldBack | None = None) -> bool:
    """Does what `session.flush` and `expunge_all` would, or nothing. True if it did."""
    changed = session.identity_map._dirty_states()
    mappers = {state.mapper for state in changed}
    if len(mappers) != 1 or not _only_updates(session):
        return False
    mapper: Any = mappers.pop()
    if not _is_plain(mapper) or (mapper._delete_orphans and any(map(mapper._is_orphan, changed))):
        return False
    if (rows := _rows(mapper, sorted(changed, key=mapper._persistent_sortkey_fn))) is None:
        return False
    if hold_back and len(rows) == 1 and _offer(session.connection(), mapper, rows[0], hold_back):
        rows = []
    with session.no_autoflush:
        for _, alike in itertools.groupby(rows, dict.keys):
            group = list(alike)
            connection = session.connection()
            found = connection.execute(_update(mapper), group).rowcount
            is_counted = len(group) == 1 or connection.dialect.supports_sane_multi_rowcount
            if is_counted and found != len(group):
                raise StaleDataError(
                    f"An UPDATE of {mapper.local_table.name} found {found} of {len(group)} rows."
                )
    session.expunge_all()
    return True


def _offer(connection: Any, mapper: Any, row: dict[str, Any], hold_back: HoldBack) -> bool:
    """Offers only an UPDATE that SQLAlchemy would give to the driver with nobody watching."""
    dialect = connection.dialect
    is_watched = connection._has_events or connection.engine._has_events or dialect._has_events
    if is_watched or connection._echo or connection._execution_options or dialect.positional:
        return False
    if (compiled := _compiled(mapper, tuple(sorted(row)), dialect)) is None:
        return False
    values = compiled.construct_params(row)
    try:
        values |= {name: its(values[name]) for name, its in compiled._bind_processors.items()}
    except Exception:  # The plain way raises it again, in SQLAlchemy's words.
        return False
    return hold_back(mapper.local_table.name, compiled.string, values)


@functools.lru_cache(maxsize=256)
def _compiled(mapper: Mapper[Any], columns: tuple[str, ...], dialect: Any) -> Any:
    """None if SQLAlchemy does more for each execution than convert the values."""
    its: Any = _update(mapper).compile(dialect=dialect, column_keys=list(columns))
    is_rewritten = its.post_compile_params or its.literal_execute_params or its.escaped_bind_names
    return None if is_rewritten or its.update_prefetch else its


def _only_updates(session: Session) -> bool:
    return (
        not (session._new or session._deleted or session.connection_callable)
        and type(session).flush is Session.flush
        and not any(getattr(session.dispatch, hook) for hook in _HOOKS)
    )


def _is_plain(mapper: Any) -> bool:
    return (
        isinstance(mapper.persist_selectable, Table)
        and mapper.polymorphic_on is None
        and mapper.version_id_col is None
        and not (mapper.inherits or mapper._primary_key_argument)
        and not (mapper.dispatch.before_update or mapper.dispatch.after_update)
        and not mapper.class_manager.dispatch.refresh_flush
        and not any(each.mapper is mapper for each in mapper.relationships)
    )


def _rows(mapper: Any, states: Iterable[InstanceState[Any]]) -> list[dict[str, Any]] | None:
    """Each UPDATE's values. None if a key or a relationship has changed, or a value is SQL."""
    keys = set(mapper.primary_key)
    incoming = (each.prop for each in mapper._dependency_processors)
    for relationship in (*mapper.relationships, *incoming):
        keys.update(source for source, _ in relationship.synchronize_pairs)
    columns, manager = mapper._propkey_to_col[mapper.local_table], mapper.class_manager
    labels, rows = [column._label for column in mapper.primary_key], []
    for state in states:
        if state.expired:
            return None
        values, row = state.dict, {}
        for name, former in state.committed_state.items():
            if name not in columns or name not in values or columns[name] in keys:
                return None
            value = values[name]
            if hasattr(value, "__clause_element__") or isinstance(value, ClauseElement):
                return None
            if manager[name].impl.is_equal(value, former) is not True:
                row[columns[name].key] = value
        if row:
            row.update(zip(labels, state.identity or (), strict=True))
            rows.append(row)
    return rows


@functools.lru_cache(maxsize=256)
def _update(mapper: Mapper[Any]) -> Update:
    table: Any = mapper.local_table
    update: Update = table.update()
    return update.where(
        *(key == bindparam(key._label, type_=key.type) for key in mapper.primary_key)
    )
