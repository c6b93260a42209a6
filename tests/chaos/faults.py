"""The faults. Each runs in a thread of its own, mends what it broke, and counts only if it hit."""

import contextlib
import functools
import signal
import threading
import time
from collections import Counter

from tests.chaos.proxy import Cut
from tests.chaos.rig import OUTAGE

_HEARTBEAT_TIMEOUT = 10
_PATIENCE = 20
_CLAIMS = """SELECT id, -1, epoch FROM {corral}runs WHERE owner IS NOT NULL
             UNION ALL SELECT run_id, lane, epoch FROM {corral}lanes WHERE owner IS NOT NULL"""


class Faults:
    def __init__(self, rig, steering, log):
        self._rig, self._steering, self._log = rig, steering, log
        self._temporal, self._postgres = threading.Lock(), threading.Lock()
        self._mutex = threading.Lock()
        self.counts = Counter()
        self.hurry = threading.Event()
        """Ends every wait, so that the threads mend and return."""

    def deck(self, dice):
        """Faults without end, as functions of an RNG. Each round begins with one of every kind."""
        steering = 3 if self._rig.postgres else 1
        shares = {
            self.kill_worker: 5,
            self.freeze_worker: 2,
            self.restart_temporal: 2 if self._rig.postgres else 1,
            self.wipe_temporal: 1,
            self.pause_and_resume: steering,
            self.cancel_and_retry: steering + 1,
        }
        if self._rig.postgres:
            for mode in ("fast", "immediate"):
                shares[functools.partial(self.restart_postgres, mode)] = 2
            for when in ("before", "after", "late"):
                shares[functools.partial(self.cut_commit, when)] = 7
        rest = [fault for fault, share in shares.items() for _ in range(share - 1)]
        while True:
            yield from dice.sample(list(shares), len(shares))
            yield from dice.sample(rest, len(rest))

    def kill_worker(self, dice):
        with self._worker(dice) as worker:
            if worker:
                worker.kill()
                self._count("kill a worker")

    def freeze_worker(self, dice):
        with self._worker(dice) as worker:
            if worker:
                worker.send(signal.SIGSTOP)
                try:
                    self._count("freeze a worker")
                    self._await_takeover()
                finally:
                    worker.send(signal.SIGCONT)

    def restart_temporal(self, dice):
        with self._temporal:
            self._rig.temporal.kill()
            self._count("restart Temporal")
            self.hurry.wait(dice.uniform(0, 1))
            self._rig.temporal.start()

    def wipe_temporal(self, dice):
        with self._temporal:
            self._rig.temporal.wipe()
            self._count("wipe Temporal")
            self._rig.temporal.start()

    def restart_postgres(self, mode, dice):
        with self._postgres:
            self._rig.postgres.stop(mode)
            self._count(f"restart PostgreSQL, {mode}")
            self.hurry.wait(dice.uniform(0, 1))
            self._rig.postgres.start()

    def cut_commit(self, when, dice):
        cut = Cut(when, of_handler=dice.random() < 0.75)
        self._rig.proxy.arm(cut)
        self._wait(cut.made.is_set, _PATIENCE)
        self._rig.proxy.disarm(cut)
        if cut.made.is_set():
            how = {"before": "before a commit", "after": "after a commit", "late": "commit late"}
            self._count(f"drop a connection, {how[when]}")

    def pause_and_resume(self, dice):
        self._steer(dice, "pause", "resume")

    def cancel_and_retry(self, dice):
        self._steer(dice, "cancel", "retry")

    def _steer(self, dice, stop, go_on):
        steering = self._steering

        def attempt():
            with steering.victim(dice) as run_id:
                if run_id is None or not getattr(steering, stop)(run_id):
                    return False
                self._count(stop)
                # The long wait gives a frozen worker the time to wake while the run is stopped.
                self.hurry.wait(dice.choice([0, 0.5, 2, 2, _HEARTBEAT_TIMEOUT + 4]))
                self._wait(lambda: finish(run_id), _PATIENCE)
            return True

        def finish(run_id):
            if getattr(steering, go_on)(run_id):
                self._count(go_on)
            return True

        self._wait(attempt, _PATIENCE)

    @contextlib.contextmanager
    def _worker(self, dice):
        """A running worker that no other fault has, or None. One is always left unfrozen."""
        workers, chosen = self._rig.workers, []

        def choose():
            with self._mutex:
                free = [each for each in workers if not each.busy.locked()]
                if len(free) > 1 and (ready := [each for each in free if each.ready]):
                    chosen.append(dice.choice(ready))
                    chosen[0].busy.acquire()
            return chosen

        self._wait(choose, _PATIENCE)
        try:
            yield chosen[0] if chosen else None
        finally:
            for worker in chosen:
                worker.busy.release()

    def _await_takeover(self):
        """Waits until every claim that was open at the freeze has been given up or taken over."""
        held = set()
        with contextlib.suppress(*OUTAGE):
            held = set(self._rig.rows(_CLAIMS))
        self.hurry.wait(_HEARTBEAT_TIMEOUT + 1)
        # On SQLite, a frozen writer blocks every takeover until it wakes.
        patience = _PATIENCE if self._rig.postgres else 2
        self._wait(lambda: held.isdisjoint(self._rig.rows(_CLAIMS)), patience)

    def _wait(self, condition, seconds):
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and not self.hurry.is_set():
            with contextlib.suppress(*OUTAGE):
                if condition():
                    return
            self.hurry.wait(0.2)

    def _count(self, kind):
        with self._mutex:
            self.counts[kind] += 1
            self._log(f"fault {self.counts.total()}: {kind}")
