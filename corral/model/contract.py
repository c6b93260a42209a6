"""What passes between workflows and activities. Histories hold it, so fields are only added."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from corral.model.commands import Command, Reply

DOORBELL = "doorbell"
"""The signal that tells a workflow to look at SQL again."""

WORKFLOW_TYPES = {
    "action": "Action",
    "bulk": "BulkRun",
    "chain": "Chain",
    "flow": "Flow",
    "job": "QueueLine",
    "overflow": "Overflow",
}

LANE_PATIENCE = 30
"""A lane ends rather than wait for more seconds than this. Its parent starts it again."""

Order = Literal["pause", "resume", "cancel"]
Then = Literal["again", "wait", "over"]


def workflow_id(name: str, identity: str) -> str:
    return f"{name}@{identity}"


def task_queue(identity: str, *, overflow: bool = False) -> str:
    """The overflow has a task queue of its own, so that it never waits behind the burst."""
    return f"corral-{identity}-overflow" if overflow else f"corral-{identity}"


@dataclass
class WorkflowInput:
    name: str
    lane: int = 0
    done: int = 0
    """The steps or jobs of the executions before this one, which continued as new."""


@dataclass
class ActivityInput:
    workflow: str
    now: float
    """The workflow's time, by which things fall due."""
    lane: int = 0
    lanes_running: int = 0
    command: Command | None = None
    """What a flow's code asks for."""
    order: Order | None = None
    """What a person has asked for in Temporal's UI."""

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


@dataclass
class ActivityResult:
    """How things stand, and when the workflow should look again."""

    then: Then = "again"
    until: float | None = None
    """When a wait ends. Without it, the wait lasts until the doorbell rings."""
    progress: Progress = field(default_factory=Progress)
    lanes: list[int] = field(default_factory=list)
    """The lanes that have work."""
    in_order: bool = False
    reply: Reply | None = None
