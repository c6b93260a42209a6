"""Rows of Corral's tables, with their types. Each has its table's columns, by name."""

from __future__ import annotations

import json
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from corral.model.approvals import Request
from corral.model.kinds import KINDS, Kind, Traits
from corral.model.turns import Turn
from corral.model.waits import Wait

Stage = Literal["later", "ready", "head", "merged"]


@dataclass(slots=True)
class Claimable:
    """A row that a worker claims, and then updates in each of a handler's transactions."""

    owner: str | None
    """The activity that has claimed it: the worker's id, a slash, and the activity's."""
    epoch: int
    """A fencing token. Each commit, cancel and takeover raises it, which stops a former owner."""
    crashes: int
    """How many owners have died since the last commit."""
    attempt: int
    """How many attempts at the current step or item have failed."""
    calls: int
    transactions: int
    seconds: float


@dataclass(slots=True)
class RunRow(Claimable):
    seq: int
    id: str
    task: str
    kind: Kind
    status: str
    workflow: str
    """The name of the workflow that works on it. The jobs of one line share theirs."""
    stage: Stage | None
    """`later` is not yet due, `ready` is due, `head` has begun, and `merged` waits for the call of
    the job in `served_by`. None: it needs no workflow, since it has ended or awaits approval."""
    joins_at: datetime | None
    """When a run in the stage "later" joins those that are due."""
    queue: str | None
    key: str | None
    key_digest: str | None
    dedupe: str | None
    parent: str | None
    """The run whose handler, or whose end, started it."""
    depth: int
    created_at: datetime
    scheduled_at: datetime
    step_at: datetime | None
    """When the step was first due, while `scheduled_at` is the time of a further attempt."""
    started_at: datetime | None
    finished_at: datetime | None
    finisher: str | None
    """The id of the run that its `on_finish` has started."""
    wait: str | None
    """A `Wait` that can't be worked out from the other columns."""
    awaits: str | None
    """The name and JSON Schema of the message that a flow awaits."""
    endless: bool | None
    """Whether a flow's wait for a message or a run has no timeout. None if it has no such wait."""
    iterations: int
    total: int | None
    handed: int
    """How many items of a bulk run's list have been handed to lanes."""
    next_at: datetime | None
    """When the next item of a bulk run with an interval is due."""
    options: str
    args: str
    step: str | None
    """A chain's next step."""
    result: str | None
    error: str | None
    traceback: str | None
    context: str | None
    """The values of the app's carried variables at the start."""
    trace: str | None
    """The trace context of the code that started it."""
    ending: str | None
    """How a flow that has failed or was cancelled ends, once its compensations have run."""
    schedule: str | None
    """The name of the schedule that started it."""
    tenant: str | None
    """Empty if it has none. None if it was started by an app that had no tenants."""
    priority: int
    """One of the levels in turns.py."""
    expires_at: datetime | None
    """When it ends as expired. It is cleared just before the first call."""
    debounce_until: datetime | None
    """The end of a debounced job's longest wait. It is cleared when the job is merged."""
    served_by: str | None
    """The debounced job whose call serves this one too. That job has its own id here."""

    @property
    def traits(self) -> Traits:
        return KINDS[self.kind]

    @property
    def turn(self) -> Turn:
        return Turn.of(self.workflow, self.priority)

    def option(self, name: str) -> Any:
        """One of the options that were stored at the start, or None."""
        return json.loads(self.options).get(name)

    @property
    def current(self) -> Step:
        """What the run calls next. Only a chain goes on to other tasks and arguments."""
        return Step(**json.loads(self.step)) if self.step else Step(self.task, self.args, {})

    @property
    def tick(self) -> datetime | None:
        """The time for which a schedule has started it. A chain's steps have their own times."""
        stored = self.schedule and not self.traits.has_steps and self.option("tick")
        return datetime.fromisoformat(stored) if stored else None

    @property
    def stored_wait(self) -> Wait | None:
        return Wait.model_validate_json(self.wait) if self.wait else None

    @property
    def request(self) -> Request | None:
        """Who has asked for the run and what was decided, if it needed an approval."""
        stored = self.option("request")
        return Request.model_validate(stored) if stored else None

    @property
    def awaits_approval(self) -> bool:
        return self.stage is None and self.wait is not None and self.finished_at is None

    @property
    def lacks_approval(self) -> bool:
        """Whether it is a request that waits, or that was declined or withdrawn."""
        return (request := self.request) is not None and request.verdict != "approved"

    @property
    def is_in_a_commit(self) -> bool:
        """Whether a handler's commit may write this row, so that another write would repeat it."""
        return self.owner is not None or self.stage == "merged"

    @property
    def has_a_time_to_move(self) -> bool:
        """Whether it can be rescheduled."""
        return self.status == "pending" and not (
            self.ending or self.handed or self.stage in ("merged", None)
        )

    def has_expired(self, now: datetime) -> bool:
        return self.expires_at is not None and self.expires_at <= now

    def is_early(self, now: datetime) -> bool:
        """Whether it is not yet due. A run started for now never is, even if clocks disagree."""
        return self.status == "pending" and self.stage != "ready" and self.scheduled_at > now


@dataclass(frozen=True)
class Step:
    task: str
    args: str
    options: dict[str, Any]


@dataclass(slots=True)
class LaneRow(Claimable):
    """One of a bulk run's parallel workers. Its range of items goes from `next` up to `end`."""

    run_id: str
    lane: int
    next: int
    end: int
    gaps: str | None
    """As JSON, the positions that are no part of the range, where a list is called again."""
    done: int
    failed: int
    skipped: int
    ended_at: datetime | None
    """When its last item ended, in a run with an interval."""
    sharing: str | None
    """In an undo, the rows that items in several of its transactions have written."""
    way: str | None
    """A `Sharing`, once a handler has been called."""
    changes: str | None
    """Its part of a dry run's report."""
    exactness: str | None
    """An `Exactness`, once a transaction of a dry run has ended."""

    @property
    def left_out(self) -> frozenset[int]:
        return frozenset(json.loads(self.gaps or "[]"))


@dataclass(frozen=True)
class Compensation:
    run_id: str
    iteration: int
    """Its place among the flow's actions, from which its idempotency key is made."""
    action: str
    args: str
    done_at: datetime | None = None
    error: str | None = None
    """Why it has failed, until it is done."""
