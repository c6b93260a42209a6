"""One trial: work under waves of faults, then quiet until all has ended, then the verdict.

The faults of a wave overlap. A lull follows each wave, so that no later fault can mend by chance
what an earlier one left stuck. In a lull, only gentle faults go on, and probe jobs must be prompt.
"""

import contextlib
import math
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from corral import RunNotFound
from tests.chaos import checker
from tests.chaos.faults import FAULTS, Faults, deck
from tests.chaos.ledger import BUSY_ACCOUNTS, SHARING_CALLS, Kind, Storm
from tests.chaos.rig import OUTAGE, Rig
from tests.chaos.steering import Steering
from tests.chaos.workload import KINDS, Workload

RECOVERY_SECONDS = 20
"""After a wave, a healthy job may wait this long: for a missed heartbeat, then for a lease."""
_CALM_SECONDS = 8
_WAVE = 50
_TICK = 0.2
_CHORE_SECONDS = 2
_LEAD = 0.1  # the share of the effects that is started ahead of the faults
_LONGEST_GAP = 4
# After a crash or a failure, calls go alone for a while, which may be all of a short trial.
_FURTHER_BURSTS = 3
_STALL_SECONDS = 75


@dataclass(frozen=True)
class Plan:
    database: str
    seed: int
    faults: int
    effects: int
    """Of each kind of run."""
    seconds: float
    """The trial gives up after this long."""
    gap: float = 1
    """The mean time between two faults of a wave."""
    calm_seconds: float = checker.CALM_SECONDS
    """How long a probe may wait while nothing is broken."""
    lulls: bool = True
    only: tuple[str, ...] = tuple(FAULTS)
    kinds: tuple[str, ...] = KINDS


@dataclass
class Outcome:
    plan: Plan
    faults: Counter
    effects: Counter
    """By kind of run."""
    in_waves: int
    """The effects that committed while a wave's faults were under way."""
    overflowed: int
    shared: Counter
    """By kind of run, the effects that had a transaction together with others."""
    runs: int
    outranking: int
    """The jobs that had a higher priority than the one before them in their line."""
    deduped: int
    """The starts that had a dedupe key."""
    rolled_back: int
    failed_by_design: int
    longest_wait: float
    longest_wait_in_calm: float
    seconds: float
    problems: dict


def run(plan, folder, log=print, is_interrupted=bool):
    workers = 2 if plan.database == "sqlite" else 3
    with Rig(plan.database, folder, accounts=2 * BUSY_ACCOUNTS, workers=workers) as rig:
        return _Trial(plan, rig, log, is_interrupted).run()


class _Trial:
    def __init__(self, plan, rig, log, is_interrupted):
        self._plan, self._rig, self._print = plan, rig, log
        self._is_interrupted = is_interrupted
        self._began = self._chores_done = time.monotonic()
        # Apart, so that the timing of the workload does not change the sequence of faults.
        self._dice = random.Random(f"faults {plan.seed}")
        dice = random.Random(f"workload {plan.seed}")
        self._workload = Workload(rig, dice, plan.kinds, plan.effects)
        self._steering = Steering(rig)
        self._faults = Faults(rig, self._steering, self._log)
        chosen = [FAULTS[name] for name in plan.only if rig.postgres or FAULTS[name].on_sqlite]
        self._any = deck(chosen, random.Random(f"waves {plan.seed}"))
        gentle = [each for each in chosen if each.is_gentle]
        self._gentle = deck(gentle, random.Random(f"lulls {plan.seed}"))
        self._under_way = {}
        self._storms = []
        self._in_waves = 0

    def run(self):
        plan = self._plan
        self._wait_until(self._workers_are_ready, work=False)
        with ThreadPoolExecutor(2 * _WAVE) as self._threads:
            try:
                while self._share() < 1 and not self._is_overdue():
                    self._wave()
                    if plan.lulls:
                        self._lull()
                self._wait_until(lambda: not self._under_way)
            finally:
                self._faults.hurry.set()
        self._log("the faults are over")
        self._settle()
        return self._outcome()

    def _wave(self):
        plan, counts = self._plan, self._faults.counts
        goal = min(plan.faults, counts.total() + _WAVE)
        goal = plan.faults if plan.faults - goal < _WAVE / 2 else goal
        self._storms.append(storm := Storm(began=time.time(), ended=math.inf))
        before = self._workload.done.total()
        while counts.total() + len(self._under_way) < goal and not self._is_overdue():
            self._deal(self._any, plan.gap)
        self._wait_until(lambda: all(each.is_gentle for each in self._under_way.values()))
        self._faults.lift_limit()
        self._wait_until(self._workers_are_ready)
        self._in_waves += self._workload.done.total() - before
        storm.ended = time.time() + RECOVERY_SECONDS
        if len(self._storms) > 1:  # Without lulls, this one began during the last one's recovery.
            self._storms[-2].ended = min(self._storms[-2].ended, storm.began)
        self._log("all is mended")

    def _lull(self):
        while time.time() < self._storms[-1].ended + _CALM_SECONDS and not self._is_overdue():
            self._deal(self._gentle, 2 * self._plan.gap)

    def _deal(self, faults, gap):
        """Faults keep step with the effects, so that they spread over the whole volume."""
        if fault := next(faults, None):
            dice = random.Random(self._dice.random())
            self._under_way[self._threads.submit(self._faults.inject, fault, dice)] = fault
        dealt, gap = time.monotonic(), self._dice.uniform(0, 2 * gap)

        def is_time():
            done = min(self._workload.done[kind] for kind in self._plan.kinds)
            lags = self._plan.lulls and done < (self._share() - 2 * _LEAD) * self._plan.effects
            return time.monotonic() > dealt + (_LONGEST_GAP if lags else gap)

        self._wait_until(is_time)

    def _wait_until(self, condition, *, work=True):
        while not condition() and not self._is_overdue():
            time.sleep(_TICK)
            if self._is_interrupted():
                raise SystemExit(1)
            self._rig.tend()
            for fault in [each for each in self._under_way if each.done()]:
                del self._under_way[fault]
                fault.result()
            if work:
                with contextlib.suppress(*OUTAGE, RunNotFound):  # A failover may lose a run.
                    self._work()

    def _work(self):
        if time.monotonic() - self._chores_done > _CHORE_SECONDS:
            self._chores_done = time.monotonic()
            if not self._faults.hurry.is_set():
                self._workload.probe()
            self._workload.count()
            if not self._storms or self._storms[-1].ended < math.inf:
                self._steering.release_all()
        self._workload.send_message()
        if not self._steering.unexpected:  # Otherwise more work might only fail in the same way.
            self._workload.add(min(1, self._share() + _LEAD) * self._plan.effects)

    def _settle(self):
        """Until no run is live, or nothing has moved for long. The checker judges what is left."""
        seen, moved, further = None, time.monotonic(), iter(range(_FURTHER_BURSTS))

        def is_over():
            nonlocal seen, moved
            live = "SELECT count(*) FROM {corral}runs WHERE stage IS NOT NULL"
            now = self._workload.done.total(), self._rig.rows(live)[0][0]
            if now != seen:
                seen, moved = now, time.monotonic()
            if not now[1]:
                self._steering.release_all()
                self._workload.count()
                has_more = self._lacking() and not self._steering.unexpected
                if not has_more and not self._rig.rows(live)[0][0]:
                    if not (alone := self._never_shared()) or next(further, None) is None:
                        return True
                    self._workload.add(math.inf, alone)
            return time.monotonic() - moved > _STALL_SECONDS

        self._wait_until(is_over)

    def _outcome(self):
        rig, plan, counts = self._rig, self._plan, self._faults.counts
        overdue = self._is_overdue()
        for worker in rig.workers:  # so that all checks see the same state
            worker.kill()
        with rig.sessions.begin() as session:
            session.add_all(self._storms)
        self._workload.count()
        with rig.engine.connect() as connection:
            problems = checker.check(connection, plan.calm_seconds) | self._faults.problems
        if overdue:
            problems["out of time"] = f"after {plan.seconds:g} s and {counts.total()} faults"
        if lacking := self._lacking():
            problems["too few effects"] = "; ".join(lacking)
        shared = self._shared()
        if alone := self._never_shared():
            problems["never shared a transaction"] = "; ".join(alone)
        if unexpected := self._steering.unexpected:
            problems["failed unexpectedly"] = str(unexpected)
        if deaths := [line for line in rig.log_lines() if "and is replaced" in line]:
            problems["a worker died by itself"] = "; ".join(deaths)
        ((longest, in_calm),) = rig.rows(
            f"SELECT max(waited), max(waited_in_calm) FROM {checker.PROBES}"
        )
        return Outcome(
            plan=plan,
            faults=counts,
            effects=self._workload.done,
            in_waves=self._in_waves,
            overflowed=rig.rows("SELECT count(*) FROM effect WHERE overflowed")[0][0],
            shared=shared,
            runs=rig.rows("SELECT count(*) FROM intent")[0][0],
            outranking=rig.rows(checker.OUTRANKING)[0][0],
            deduped=rig.rows("SELECT count(*) FROM answer")[0][0],
            rolled_back=rig.rows("SELECT count(*) FROM rolled_back")[0][0],
            failed_by_design=len(self._steering.failed_by_design),
            longest_wait=longest or 0,
            longest_wait_in_calm=in_calm or 0,
            seconds=self._elapsed(),
            problems=problems,
        )

    def _shared(self):
        found = self._rig.rows(f"SELECT * FROM {checker.SHARED}")
        return Counter({kind: int(n) for kind, n in found})

    def _never_shared(self):
        shared, kinds = self._shared(), self._plan.kinds
        return [
            kind for kind in kinds if kind in (Kind.LISTED, *SHARING_CALLS) and not shared[kind]
        ]

    def _lacking(self):
        return [kind for kind in self._plan.kinds if self._workload.done[kind] < self._plan.effects]

    def _workers_are_ready(self):
        return all(worker.ready for worker in self._rig.workers)

    def _share(self):
        return self._faults.counts.total() / self._plan.faults

    def _is_overdue(self):
        return self._elapsed() >= self._plan.seconds

    def _elapsed(self):
        return time.monotonic() - self._began

    def _log(self, message):
        self._print(
            f"{self._elapsed():5.0f} s {self._workload.done.total():>8,} effects  {message}"
        )
