"""What passes between workflows and activities. Histories hold it, so fields are only added."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from corral.model.commands import Ask, Reply

WORK_LINE = "work_line"
PLAN_BULK = "plan_bulk"
WORK_LANE = "work_lane"
STEP_FLOW = "step_flow"
STEER = "steer"

DOORBELL = "doorbell"
WORKFLOWS = {
    "action": "Action",
    "bulk": "BulkRun",
    "chain": "Chain",
    "flow": "Flow",
    "job": "QueueLine",
}

LANE_PATIENCE = 30
"""A lane ends rather than wait for more seconds than this. Its parent starts it again."""

Command = Literal["pause", "resume", "cancel"]


def workflow_id(line: str, identity: str) -> str:
    return f"{line}@{identity}"


def task_queue(identity: str) -> str:
    return f"corral-{identity}"


@dataclass
class Line:
    """A workflow's input."""

    name: str
    lane: int = 0
    done: int = 0
    """The steps or jobs of the runs before this one, which continued as new."""


@dataclass
class Turn:
    """An activity's input."""

    line: str
    now: float
    """The workflow's time, by which things fall due."""
    lane: int = 0
    lanes_running: int = 0
    brief: bool = False
    """It is a local activity, which can't heartbeat, so it takes only jobs known to be quick."""
    ask: Ask | None = None
    command: Command | None = None

    @property
    def run_id(self) -> str:
        """Of a line that is no queue's."""
        return self.line.rpartition("/")[2]


@dataclass
class Progress:
    status: str = "pending"
    done: int = 0
    failed: int = 0
    skipped: int = 0
    total: int | None = None
    waiting_for: str | None = None


@dataclass
class Outlook:
    """An activity's result: how things stand, and when to look again."""

    then: Literal["again", "wait", "over"] = "again"
    until: float | None = None
    """Without it, a wait lasts until the doorbell rings."""
    progress: Progress = field(default_factory=Progress)
    lanes: list[int] = field(default_factory=list)
    """Those that have work."""
    in_order: bool = False
    reply: Reply | None = None
