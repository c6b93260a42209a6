"""The runs that share one transaction, and what an activity learns from each such transaction."""

from __future__ import annotations

import collections
import dataclasses
import functools
import math
import time
from typing import Any

from corral.engine.contention import Contention
from corral.engine.sizer import Rule, Sizer
from corral.model import limits, naming, timing
from corral.model.rows import RunRow
from corral.model.transitions import Transition
from corral.store.claims import Claim

_MOST_SUSPECTS = 10_000

Call = tuple[str, int]
"""A run's id, and the number of its steps that came before the call."""


def next_call(run: RunRow) -> Call:
    return run.id, run.iterations


class Member:
    """A run in a shared transaction. Only a line's head has an owner, which keeps others out."""

    def __init__(self, claim: Claim[RunRow]) -> None:
        self.claim = claim
        self.run = dataclasses.replace(claim.row)
        """The row as the calls so far would leave it."""
        self.run.status = Transition.BEGIN.of(claim.row)["status"]
        self.receipt: dict[str, Any] = {}
        self.calls = 0
        self.seconds = 0.0

    def record(self, columns: dict[str, Any]) -> None:
        self.receipt |= columns
        for name, value in columns.items():
            setattr(self.run, name, value)


@dataclasses.dataclass
class Company:
    lines: list[list[Member]]
    """Each line's head, and the jobs behind it in their order."""
    most: int
    """How many calls the transaction may make."""
    calls: int = 0
    seconds: float = 0
    last_call: Call | None = None
    is_calls_fault: bool = False
    """Whether the last call is to blame if the transaction ends now without a commit."""
    has_begun: bool = True
    has_conflicted: bool = False
    has_committed: bool = False
    made_app_wait: bool = False

    @property
    def members(self) -> list[Member]:
        return [each for line in self.lines for each in line]


class Habits:
    """How an activity's jobs have taken to sharing. It begins with a transaction for each.

    An overflow's threads all write it, with no lock, since it only steers the speed.
    """

    def __init__(self, contention: Contention, workflow: str) -> None:
        self._contention = contention
        self.name = f"jobs of {naming.group_of(workflow)}"
        """Under this name, the process remembers their conflicts and has them take turns."""
        self.alone: set[Call] = set()
        """The calls that have spoiled a shared transaction, and get one of their own."""
        self._suspects: collections.deque[Call] = collections.deque(maxlen=_MOST_SUSPECTS)
        self.read_by_arounds: set[str] = set()
        self.shared_calls = 0
        self._are_quick = False
        self._misses = self._pause = 0
        self._committed_at = -math.inf
        self._first_met_at: float | None = None

    @functools.cached_property
    def _sizer(self) -> Sizer:
        return Sizer(self._contention.of(self.name), 1)

    @property
    def size(self) -> int:
        """The most calls in the next transaction."""
        return 1 if self._pause > 0 else self._sizer.next_size(Rule.FULL, limits.SHARED_JOBS, None)

    @property
    def demand(self) -> int:
        """How many runs are worth claiming at once for shared transactions."""
        is_recent = time.monotonic() - self._committed_at < 2 * timing.SHARED_TRANSACTION
        return self.size if is_recent else 1

    @property
    def stall(self) -> float:
        """For how long no call may begin before further threads are of use.

        Between quick calls in shared transactions, a gap is most likely a claim or a commit. The
        first calls that may share are taken to be quick.
        """
        is_new = time.monotonic() - (self._first_met_at or -math.inf) < timing.OVERFLOW_STALL
        return timing.OVERFLOW_STALL if is_new or (self._are_quick and self.demand > 1) else 0

    def met_one_that_may_share(self) -> None:
        self._first_met_at = self._first_met_at or time.monotonic()

    def called_alone(self, seconds: float) -> None:
        self._pause -= 1
        self._grow(1, seconds)

    def crashed(self) -> None:
        """A worker has died on a line's head, and a job behind it may have been the cause."""
        self._pause = limits.SHARED_JOBS

    def learn(self, company: Company) -> None:
        sizer, calls = self._sizer, company.calls
        if not company.has_begun:
            return
        if company.made_app_wait:
            sizer.app_waited(calls // 2)
        if company.has_committed:
            self._committed_at = time.monotonic()
            self._are_quick = company.seconds < calls * timing.OVERFLOW_TICK
            self._grow(calls, company.seconds)
            if not company.made_app_wait:
                sizer.app_did_not_wait(calls)
        elif company.last_call and company.is_calls_fault:
            self.alone.add(company.last_call)
            sizer.ended_early(max(1, calls - 1))
        else:
            self._suspect(company.last_call or next_call(company.lines[0][0].claim.run))
            if company.has_conflicted:
                # They go on sharing, since only shared transactions take turns at the gate.
                sizer.ended_early(max(2, company.most // 2))
                return
            sizer.failed(company.most)
        # Where sharing keeps gaining nothing, it is tried more and more seldom.
        self._misses = 0 if company.has_committed and calls > 1 else self._misses + 1
        self._pause = max(self._pause, 2 ** min(self._misses, 10) // 4)

    def _suspect(self, call: Call) -> None:
        """A call that meets trouble twice goes alone, where the number of its tries is bounded."""
        if call in self._suspects.copy():
            self.alone.add(call)
        self._suspects.append(call)

    def _grow(self, calls: int, seconds: float) -> None:
        """Slow calls gain little from one commit, and would lose their parallel threads."""
        if seconds > timing.SHARED_TRANSACTION:
            self._sizer.ended_early(max(1, int(calls * timing.SHARED_TRANSACTION / seconds)))
        elif seconds < timing.SHARED_TRANSACTION / 2:
            self._sizer.committed(calls, limits.SHARED_JOBS)
