"""Flushes a session in which only plain columns of one class have changed.

It sends the UPDATEs that SQLAlchemy's unit of work would, at a fraction of the cost. It leaves the
objects detached, so it is only for a call's end, and only where no hook could look at them.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable
from typing import Any

from sqlalchemy import Connection
from sqlalchemy.orm import Mapper, Session
from sqlalchemy.orm.exc import StaleDataError

from corral.db.internals import object_writes

_HOOKS = operator.attrgetter(
    *("before_flush", "after_flush", "after_flush_postexec", "persistent_to_detached"),
    *("before_commit", "after_commit", "after_rollback", "after_soft_rollback"),
    *("after_transaction_create", "after_transaction_end"),
)


HoldBack = Callable[[str, str, dict[str, Any]], bool]
"""Is offered a table's name, SQL and the driver's values. True if it will send them itself."""


def flush_columns(session: Session, hold_back: HoldBack | None = None) -> bool:
    """Does what `session.flush` and `expunge_all` would, or nothing. True if it did."""
    changed = session.identity_map._dirty_states()
    managers = {state.manager for state in changed}
    if len(managers) != 1 or session._new or session._deleted or not is_unwatched(session):
        return False
    mapper: Any = managers.pop().mapper
    if (writer := object_writes.updating(mapper)) is None:
        return False
    states = sorted(changed, key=mapper._persistent_sortkey_fn) if len(changed) > 1 else changed
    writes = list(map(writer, states))
    if None in writes:
        return False
    rows = [write[1] for write in writes if write and write[1]]
    if hold_back and len(rows) == 1 and _offer(session.connection(), mapper, rows[0], hold_back):
        rows = []
    with session.no_autoflush:
        for _, alike in itertools.groupby(rows, dict.keys):
            send_alike(session.connection(), object_writes.update_of(mapper), list(alike))
    session.expunge_all()
    return True


def send_alike(connection: Connection, statement: Any, rows: list[dict[str, Any]]) -> Any:
    """Gives the result. As in a flush, an UPDATE must find each of its rows."""
    result = connection.execute(statement, rows)
    is_counted = len(rows) == 1 or connection.dialect.supports_sane_multi_rowcount
    if statement.is_update and is_counted and result.rowcount != len(rows):
        raise StaleDataError(
            f"An UPDATE of {statement.table.name} found {result.rowcount} of {len(rows)} rows."
        )
    return result


def is_unwatched(session: Session) -> bool:
    """Whether no listener or override of the session's would notice how it is flushed."""
    return (
        not session.connection_callable
        and type(session).flush is Session.flush
        and not any(_HOOKS(session.dispatch))
    )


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
    its: Any = object_writes.update_of(mapper).compile(dialect=dialect, column_keys=list(columns))
    is_rewritten = its.post_compile_params or its.literal_execute_params or its.escaped_bind_names
    return None if is_rewritten or its.update_prefetch else its
