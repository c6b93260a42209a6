"""A worker's sign of life in SQL, with what it knows, what it retries, and what it has done."""

from __future__ import annotations

import os
import socket
from datetime import UTC, datetime

from corral.engine.worker import WorkerState
from corral.store import tallies, workers


class Presence:
    def __init__(self, worker: WorkerState, ui: str | None) -> None:
        self._worker, self._db, self._ui = worker, worker.db, ui
        self._seen: dict[str, frozenset[str]] = {}
        self._rounds_to_wake = 0
        self.is_leader = False

    def sign_in(self) -> None:
        worker, db = self._worker, self._db
        worker.note_round("The worker's sign of life")
        about = {"ui": self._ui, "name": f"{socket.gethostname()}:{os.getpid()}"}
        about["groups"] = workers.Groups(worker.groups.served, worker.groups.left).write()
        with worker.storing_counts() as counts, db.write(durable=False) as connection:
            is_arriving = not workers.is_alive(db, connection, worker.id)
            tasks, retrying = worker.registry.by_name, dict(worker.retrying)
            workers.sign_in(
                db, connection, worker.id, tasks, retrying, slots=db.handlers.size, **about
            )
            tallies.add(db, connection, counts, datetime.now(UTC))
            live = workers.live(db, connection)
            worker.peers, self.is_leader = len(live.tasks) - 1, live.leader == worker.id
            worker.peers_in_its_groups = live.peers(worker.id)
            # After an outage, a run may have taken this worker for dead, though no leader has.
            # It wakes them twice, for a run that was just beginning to wait the first time.
            if is_arriving or (self.is_leader and live.tasks != self._seen):
                self._rounds_to_wake = 2
            if self._rounds_to_wake:
                workers.wake_runs_that_wait_for_one(db, connection)
        self._seen, self._rounds_to_wake = live.tasks, max(0, self._rounds_to_wake - 1)

    def sign_out(self) -> None:
        with self._worker.storing_counts() as counts, self._db.write(durable=False) as connection:
            tallies.add(self._db, connection, counts, datetime.now(UTC))
            workers.sign_out(self._db, connection, self._worker.id)
