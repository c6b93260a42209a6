"""What passes between workflows and activities. Histories hold it, so fields are only added.

Its annotations are not postponed, since Temporal would compile them anew for every payload.
"""

import re
from dataclasses import dataclass, field
from typing import Literal

from corral.model.commands import Command, Reply
from corral.model.kinds import KINDS

DOORBELL = "doorbell"
"""The signal that tells a workflow to look at SQL again."""

WORKFLOW_TYPES = {kind: its.workflow_type for kind, its in KINDS.items()} | {"overflow": "Overflow"}


RETRY_JOB = "retry_failed_job"
DROP_JOB = "drop_failed_job"
"""The names of the Temporal updates that act on a failed job which blocks its line."""

DASHBOARD_VARIABLE = "CORRAL_DASHBOARD_URL"
"""The environment variable with the dashboard's address, to which workflows' pages link."""

MOST_COUNTED = 10_000
"""The jobs that wait in a line are counted up to this."""

Then = Literal["again", "wait", "over"]

ANY_GROUP = ""
"""Stands for the common task queue, which the workers of every group poll."""


def workflow_id(name: str, identity: str) -> str:
    return f"{name}@{identity}"


def task_queue(identity: str, *, overflow: bool = False) -> str:
    """The overflow has a task queue of its own, so that it never waits behind the burst."""
    return f"corral-{identity}-overflow" if overflow else f"corral-{identity}"


def group_queue(common: str, group: str) -> str:
    """The task queue beside a common one that only a group's workers poll. It has no workflows."""
    return f"{common}-group-{group}"


def overflow_name(share: str, group: str | None) -> str:
    """Like the share's name, it begins with the queue or task and ends with the priority."""
    first, slash, priority = share.partition("/")
    return f"{first}/group={group}{slash}{priority}" if group else share


def group_of_overflow(name: str) -> str | None:
    found = re.search("/group=([^/]+)", name)
    return found[1] if found else None


@dataclass
class WorkflowInput:
    name: str


@dataclass
class LaneInput(WorkflowInput):
    lane: int
    group: str = ANY_GROUP
    """The group of workers that gets its first activity."""


@dataclass
class Request:
    """What a person has asked of a workflow, as in Temporal's UI."""

    kind: Literal["cancel", "terminate", "send", "confirm cancel"]
    """`send` is any signal or update. `confirm cancel` is the workflow's own, to end Canceled."""
    id: str
    """An idempotency key, so that a retried activity does not carry the request out twice."""
    name: str = ""
    data: str | None = None
    """The JSON that came with the signal or update, if any did."""
    via_lane: bool = False


@dataclass
class LineNotes:
    """What a line's workflow remembers from one activity to the next."""

    done: int = 0
    failed_among: tuple[int, int] | None = None
    """The least and the greatest `seq` of the jobs that it has seen fail."""
    front: str | None = None
    """The job that it last waited for."""


@dataclass
class ActivityInput:
    workflow: str
    now: float
    """The workflow's clock, which decides what is due. Tests can skip it ahead."""
    lane: int = 0
    lanes_running: int = 0
    command: Command | None = None
    """What a flow's code asks for."""
    request: Request | None = None
    line: LineNotes = field(default_factory=LineNotes)

    @property
    def run_id(self) -> str:
        """The id of the workflow's one run. A queue's line has none."""
        return self.workflow.rpartition("/")[2]


@dataclass
class Progress:
    status: str = "pending"
    done: int = 0
    failed: int = 0
    skipped: int = 0
    total: int | None = None
    waiting_for: str | None = None
    due: str | None = None
    """When the wait ends, in ISO 8601."""
    jobs_waiting: int | None = None
    failed_job: str | None = None
    """The id of the failed job that holds the line."""
    awaited_type: str | None = None
    """What the message that a flow waits for must be, in words that are Markdown."""
    may_retry: bool = False
    """Whether the run has ended in such a way that a retry would be accepted."""


@dataclass
class ActivityResult:
    """The run's progress, and when the workflow should run its next activity."""

    then: Then = "again"
    until: float | None = None
    """When a wait ends. Without it, the wait lasts until the doorbell rings."""
    progress: Progress = field(default_factory=Progress)
    lanes: list[int] = field(default_factory=list)
    """The lanes that have work."""
    in_order: bool = False
    reply: Reply | None = None
    line: LineNotes | None = None
    answer: str | None = None
    """The reply to a `Request`, in words for the person who sent it."""
    is_refused: bool = False
    group: str | None = None
    """The group of workers that gets the next activities, or `ANY_GROUP`. None changes nothing."""
