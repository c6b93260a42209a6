"""Notices connections that have gone silent, as when a proxy or firewall has forgotten them.

The server does not hear that such a connection has ended, so it keeps the session and its locks.
That orphan is ended here too.
"""

from __future__ import annotations

import contextlib
import threading
import time
import weakref
from typing import Any

from sqlalchemy import text

from corral.db.database import Database
from corral.db.postgres import sockets
from corral.db.postgres.link import PostgresLink
from corral.db.shortcuts.prepared import Query
from corral.model import timing
from corral.model.errors import Unavailable

# In the middle of a pipeline, a session that waits for its client still counts as active.
_AT_WORK = """SELECT json_agg(pid) FROM pg_stat_activity WHERE pid IN ({pids}) AND (
    state IS NULL OR state_change > now() - interval '2 s'
    OR state NOT LIKE 'idle%' AND wait_event_type IS DISTINCT FROM 'Client')"""
# A process id may be another session's by now, or on another server.
_END = """SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE pid = :pid AND backend_start <= CAST(CAST(:opened AS text) AS timestamptz)
      AND pg_postmaster_start_time() = CAST(CAST(:server AS text) AS timestamptz)"""


def watch(db: Database) -> list[dict[str, Any]]:
    """Starts a thread that lives as long as `db` does. Gives the list for lost links' sessions."""
    orphans: list[dict[str, Any]] = []

    def keep_watch(reference: weakref.ref[Database]) -> None:
        while (watched := reference()) is not None:
            with contextlib.suppress(Exception):  # With no new connection, nothing can be learned.
                _hang_up_on_silent(watched)
            if orphans:  # In another thread, since the connection for this may be silent too.
                threading.Thread(target=_end, args=[watched, orphans], daemon=True).start()
            del watched
            time.sleep(timing.SILENT_CONNECTION / 2)

    threading.Thread(target=keep_watch, args=[weakref.ref(db)], daemon=True).start()
    return orphans


def _end(db: Database, orphans: list[dict[str, Any]]) -> None:
    some = [orphans.pop() for _ in range(len(orphans))]
    try:
        with db.write(durable=False) as connection:
            connection.execute(
                text("SET LOCAL ROLE NONE")
            )  # the login role, which may end its sessions
            for session in some:
                connection.execute(text(_END), session)
    except Unavailable:
        orphans += some


def _hang_up_on_silent(db: Database) -> None:
    waiting = {
        link: since
        for link in (*db.bookkeeping.in_use, *db.handlers.in_use)
        if isinstance(link, PostgresLink) and not link.is_pooled
        if (since := link.waiting_since) and time.monotonic() - since > timing.SILENT_CONNECTION
        if sockets.is_still(link.driver, timing.SILENT_CONNECTION)
    }
    if not waiting:
        return
    with contextlib.closing(db.connect()) as fresh:
        pids = ", ".join(str(link.pid) for link in waiting)
        assert isinstance(fresh, PostgresLink)
        (at_work,) = fresh.send_promptly("SET ROLE NONE", Query(_AT_WORK.format(pids=pids)))
        for link, since in waiting.items():
            if link.pid not in (at_work or ()) and link.waiting_since == since:
                db.close()  # The idle connections are probably silent too.
                link.hang_up()
