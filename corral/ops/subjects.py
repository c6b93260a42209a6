"""What actions are shown for: a run, a flow's wait, a task's starts, a pause, and a filter."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection

from corral.db.database import Database
from corral.model.info import Status
from corral.model.rows import RunRow
from corral.model.text import digest
from corral.ops.shown import MOST_TOLD, State, Subject
from corral.ops.words import when
from corral.store import events, holds, journal, messages, runs
from corral.store.events import Event
from corral.store.searches import Search, Span

STARTS = ("started", "requested", "approved")
"""The actions of the events that count as a start."""
REFUSED = "was refused"
"""The action of a filter's event whose detail says why one of its runs could not be steered."""


@dataclass(frozen=True)
class OfRun(Subject):
    """It goes when a person steers the run, and when the run is paused, goes on or ends."""

    run_id: str
    is_timed: bool = False
    """The action is on the time that the run waits for, so it also goes when that has moved."""

    @property
    def name(self) -> str:
        return self.run_id

    def state(self, db: Database, connection: Connection) -> State:
        run = runs.get(db, connection, self.run_id)
        if Status(run.status).final:
            return State(digest(f"{run.status} {run.finished_at}"), ended(run))
        is_paused = holds.PAUSED in holds.of(db, connection, run)
        facts = "paused" if is_paused else "live"
        words = f"The run is now {'paused' if is_paused else run.status}"
        if self.is_timed:
            facts += digest(f"{run.scheduled_at} {run.awaits}")
            words += f", and due at {when(run.scheduled_at)}" * run.has_a_time_to_move
        return State(facts, f"{words}.")


def ended(run: RunRow) -> str:
    """A sentence on a run that is final."""
    verb = "has" if run.status in (Status.FAILED, Status.EXPIRED) else "is already"
    return f"The {'job' if run.queue else 'run'} {verb} {run.status}."


@dataclass(frozen=True)
class OfWait(Subject):
    """One wait of a flow for a message. The flow's next wait for the same name is another."""

    run_id: str
    now: datetime
    looks_alike = True

    @property
    def name(self) -> str:
        return self.run_id

    def lock(self, db: Database, connection: Connection) -> None:
        """The row's lock keeps the flow from ending its wait before the message has committed."""
        super().lock(db, connection)
        if runs.get(db, connection, self.run_id).awaits:
            runs.get(db, connection, self.run_id, lock=True)

    def state(self, db: Database, connection: Connection) -> State:
        run = runs.get(db, connection, self.run_id)
        if why := self.obstacle(db, connection, run):
            return State("", why)
        position = journal.length(db, connection, run.id)
        words = f"The flow has moved on, and now waits for a new {awaited(run)!r}."
        return State(f"{position}-{digest(awaited(run))}", words)

    def obstacle(self, db: Database, connection: Connection, run: RunRow) -> str | None:
        """Why a message that is sent now would not answer the flow's wait."""
        if Status(run.status).final:
            return ended(run)
        if not (name := awaited(run)):
            return "The flow no longer waits for a message."
        if messages.has_one(db, connection, run.id, name):
            return "An answer is already on its way. The flow takes it when it next runs."
        if not run.endless and run.scheduled_at <= self.now:
            return f"The time for an answer ran out at {when(run.scheduled_at)}."
        return None

    def has_gone(self, then: str, now: str, happened: Sequence[Event]) -> bool:
        return not now or then != now


def awaited(run: RunRow) -> str:
    """The name of the message that a flow waits for, or an empty text."""
    return str(json.loads(run.awaits)["name"]) if run.awaits and run.stage else ""


@dataclass(frozen=True)
class OfStarts(Subject):
    """It goes when a person starts the task. Dry runs and starts from code don't count."""

    tasks: Sequence[str]
    """The task's name and its aliases, as `registry.names_of` gives them. A schedule needs none."""
    tenant: str | None = None
    """Only this tenant's runs count. A visitor who is confined to one never sees the others."""
    schedule: str | None = None
    """Only this schedule's runs count."""
    after: int | None = None
    """The `seq` of a preview. Its confirmation is shown for the state in which it was made, so
    that the page has the same token however often it is fetched. Only `Gone` gives a newer one."""
    looks_alike = True

    @property
    def name(self) -> str:
        return f"schedule {self.schedule}" if self.schedule else f"task {min(self.tasks)}"

    def state(self, db: Database, connection: Connection) -> State:
        what = "this page was shown" if self.after is None else "this preview was made"
        return State("", f"It has been started since {what}.")

    def first_mark(self, db: Database, connection: Connection) -> int:
        return self.mark(db, connection) if self.after is None else 0

    def mark(self, db: Database, connection: Connection) -> int:
        return events.last_seq(db, connection, None)

    def since(self, db: Database, connection: Connection, mark: int) -> list[Event]:
        table = db.tables.runs
        which = Search(tasks=self.tasks, tenant=self.tenant, schedule=self.schedule)
        real = ~table.c.options.contains(json.dumps({"dry_run": True})[1:-1], autoescape=True)
        conditions = [*which.conditions(db, connection), real, table.c.seq > (self.after or 0)]
        return events.of_runs_since(db, connection, mark, STARTS, conditions, MOST_TOLD)


@dataclass(frozen=True)
class OfPause(Subject):
    """Whether a line, a queue or a schedule is paused."""

    target: str
    """As holds.py names it."""
    also: Collection[str] = ()
    """Other targets whose pauses the same resume lifts."""

    @property
    def name(self) -> str:
        return self.target

    def state(self, db: Database, connection: Connection) -> State:
        is_paused = bool(holds.paused_among(db, connection, [self.target, *self.also]))
        facts = "paused" if is_paused else "not paused"
        return State(facts, f"The {self.target.partition(' ')[0]} is now {facts}.")


@dataclass(frozen=True)
class OfFilter(Subject):
    """It goes when more runs match than were counted, or the same was done to any of them."""

    done: str
    """The action, as its events name it."""
    which: Search
    span: Span
    label: str
    """It tells this filter from others, and is the same for each request of one action."""
    count: int | None
    """How many match now. None once the action is under way, when only a repeat is refused."""
    looks_alike = True

    @property
    def name(self) -> str:
        return f"{events.FILTER}{digest(f'{self.done} {self.label}')}"

    def state(self, db: Database, connection: Connection) -> State:
        return State(str(self.count or 0), "This has changed since the runs were counted.")

    def mark(self, db: Database, connection: Connection) -> int:
        return events.last_seq(db, connection, None)

    def since(self, db: Database, connection: Connection, mark: int) -> list[Event]:
        """The action takes many transactions, so its first records an event for the filter."""
        same = [e for e in super().since(db, connection, mark) if e.action != REFUSED]
        if same or self.count is None:
            return same
        within = db.tables.runs.c.seq.between(*self.span)
        conditions = [within, *self.which.conditions(db, connection)]
        return events.of_runs_since(db, connection, mark, [self.done], conditions, MOST_TOLD)

    def has_gone(self, then: str, now: str, happened: Sequence[Event]) -> bool:
        is_count = then.isdecimal() and len(then) < 19
        return not is_count or int(now) > int(then) or bool(happened)
