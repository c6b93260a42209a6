"""What Corral reports about a run."""

from __future__ import annotations

from datetime import datetime
from enum import StrEnum
from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict

from corral.model.kinds import KINDS, Kind, Traits
from corral.model.turns import Priority
from corral.model.waits import Wait


class Status(StrEnum):
    """transitions.py has the table of the changes between them."""

    PENDING = "pending"
    CALCULATING = "calculating"
    PAUSED = "paused"
    COMPLETE = "complete"
    FAILED = "failed"
    CANCELLED = "cancelled"
    CAPPED = "capped"
    EXPIRED = "expired"

    @property
    def final(self) -> bool:
        return self not in (Status.PENDING, Status.CALCULATING, Status.PAUSED)


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Workload(Record):
    """What a run has cost. Calls that died with their worker are not counted."""

    calls: int
    transactions: int
    seconds: float


class TableChanges(Record):
    """What a dry run would have done to one table."""

    inserted: int = 0
    changed: int = 0
    deleted: int = 0
    sample: list[dict[str, Any]] = []
    unlisted: int = 0
    """How many of those writes the run's diff lacks."""


class RowChange(NamedTuple):
    """What a run has done to one row. Of a changed row, the sides have the columns that differ."""

    table: str
    key: Any
    """The value of the primary key, or a tuple if that has several columns."""
    verb: str
    """One of "inserted", "changed" and "deleted"."""
    before: dict[str, Any]
    after: dict[str, Any]


class RunProgress(Record):
    """What a run's handler last gave to `ctx.progress`."""

    done: int | float
    total: int | float | None = None
    note: str | None = None


class RunInfo(Record):
    id: str
    task: str
    kind: Kind
    status: Status
    waiting_for: str | None
    args: dict[str, Any]
    """In their stored form, which is JSON."""
    queue: str | None
    key: str | None
    place: int | None
    """A job's place in its line, from 1. `list_runs` leaves it out."""
    created_at: datetime
    scheduled_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    total: int | None
    done: int
    failed: int
    skipped: int
    iterations: int
    error: str | None
    workload: Workload
    changes: dict[str, TableChanges] | None
    """By table, for a dry run."""
    caveat: str | None = None
    """Why the real run may differ from a dry run's report. None where that is exact."""
    way: str | None = None
    """How a bulk handler's items share transactions, and what rules out a quicker way."""
    tenant: str | None = None
    """As text, in an app that has tenants."""
    priority: Priority = "normal"
    wait: Wait | None = None
    """What `waiting_for` says, for programs to read."""
    progress: RunProgress | None = None
    """None until a call reports some, and again once an action's or job's next attempt begins."""

    @property
    def traits(self) -> Traits:
        return KINDS[self.kind]


class Failure(Record):
    """An item, step or message that failed."""

    item: Any
    """A row's primary key, a value of the list, or the arguments of a step."""
    error: str
    traceback: str
    iteration: int
    line: int | None = None
    """Where the item begins in the list's file."""


class ScheduledItem(Record):
    """An item of a bulk run that has yet to be handled."""

    iteration: int
    item: Any
    due: datetime | None
