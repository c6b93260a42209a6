"""Notices connections that have gone silent, as when a proxy or firewall has forgotten them."""

from __future__ import annotations

import contextlib
import threading
import time
import weakref

from corral.db.database import Database
from corral.db.postgres.drivers import Query
from corral.db.postgres.link import PostgresLink

SECONDS = 10.0
"""How long a call waits for its answer before the server is asked whether it is at work on it."""

_AT_WORK = """SELECT json_agg(pid) FROM pg_stat_activity WHERE pid IN ({pids}) AND (
    state IS NULL OR state_change > now() - interval '2 s'
    OR state NOT LIKE 'idle%' AND wait_event IS DISTINCT FROM 'ClientWrite')"""


def watch(db: Database) -> None:
    """Starts a thread that lives as long as `db` does."""

    def keep_watch(reference: weakref.ref[Database]) -> None:
        while (watched := reference()) is not None:
            with contextlib.suppress(Exception):  # With no new connection, nothing can be learned.
                _hang_up_on_silent(watched)
            del watched
            time.sleep(SECONDS / 2)

    threading.Thread(target=keep_watch, args=[weakref.ref(db)], daemon=True).start()


def _hang_up_on_silent(db: Database) -> None:
    waiting = {
        link: since
        for link in (*db.bookkeeping.in_use, *db.handlers.in_use)
        if isinstance(link, PostgresLink) and not link.is_pooled
        if (since := link.waiting_since) and time.monotonic() - since > SECONDS
    }
    if not waiting:
        return
    with contextlib.closing(db.connect()) as fresh:
        pids = ", ".join(str(link.pid) for link in waiting)
        (at_work,) = fresh.send("SET ROLE NONE", Query(_AT_WORK.format(pids=pids)))
        for link, since in waiting.items():
            if link.pid not in (at_work or ()) and link.waiting_since == since:
                db.close()  # The idle connections are likely to be as silent.
                link.hang_up()
