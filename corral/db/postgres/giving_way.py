"""Notices when the app waits for a handler's transaction, and has that transaction give way.

A shared one is told to end early, and its statement is cancelled if it does not. Any one that is in
a deadlock with the app is cancelled before PostgreSQL would choose a victim, which takes a second.
"""

from __future__ import annotations

import functools
import logging
import threading
import time
import weakref
from collections.abc import Mapping

from sqlalchemy import text

from corral.db.database import Database
from corral.db.postgres.link import PostgresLink
from corral.model import timing
from corral.model.errors import Unavailable

# Each of Corral's transactions for a handler has read the holds, and that of a lane also the lanes.
_LOCKS = """
    WITH locks AS (SELECT * FROM pg_catalog.pg_locks WHERE pid IS NOT NULL)
    SELECT waits,
           (SELECT json_object_agg(classid::int8 << 32 | objid::int8, pid) FROM locks
            WHERE locktype = 'advisory' AND granted AND waits IS NOT NULL),
           (SELECT json_agg(pid) FROM locks WHERE relation = '{schema}.lanes'::regclass),
           (SELECT json_agg(pid) FROM locks WHERE relation = '{schema}.holds'::regclass)
    FROM (SELECT json_object_agg(pid, pg_blocking_pids(pid)) AS waits FROM locks
          WHERE NOT granted) AS found"""
_CANCEL = """
    SELECT pg_cancel_backend(pid) FROM pg_catalog.pg_locks
    WHERE pid = :pid AND locktype = 'advisory' AND (classid::int8 << 32 | objid::int8) = :key"""


def watch(db: Database) -> threading.Event:
    """Starts a thread that lives as long as `db` does. Set the event when a transaction begins."""
    is_busy = threading.Event()

    def keep_watch(reference: weakref.ref[Database]) -> None:
        patience = timing.LOCK_POLL
        while True:
            if is_busy.wait(timing.LOCK_WATCH_IDLE):
                time.sleep(timing.LOCK_POLL)
            if (watched := reference()) is None:
                return
            is_busy.clear()
            if watched.handlers.in_use:
                is_busy.set()
                try:
                    patience = _look(watched, patience)
                except Unavailable:  # The work itself notices an outage.
                    pass
                except Exception as error:
                    _warn_once(watched.scrub(repr(error)))
            del watched

    threading.Thread(target=keep_watch, args=[weakref.ref(db)], daemon=True).start()
    return is_busy


@functools.lru_cache(maxsize=16)
def _warn_once(error: str) -> None:
    logging.getLogger("corral").warning("Corral could not see whether the app waits: %s", error)


def _look(db: Database, patience: float) -> float:
    """Gives the next `patience`. On a busy machine many statements are slow, and none blocked."""
    now = time.monotonic()
    links = {
        link: link.generation
        for link in tuple(db.handlers.in_use)
        if isinstance(link, PostgresLink) and link.open and link.key
        if _is_worth_a_look(link, now, patience)
    }
    if not links:
        return patience
    query = _LOCKS.format(schema=db.tables.schema)
    found, pids, lanes, handlers = db.on_a_link(lambda link: link.ask(query))
    waits = {int(pid): blockers for pid, blockers in (found or {}).items()}
    outsiders = waits.keys() - set(lanes or ())
    for link, generation in links.items():
        if (pid := (pids or {}).get(str(link.key))) is None or link.generation != generation:
            continue
        blocked = {each for each in outsiders if pid in _blockers(waits, each)} - {pid}
        if blocked and link.can_give_way and not link.give_way:
            link.give_way, link.blocks_since = True, now
        is_overdue = (
            blocked and link.can_give_way and now - link.blocks_since > timing.GIVE_WAY_GRACE
        )
        is_deadlocked = (blocked - set(handlers or ())) & _blockers(waits, pid)
        if is_deadlocked or (is_overdue and link.waiting_since and not link.committing):
            link.cancelled_at = time.monotonic()
            with db.write(durable=False) as connection:
                connection.execute(text("SET LOCAL ROLE NONE"))  # the login role, which may cancel
                connection.execute(text(_CANCEL), {"pid": pid, "key": link.key})
    return timing.LOCK_POLL if waits else min(2 * patience, timing.LONGEST_LOCK_POLL)


def _is_worth_a_look(link: PostgresLink, now: float, patience: float) -> bool:
    if link.can_give_way:
        return now - link.began > timing.HARMLESS_TRANSACTION
    return now - (link.waiting_since or now) > patience


def _blockers(waits: Mapping[int, list[int]], pid: int) -> set[int]:
    """The sessions for which `pid` waits, directly or through others."""
    found, new = set[int](), {pid}
    while new := {each for waiter in new for each in waits.get(waiter, ())} - found:
        found |= new
    return found
