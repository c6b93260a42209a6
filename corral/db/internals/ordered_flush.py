"""Flushes the work of many items that each wrote at most one row, in the items' order.

Like column_flush.py, it leaves the objects detached, and is only for where no hook could look.
"""

from __future__ import annotations

import collections
import itertools
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection
from sqlalchemy.orm import InstanceState, Session
from sqlalchemy.orm.exc import FlushError

from corral.db.internals import object_writes
from corral.db.internals.column_flush import is_unwatched, send_alike
from corral.db.internals.object_writes import Write, Writer
from corral.db.rows.writes import Tallied, Verb


class OrderedFlush:
    def __init__(self, session: Session) -> None:
        self._session, self._new = session, session._new
        self._ends: list[tuple[InstanceState[Any] | None, int]] = []
        """Each item's own object, and how many new objects there were after its call."""
        self._writes: list[Write] = []
        self.statements = 0
        """How many statements it has given to the driver."""
        self.obstacle = "items that each write several rows"
        """Why `plan` has given None."""

    def after_call(self, item: Any) -> None:
        self._ends.append((getattr(item, "_sa_instance_state", None), len(self._new)))

    def plan(self) -> set[str] | None:
        """Gives the tables that it would write, or None if only the unit of work can flush."""
        session = self._session
        deleted, changed = session._deleted, session.identity_map._dirty_states()
        new, start, states = list(session._new), 0, []
        for own, end in self._ends:
            if own is not None and (own in changed or own in deleted):
                states.append(own)
                if end != start:
                    return None
            elif end - start > 1:
                return None
            else:
                states += new[start:end]
            start = end
        return self._plan(states) if len(states) == len({*changed, *deleted, *new}) else None

    def plan_inserts(self) -> bool:
        """True if there are only new objects of one class, which it can insert."""
        session = self._session
        new = list(session._new)
        has_others = session._deleted or session.identity_map._dirty_states()
        is_alike = len({each.manager for each in new}) == 1
        return is_alike and not has_others and self._plan(new) is not None

    def _plan(self, states: Sequence[InstanceState[Any]]) -> set[str] | None:
        session = self._session
        if not is_unwatched(session) or (session._new and session.dispatch.transient_to_pending):
            self.obstacle = "the record that a dry run or an undoable run keeps"
            return None
        writers: dict[tuple[Any, bool, bool], Writer | None] = {}
        for state in states:
            kind = state.manager, state.key is None, state in session._deleted
            if kind not in writers:
                writers[kind] = self._writer(*kind)
            if (writer := writers[kind]) is None or (write := writer(state)) is None:
                name = state.class_.__name__
                self.obstacle = f"writes of `{name}` that only the ORM can make, as for a version"
                return None
            if write[1]:
                self._writes.append(write)
        return {manager.mapper.local_table.name for manager, _, _ in writers}

    def _writer(self, manager: Any, is_new: bool, is_deleted: bool) -> Writer | None:
        if is_new:
            return object_writes.inserting(manager.mapper, self._session.connection().dialect)
        return (object_writes.deleting if is_deleted else object_writes.updating)(manager.mapper)

    def send(self, *, apart: bool) -> Tallied:
        """Gives the rows that it has changed and deleted. With `apart`, each has a statement."""
        connection = self._session.connection()
        written: Tallied = collections.Counter()
        with self._session.no_autoflush:
            for (statement, _), alike in itertools.groupby(self._writes, _shape):
                rows = [row for _, row in alike]
                is_merged = apart and _merges_or_hides_counts(connection, statement)
                for some in ([row] for row in rows) if is_merged else [rows]:
                    self.statements += 1
                    result = send_alike(connection, statement, some)
                    if statement.is_insert:
                        _check_keys(statement, result, len(some))
                    else:
                        verb: Verb = "changed" if statement.is_update else "deleted"
                        written[statement.table.name, verb] += result.rowcount
        self._session.expunge_all()
        return written


def _shape(write: Write) -> tuple[Any, Any]:
    return write[0], write[1].keys()


def _merges_or_hides_counts(connection: Connection, statement: Any) -> bool:
    """Whether many rows given at once may become one statement, or get no count of rows."""
    dialect = connection.dialect
    if statement.is_insert:
        return bool(statement._return_defaults or dialect.use_insertmanyvalues_wo_returning)
    return not dialect.supports_sane_multi_rowcount


def _check_keys(insert: Any, result: Any, rows: int) -> None:
    """The unit of work refuses a new object that gets no key, as when a trigger skips its row."""
    if insert._return_defaults:
        keys = result.inserted_primary_key_rows
        if len(keys) != rows or any(None in key for key in keys):
            raise FlushError(f"A new row of {insert.table.name} has no primary key.")
