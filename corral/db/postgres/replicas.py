"""The built-in throttle, which holds bulk runs while a streaming replica is behind."""

from __future__ import annotations

import collections
import threading
import time
from collections.abc import Callable

from sqlalchemy import text
from sqlalchemy.orm import Session

from corral.model import times
from corral.model.errors import InvalidInput
from corral.model.times import Duration

# Neon lists its own storage as walproposer, though it is no replica.
# A logical subscriber may confirm nothing until it is sent another change, which a held run would
# never make. So it is measured by what it has been sent, which stops when it does not read.
_REPLICAS = text("""
    SELECT coalesce(nullif(application_name, ''), pid::text) AS name, state,
           CASE WHEN slot_name IS NULL THEN extract(epoch FROM replay_lag) END AS lag,
           CASE WHEN slot_name IS NULL THEN replay_lsn ELSE sent_lsn END - '0/0' AS replayed,
           pg_current_wal_flush_lsn() - '0/0' AS written
    FROM pg_catalog.pg_stat_replication
    LEFT JOIN pg_catalog.pg_replication_slots ON active_pid = pid AND slot_type = 'logical'
    WHERE application_name IS DISTINCT FROM 'walproposer'""")
_SAMPLES = 10_000


def replica_lag(*, seconds: Duration) -> Callable[[Session], str | None]:
    """A throttle that waits while any streaming replica is more than `seconds` behind."""
    if not (most := times.seconds(seconds, "seconds")):
        raise InvalidInput(
            "replica_lag needs more than 0 seconds, since no replica is never behind."
        )
    return _ReplicaLag(most)


class _ReplicaLag:
    """Remembers when it first saw each WAL position that is still to be replayed.

    PostgreSQL's own `replay_lag` stops growing while replay is stalled and nothing is written.
    """

    __name__ = "replica_lag"

    def __init__(self, most: float) -> None:
        self._most = most
        self._seen: dict[str, collections.deque[tuple[int, float]]] = {}
        self._mutex = threading.Lock()

    def __call__(self, session: Session) -> str | None:
        connection = session.connection()
        if connection.dialect.name != "postgresql":
            return None
        replicas = connection.execute(_REPLICAS).all()
        if any(each.state is None for each in replicas):
            return (
                "the database's role may not read the lag of replicas. Let it, with "
                "GRANT pg_read_all_stats TO the role"
            )
        # A backup or a WAL archiver replays nothing.
        behind = [e for e in replicas if e.replayed is not None and e.replayed < e.written]
        with self._mutex:
            seen = self._seen.setdefault(str(connection.engine.url), collections.deque())
            now, oldest = time.monotonic(), min((e.replayed for e in behind), default=None)
            while seen and (oldest is None or seen[0][0] <= oldest):
                seen.popleft()
            if behind and len(seen) < _SAMPLES:
                seen.append((behind[0].written, now))
            for each in behind:
                since = next((at for written, at in seen if written > each.replayed), now)
                if (lag := max(float(each.lag or 0), now - since)) > self._most:
                    return f"the replica {each.name} is {lag:.1f} s behind, past {self._most:g} s"
        return None
