"""What does the work of a bulk run: a handler, a statement or an undo."""

from __future__ import annotations

import functools
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from sqlalchemy import Connection

from corral.engine.activity import Activity
from corral.engine.sizer import Rule, Sizer
from corral.engine.transaction import Transaction
from corral.model import timing
from corral.model.faults import Fault
from corral.model.options import Settings
from corral.model.pages import Page
from corral.model.rows import LaneRow, RunRow


@dataclass
class Batch:
    """The items for one transaction, in the list's order."""

    page: Page
    """It holds all of them, unless they are the list for one call."""
    positions: list[int]
    """Their places in the list. Items that are known to fail are left out."""
    due: datetime
    stops_at_failure: bool
    """Whether no item may be applied after one that fails."""
    failing: list[int] = field(default_factory=list)
    """The places of the items that were left out, whose failures this transaction records."""
    pages: Sequence[Page] = ()
    """The pages of the lane's whole range."""

    def items(self) -> list[Any]:
        first, last = (self.positions[end] - self.page.first for end in (0, -1))
        if last - first + 1 == len(self.positions):
            return self.page.items[first : last + 1]
        return [self.page.items[position - self.page.first] for position in self.positions]


@dataclass
class Applied:
    end: int | None = None
    """The position of the first item that was not begun, if the transaction ends early."""
    skipped: int = 0
    failed: dict[int, Fault] = field(default_factory=dict)
    """Items that have failed and changed nothing, so that the others can commit."""
    results: dict[int, str] = field(default_factory=dict)
    """The JSON of what each call returned, in a run that keeps results."""
    columns: dict[str, Any] = field(default_factory=dict)
    """What else to store in the lane's row."""


@functools.lru_cache(maxsize=32)
def _learned(*key: object) -> dict[str, Any]:
    return {}


class Executor(ABC):
    """Each activity has its own. It may raise `Redo` to have its transaction made again.

    To blame an item for an error, it names its position in `transaction.begin_call`. Any other
    error in a batch has the items tried in smaller ones, and in the end alone.
    """

    def __init__(self, activity: Activity, run: RunRow) -> None:
        self.activity, self.run = activity, run
        self.definition = activity.registry[run.task]
        self.settings = self.definition.settings(run)
        self.alone: set[int] = set()
        """The positions of items that must have a transaction to themselves."""
        self.sizer = Sizer(activity.worker.contention.of(run.id), self.most_shared(self.settings))

    @functools.cached_property
    def learned(self) -> dict[str, Any]:
        """What this worker's executors of the run have lately found out about its tables."""
        run, period = self.run, int(time.monotonic() // timing.ACTIVITY)
        return _learned(self.activity.worker.id, run.id, run.epoch, run.args, run.options, period)

    @abstractmethod
    def pages(self, transaction: Transaction) -> Iterator[Page]:
        """Takes the list, in a transaction that is then rolled back."""

    def prepare(self, page: Page, lane: LaneRow) -> None:  # noqa: B027 (it is optional)
        """Comes before a lane's first batch. An error here fails the whole run."""

    def note_failures(  # noqa: B027 (it is optional)
        self, connection: Connection, page: Page, positions: list[int]
    ) -> None:
        """Is called in the transaction that records these items as failed."""

    def reads_first(self, page: Page) -> bool:
        """Whether its work on an item of `page` begins with SQL."""
        return True

    def most_shared(self, settings: Settings) -> int:
        return int(settings.commit_every)

    @abstractmethod
    def size_rule(self, lane: LaneRow) -> Rule:
        """How the lane's next transaction is to be sized."""

    @abstractmethod
    def apply(self, transaction: Transaction, batch: Batch) -> Applied:
        """Does the batch's work and flushes it. The caller commits."""
