"""One trial: work and faults together, then quiet until all has ended, then the verdict."""

import contextlib
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from tests.chaos.checker import check
from tests.chaos.faults import Faults
from tests.chaos.rig import OUTAGE, Rig
from tests.chaos.steering import Steering
from tests.chaos.workload import Workload

_TICK = 0.15
_LEAD = 0.05  # the share of the volume that is started ahead of the faults
_LONGEST_GAP = 6
_STALL_SECONDS = 75
_PROGRESS = """
    SELECT (SELECT coalesce(sum(done), 0) FROM {corral}lanes) + coalesce(sum(iterations), 0),
           count(stage) FROM {corral}runs"""


@dataclass(frozen=True)
class Plan:
    database: str
    seed: int
    faults: int
    effects: int
    seconds: float
    """The trial gives up after this long."""


@dataclass
class Outcome:
    faults: Counter
    effects: Counter
    """By task."""
    runs: int
    rolled_back: int
    failed_by_design: int
    seconds: float
    problems: dict


def run(plan, folder, log=print):
    accounts = max(8_000, min(plan.effects // 10, 100_000))
    workers = 2 if plan.database == "sqlite" else 3
    with Rig(plan.database, folder, accounts=accounts, workers=workers) as rig:
        return _Trial(plan, rig, log).run()


class _Trial:
    def __init__(self, plan, rig, log):
        self._plan, self._rig, self._print = plan, rig, log
        self._began = time.monotonic()
        # Apart, so that the timing of the workload does not change the sequence of faults.
        self._dice = random.Random(f"faults {plan.seed}")
        self._workload = Workload(rig, random.Random(f"workload {plan.seed}"))
        self._steering = Steering(rig)
        self._faults = Faults(rig, self._steering, self._log)
        self._done = 0

    def run(self):
        with ThreadPoolExecutor(64) as threads:
            try:
                self._storm(threads)
            finally:
                self._faults.hurry.set()
        self._log("the faults are over")
        self._settle()
        return self._outcome()

    def _storm(self, threads):
        """Faults keep step with the effects, so that they spread over the whole volume."""
        plan, deck = self._plan, self._faults.deck(self._dice)
        under_way, last, gap = [], time.monotonic(), 2
        while self._elapsed() < plan.seconds:
            for fault in [each for each in under_way if each.done()]:
                under_way.remove(fault)
                fault.result()
            share = self._faults.counts.total() / plan.faults
            owed = self._work(min(1, share + _LEAD) * plan.effects)
            if share >= 1 and owed >= plan.effects and not under_way:
                return
            lagging = self._done < (share - 2 * _LEAD) * plan.effects
            due = last + (_LONGEST_GAP if lagging else gap)
            if share < 1 and self._done and time.monotonic() > due:
                under_way.append(threads.submit(next(deck), random.Random(self._dice.random())))
                last = time.monotonic()
                gap = self._dice.uniform(0, 2 if self._rig.postgres else 4)

    def _work(self, volume):
        """Gives the effects that are owed, or 0 in an outage."""
        time.sleep(_TICK)
        self._rig.tend()
        with contextlib.suppress(*OUTAGE):
            self._done, _ = self._rig.rows(_PROGRESS)[0]
            self._workload.add_variety()
            self._workload.send_message()
            if (owed := self._workload.owed()) < volume:
                self._workload.add_volume(self._plan.effects - owed)
            return owed
        return 0

    def _settle(self):
        """Until no run is live, or nothing has moved for long. The checker judges what is left."""
        seen, moved = None, time.monotonic()
        while self._elapsed() < self._plan.seconds and time.monotonic() - moved < _STALL_SECONDS:
            time.sleep(_TICK)
            self._rig.tend()
            with contextlib.suppress(*OUTAGE):
                self._steering.release_all()
                self._workload.send_message()
                self._done, live = now = self._rig.rows(_PROGRESS)[0]
                if now != seen:
                    seen, moved = now, time.monotonic()
                elif not live:
                    return

    def _outcome(self):
        rig, plan, counts = self._rig, self._plan, self._faults.counts
        overdue = self._elapsed() >= plan.seconds
        for worker in rig.workers:  # so that all checks see the same state
            worker.kill()
        with rig.engine.connect() as connection:
            problems = check(connection)
        if overdue:
            problems["out of time"] = f"after {plan.seconds:g} s and {counts.total()} faults"
        if unexpected := self._steering.unexpected:
            problems["failed unexpectedly"] = str(unexpected)
        if deaths := [line for line in rig.log_lines() if "and is replaced" in line]:
            problems["a worker died by itself"] = "; ".join(deaths)
        by_task = "SELECT task, count(*) FROM effect JOIN {corral}runs ON id = run_id GROUP BY task"
        return Outcome(
            faults=counts,
            effects=Counter(dict(rig.rows(by_task))),
            runs=rig.rows("SELECT count(*) FROM intent")[0][0],
            rolled_back=rig.rows("SELECT count(*) FROM undone")[0][0],
            failed_by_design=len(self._steering.failed_by_design),
            seconds=self._elapsed(),
            problems=problems,
        )

    def _elapsed(self):
        return time.monotonic() - self._began

    def _log(self, message):
        self._print(f"{self._elapsed():5.0f} s {self._done:>10,} effects  {message}")
