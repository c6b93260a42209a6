"""The faults. Each runs in a thread of its own, mends what it broke, and counts only if it hit."""

import contextlib
import signal
import threading
import time
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from tests.chaos.app.tenants import PRIORITIES
from tests.chaos.proxy import Cut
from tests.chaos.rig import OUTAGE, WORKERS_ROLE

_HEARTBEAT_TIMEOUT = 10
_PATIENCE = 10
_PROMISED_SECONDS = 60
"""A silent connection must be noticed, and a worker must have drained, within this time."""
_LONGEST_FREEZE = _HEARTBEAT_TIMEOUT + 1 + _PATIENCE
_CLAIMS = """SELECT id, -1, epoch FROM {corral}runs WHERE owner IS NOT NULL
             UNION ALL SELECT run_id, lane, epoch FROM {corral}lanes WHERE owner IS NOT NULL"""


class Fault(NamedTuple):
    inject: Callable
    title: str
    share: int
    on_sqlite: bool
    is_gentle: bool
    """It hits one run or some lines, and so gives no other a reason to wait."""


FAULTS = {}


def fault(title, share, *, on_sqlite=True, is_gentle=False):
    """Adds a method of `Faults` to `FAULTS`. It is given an RNG, and says whether it hit."""

    def add(inject):
        FAULTS[inject.__name__] = Fault(inject, title, share, on_sqlite, is_gentle)
        return inject

    return add


def deck(faults, dice):
    """`faults` without end, by their shares. Each round begins with one of every kind."""
    rest = [each for each in faults for _ in range(each.share - 1)]
    while faults:
        yield from dice.sample(faults, len(faults))
        yield from dice.sample(rest, len(rest))


class Faults:
    def __init__(self, rig, steering, log):
        self._rig, self._steering, self._log = rig, steering, log
        self._temporal, self._postgres = threading.Lock(), threading.Lock()
        self._mutex = threading.Lock()
        self.counts = Counter()
        self.problems = {}
        """The promises that a fault saw broken, and of which the database keeps no trace."""
        self.hurry = threading.Event()
        """Ends every wait, so that the threads mend and return."""

    def inject(self, fault, dice):
        began = time.monotonic()
        if fault.inject(self, dice):
            with self._mutex:
                self.counts[fault.title] += 1
                self._log(
                    f"fault {self.counts.total()}: {fault.inject.__name__}, "
                    f"for {time.monotonic() - began:.1f} s"
                )

    @fault("Workers killed", 3)
    def kill(self, dice):
        with self._worker(dice) as worker:
            if worker:
                worker.kill()
            return worker

    @fault("Workers frozen, then woken", 2)
    def freeze(self, dice):
        with self._worker(dice) as worker:
            if worker:
                worker.send(signal.SIGSTOP)
                try:
                    self._await_takeover()
                finally:
                    worker.send(signal.SIGCONT)
            return worker

    @fault("Workers drained, to run old code beside new, or new again", 2)
    def deploy(self, dice):
        with self._worker(dice, self._rig.workers[1:]) as worker:  # The first keeps the new code.
            if worker:
                process = worker.lives[-1]
                worker.release = "old" if worker.release == "new" else "new"
                process.terminate()
                # It may have to wait for the locks of a frozen worker.
                seconds = _PROMISED_SECONDS + _LONGEST_FREEZE
                self._expect("a worker did not drain", lambda: process.poll() is not None, seconds)
            return worker

    @fault("Temporal restarted", 2)
    def restart_temporal(self, dice):
        with self._temporal:
            self._rig.temporal.kill()
            self.hurry.wait(dice.uniform(0, 1))
            self._start_temporal()
        return True

    @fault("Temporal's state wiped", 1)
    def wipe_temporal(self, dice):
        with self._temporal:
            self._rig.temporal.wipe()
            self._start_temporal()
        return True

    def _start_temporal(self):
        """The server picks its inner ports before it opens them, and so can lose one to another."""
        try:
            self._rig.temporal.start()
        except RuntimeError:
            self._rig.temporal.start()

    @fault("PostgreSQL restarted, half of the time as in a crash", 2, on_sqlite=False)
    def restart_postgres(self, dice):
        with self._postgres:
            self._rig.postgres.stop(dice.choice(["fast", "immediate"]))
            self.hurry.wait(dice.uniform(0, 1))
            self._rig.postgres.start()
        return True

    @fault("A streaming replica promoted", 1, on_sqlite=False)
    def promote(self, dice):
        with self._postgres, self._rig.failover() as replica:
            replica.catch_up()
            self._take_over(replica, dice)
        return True

    @fault("One promoted that lacked the last seconds' commits", 1, on_sqlite=False)
    def promote_stale(self, dice):
        with self._postgres, self._rig.failover() as replica:
            replica.stop()
            self.hurry.wait(dice.uniform(0.5, 3))
            self._rig.postgres.stop("immediate")
            replica.start()
            self._take_over(replica, dice)
        return True

    def _take_over(self, replica, dice):
        """The workers reach the replica a moment before it takes writes."""
        self._rig.postgres.stop("immediate")
        self._rig.proxy.upstream_port = replica.port
        self.hurry.wait(dice.uniform(0, 1.5))
        replica.promote()

    @fault("Connections dropped around a handler's commit", 15, on_sqlite=False, is_gentle=True)
    def cut_handler(self, dice):
        return self._cut(dice, of_handler=True)

    @fault("Connections dropped around one of Corral's own", 5, on_sqlite=False)
    def cut_bookkeeping(self, dice):
        return self._cut(dice, of_handler=False)

    def _cut(self, dice, of_handler):
        cut = Cut(dice.choice(["before", "after", "late"]), of_handler)
        self._rig.proxy.arm(cut)
        self._wait(cut.made.is_set, _PATIENCE)
        self._rig.proxy.disarm(cut)
        return cut.made.is_set()

    @fault("All connections of one worker, or of all, gone silent", 2, on_sqlite=False)
    def silence(self, dice):
        if dice.random() < 0.25:
            return self._silence("", _PROMISED_SECONDS + _LONGEST_FREEZE)
        with self._worker(dice) as worker:
            return worker and self._silence(worker.name, _PROMISED_SECONDS)

    def _silence(self, name, seconds):
        silent = self._rig.proxy.silence(name)

        def waiting():
            return any(each.is_awaited for each in silent)

        if hit := self._wait(waiting, _PATIENCE):
            self._expect("a silent connection went unnoticed", lambda: not waiting(), seconds)
        return hit

    @fault("The workers' role limited to a few connections", 2, on_sqlite=False)
    def limit_connections(self, dice):
        its = f"FROM pg_stat_activity WHERE usename = '{WORKERS_ROLE}'"

        def narrow():
            self._limit(dice.randint(1, 8))
            return self._rig.rows(f"SELECT pg_terminate_backend(pid) {its}")

        hit = self._wait(narrow, _PATIENCE)
        self.hurry.wait(dice.uniform(2, 8))
        self.lift_limit()
        return hit

    def lift_limit(self):
        """A stale replica may bring a limit back, so this is also done after each wave."""
        if self._rig.postgres:
            self._wait(lambda: self._limit(-1) or True, _PROMISED_SECONDS)

    def _limit(self, number):
        with self._postgres:
            self._rig.rows(f"ALTER ROLE {WORKERS_ROLE} CONNECTION LIMIT {number}")

    @fault("A table in use rewritten", 3)
    def rewrite_table(self, dice):
        def alter():
            table, column = dice.choice([("account", "balance"), ("cell", "value")])
            kind = dice.choice(["integer", "bigint"])
            change = f"ALTER TABLE {table} ALTER {column} TYPE {kind} USING {column} + 0"
            with self._rig.engine.begin() as connection:
                connection.exec_driver_sql("SET LOCAL lock_timeout = '1s'")
                connection.exec_driver_sql(change)
                time.sleep(0.3)  # Handlers take their snapshots meanwhile, and wait for the table.
            return True

        def vacuum():
            return self._rig.rows("VACUUM") or True

        return self._wait(alter if self._rig.postgres else vacuum, _PATIENCE)

    @fault("Runs paused, then resumed", 3, is_gentle=True)
    def pause(self, dice):
        return self._steer(dice, self._steering.pause, self._steering.resume)

    @fault("Runs cancelled, then retried or compensated", 6, is_gentle=True)
    def cancel(self, dice):
        return self._steer(dice, self._steering.cancel, self._steering.retry)

    @fault("Runs given another priority", 3, is_gentle=True)
    def adjust(self, dice):
        def attempt():
            with self._steering.victim(dice) as run_id:
                return run_id and self._steering.adjust(run_id, dice.choice(PRIORITIES))

        return self._wait(attempt, _PATIENCE)

    @fault("One tenant's line or queues paused, then resumed", 2, is_gentle=True)
    def pause_lines(self, dice):
        def attempt():
            target = self._steering.busy_lines(dice)
            with self._steering.exclusive(target) as is_free:
                if not is_free:
                    return False
                self._steering.pause_lines(*target)
                self._stay_stopped(dice)
                self._wait(lambda: self._steering.resume_lines(*target) or True, _PATIENCE)
            return True

        return self._wait(attempt, _PATIENCE)

    def _stay_stopped(self, dice):
        """The long wait gives a frozen worker the time to wake meanwhile."""
        self.hurry.wait(dice.choice([0, 0, 0.5, 2, 2, _HEARTBEAT_TIMEOUT + 4]))

    def _steer(self, dice, stop, go_on):
        def attempt():
            with self._steering.victim(dice) as run_id:
                if run_id is None or not stop(run_id):
                    return False
                self._stay_stopped(dice)
                self._wait(lambda: go_on(run_id) or True, _PATIENCE)
            return True

        return self._wait(attempt, _PATIENCE)

    @contextlib.contextmanager
    def _worker(self, dice, among=None):
        """A running worker that no other fault has, or None. One is always left alone."""
        workers = self._rig.workers

        def choose():
            with self._mutex:
                free = [each for each in workers if not each.busy.locked()]
                ready = [each for each in among or workers if each in free and each.ready]
                if len(free) > 1 and ready:
                    (one := dice.choice(ready)).busy.acquire()
                    return one
            return None

        chosen = self._wait(choose, 2 * _PATIENCE)
        try:
            yield chosen
        finally:
            if chosen:
                chosen.busy.release()

    def _await_takeover(self):
        """Waits until every claim that was open at the freeze has been given up or taken over."""
        held = set()
        with contextlib.suppress(*OUTAGE):
            held = set(self._rig.rows(_CLAIMS))
        self.hurry.wait(_HEARTBEAT_TIMEOUT + 1)
        # On SQLite, a frozen writer blocks every takeover until it wakes.
        patience = _PATIENCE if self._rig.postgres else 2
        self._wait(lambda: held.isdisjoint(self._rig.rows(_CLAIMS)), patience)

    def _expect(self, problem, condition, seconds):
        if not self._wait(condition, seconds) and not self.hurry.is_set():
            self.problems[problem] = f"for {seconds} s"
            self._log(problem)

    def _wait(self, condition, seconds):
        """The first true value of `condition()`, or None."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and not self.hurry.is_set():
            with contextlib.suppress(*OUTAGE):
                if value := condition():
                    return value
            self.hurry.wait(0.2)
        return None
