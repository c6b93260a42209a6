"""Begins a handler's transaction, as late as it can.

A snapshot holds up vacuum and `CREATE INDEX CONCURRENTLY`, and an open transaction keeps a pooler's
server from other clients. So a call is only checked at first, and its first statement begins.
"""

from __future__ import annotations

import functools
import threading
import time
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Select

from corral.db.database import Entry, GateClosed
from corral.db.link import SAVEPOINT
from corral.db.postgres import traces
from corral.db.postgres.catalog import VERSION
from corral.db.postgres.link import BAR_COMMITS, PostgresLink
from corral.db.postgres.schema_changes import LOOKUPS
from corral.db.shortcuts.prepared import Query, numbered
from corral.db.state import Beginning, Ended
from corral.model import timing
from corral.model.text import digest

_MOST_REPEATED = 50
# Its locks show whether a transaction has read any table.
_HAS_ONLY_SET = """
    SELECT (pg_current_xact_id_if_assigned() IS NULL AND NOT EXISTS (
        SELECT FROM pg_catalog.pg_locks LEFT JOIN pg_catalog.pg_class AS c ON c.oid = relation
        WHERE pid = pg_backend_pid() AND CASE locktype
            WHEN 'advisory' THEN (classid::int8 << 32 | objid::int8) NOT IN ({tag}, {gate})
            ELSE relation >= 16384 AND relnamespace <> '{schema}'::regnamespace END))::int"""


@functools.lru_cache(maxsize=1024)
def lock_key(name: str) -> int:
    return int(digest(f"corral {name}")[:15], 16)


@functools.lru_cache(maxsize=128)
def _query(checks: Select[Any], gate: str | None, version: str | None) -> tuple[str, Sequence[str]]:
    """`gate` is the function that takes the gate's lock, if there is one.

    `version` is SQL for the catalog's version, and is given only when a transaction begins.
    """
    sql, names = numbered(checks)
    tag, key = f"${len(names) + 1}", f"${len(names) + 2}"
    timeout, watched = (f"${len(names) + bool(gate) + n}" for n in (2, 3))
    passes = f"pg_try_advisory_xact_lock_shared({tag}::int8)"
    passes += f" AND {gate}({key}::int8)" if gate else ""
    about = ""
    if version:  # The settings are read before the timeout is set, and the lookups counted last.
        limit = f"set_config('idle_in_transaction_session_timeout', {timeout}, true)"
        about = f"{traces.VALUES.format(names=watched)}, {version}, length({limit}),"
    return f"SELECT {about} {LOOKUPS}, ({passes})::int, checks.* FROM ({sql}) AS checks", names


class LateBeginning(Beginning):
    """The handler's thread owns it. The watchdog calls only `idle`, under `_mutex`."""

    def __init__(self, link: PostgresLink, entry: Entry, level: str, schema: str | None) -> None:
        self._link, self._entry, self._level, self._schema = link, entry, level, schema
        self._mutex = threading.RLock()
        self._has_begun = False
        self._set_up: list[tuple[str, Any]] | None = []
        """The statements of the app's hooks so far, while all of them could be sent again."""
        self._to_repeat: Sequence[tuple[str, Any]] = ()
        self._checked: list[Any] = []

    def enter(self) -> list[Any]:
        """Gives the row of the entry's checks."""
        entry, link = self._entry, self._link
        if not entry.is_lazy:
            return self._begin(locks=True)
        now, known = time.monotonic(), None if entry.alone else entry.checked
        is_connected = now - link.committed_at < timing.FRESH_CONNECTION
        if known and is_connected and now - known.at < timing.FRESH_CHECK:
            self._checked = known.row
        else:
            _, passed, *self._checked = link.send(self.recheck())
            if not passed:
                raise GateClosed
        self.is_unused = True
        return self._checked

    def recheck(self) -> str:
        return self._checks(locks=True, begins=False)

    def use(self) -> None:
        if self.is_unused:
            self._link.call(self._resume)

    def note(self, sql: str | None, args: Any = ()) -> None:
        if self._set_up is not None:
            has_room = len(self._set_up) < _MOST_REPEATED
            self._set_up = [*self._set_up, (sql, args)] if sql and has_room else None

    def before_call(self) -> None:
        if self._set_up is not None and self._entry.is_lazy and not self._link.traces.harm:
            self._to_repeat, self._set_up, self.is_unused = self._set_up, None, True

    def idle(self) -> None:
        link = self._link
        with self._mutex:
            if not (self.is_unused and link.open) or link.trouble:
                return
            if not self._has_begun:  # A server or a proxy may drop a connection that is long idle.
                link.call_here(link.driver.send, ["SELECT 1"])
            elif self._has_only_set():
                link.call_here(link.driver.send, ["ROLLBACK"])
                self._has_begun = link.has_snapshot = link.bars_commits = False
                link.key = None
            else:
                self.is_unused = False

    def _has_only_set(self) -> bool:
        """Whether the server confirms that the hooks have read, written and locked nothing."""
        link, gate = self._link, lock_key(self._entry.gate or "")
        query = Query(_HAS_ONLY_SET.format(tag=link.key, gate=gate, schema=self._schema))
        return bool(link.call_here(link.driver.send, [query])[0])

    def end(self) -> None:
        with self._mutex:
            self.is_unused = False

    def _resume(self) -> None:
        link = self._link
        with self._mutex:
            self.is_unused = False
            if self._has_begun:
                return
            try:
                if self._begin_patiently()[0] != self._checked[0]:
                    raise Ended("This call was cancelled or taken over.")
                for sql, args in self._to_repeat:
                    link.traces.foresee(sql, args[0] if args else None)
                    link.call(link.execute, link.cursor(), sql, args, {}, many=False)
                if self._to_repeat:
                    link.send(f"RELEASE {SAVEPOINT}", SAVEPOINT)
            except Exception:
                link.trouble = "lost"  # This stops the handler, and counts no failure against it.
                link.hang_up()
                raise

    def _begin_patiently(self) -> list[Any]:
        link, began = self._link, time.monotonic()
        while True:
            waited = time.monotonic() - began
            try:
                return self._begin(
                    locks=waited < min(timing.LATE_GATE_PATIENCE, self._entry.timeout / 2)
                )
            except GateClosed:
                link.send("ROLLBACK")
                link.error = link.trouble = link.key = None
                time.sleep(GateClosed.pause(waited))

    def _checks(self, *, locks: bool, begins: bool) -> str:
        entry, link = self._entry, self._link
        gate = entry.gate if locks else None
        function = gate and f"pg_try_advisory_xact_lock{'' if entry.alone else '_shared'}"
        version = "NULL" if link.changes.may_assume else VERSION
        sql, names = _query(entry.checks, function, version if begins else None)
        values = [entry.values[name] for name in names]
        values += [lock_key(entry.tag), lock_key(gate)] if gate else [lock_key(entry.tag)]
        values += [f"{int(entry.timeout + 10)}s", link.traces.watched] if begins else []
        return link.prepared.call(sql, values, Query)

    def _begin(self, *, locks: bool) -> list[Any]:
        link, checks = self._link, self._checks(locks=locks, begins=True)
        begin = f"BEGIN ISOLATION LEVEL {self._level} READ WRITE"
        found, version, _, lookups, passed, *row = link.send(begin, BAR_COMMITS, checks, SAVEPOINT)
        link.bars_commits, link.has_snapshot = True, self._level != "read committed"
        if not passed:
            raise GateClosed
        link.key, link.began = lock_key(self._entry.tag), time.monotonic()
        link.changes.begin(version, lookups)
        link.traces.begin(found, link.changes.version)
        if locks and self._entry.rows:
            self._lock_rows()
        self._has_begun = True
        return row

    def _lock_rows(self) -> None:
        link = self._link
        try:
            for sql, parameters in self._entry.rows:
                link.call(link.through, link.cursor().execute, sql, parameters)
        except Exception:
            if link.trouble == "conflict":  # A row has changed since the snapshot was taken.
                raise GateClosed from None
            if link.trouble:
                raise
            link.return_to_savepoint()  # The query needs something that only the handler sets up.
            link.error = None
        link.set_savepoint()
