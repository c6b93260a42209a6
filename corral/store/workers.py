"""Which workers are alive, which tasks they know and run, and what they are trying again."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import Connection, or_, select

from corral.db.database import Database
from corral.model import timing
from corral.model.roles import Roles
from corral.model.waits import FOR_A_WORKER, Wait, WaitKind
from corral.store import outbox

_FORGOTTEN = timedelta(days=1)


@dataclass(frozen=True)
class Groups:
    """What a worker says of its groups. Both are empty if its app names none."""

    served: list[str] = field(default_factory=list)
    left: dict[str, str] = field(default_factory=dict)
    """The tasks that it knows and leaves to other workers, each with its group."""

    @classmethod
    def read(cls, stored: str | None) -> Groups:
        return cls(**json.loads(stored or "{}"))

    def write(self) -> str | None:
        return json.dumps(vars(self)) if self.served else None


@dataclass
class LiveWorkers:
    tasks: dict[str, frozenset[str]]
    """The tasks that each worker knows, by its id."""
    groups: dict[str, Groups]
    roles: dict[str, Roles]
    ui: str | None
    leader: str | None
    """The worker that does the upkeep which needs only one, such as repairs."""
    retrying: dict[str, Wait]
    """What they are trying again, by the name of the workflow."""
    snapshots: dict[str, float]
    """For how many seconds each of their calls has held a snapshot, by the call's tag."""

    def knowing(self, task: str) -> set[str]:
        """Those that know the task, and do not leave it to another group."""
        known = {worker for worker, its in self.tasks.items() if task in its}
        return {worker for worker in known if task not in self.groups[worker].left}

    def in_group(self, group: str) -> set[str]:
        return {worker for worker, its in self.groups.items() if group in its.served}

    def serves(self, group: str, task: str) -> bool:
        """Whether one of the group runs the task. During a deploy, its code may say otherwise."""
        return bool(self.in_group(group) & self.knowing(task))

    def peers(self, worker: str) -> int:
        """How many others share a group with it. One whose app names none counts as in all."""
        own = set(self.groups.get(worker, Groups()).served)
        others = [its.served for other, its in self.groups.items() if other != worker]
        return sum(not (own and its) or not own.isdisjoint(its) for its in others)

    def with_role(self, wait: Wait) -> set[str]:
        """Those that have the role which is waited for. All of them, if the wait names none."""
        if wait.kind is WaitKind.LOGIN:
            return {worker for worker, its in self.roles.items() if its.login == wait.subject}
        if wait.kind is WaitKind.ROLE:
            return {worker for worker, its in self.roles.items() if its.role == wait.subject}
        return set(self.roles)

    def lacks(self, task: str) -> Wait | None:
        if not self.tasks:
            return Wait(kind=WaitKind.ANY_WORKER)
        if self.knowing(task):
            return None
        if named := [its.left[task] for its in self.groups.values() if task in its.left]:
            return Wait(kind=WaitKind.GROUP, subject=named[0], task=task)
        return Wait(kind=WaitKind.TASK, subject=task)


def live(db: Database, connection: Connection) -> LiveWorkers:
    found = connection.execute(select(db.tables.workers)).all()
    now = datetime.now(UTC)
    alive = [each for each in found if now - each.seen_at < timing.WORKER_DEAD]
    if not alive and db.has_writer():
        alive = list(found)  # On SQLite, a slow handler blocks its own worker's heartbeat.
    return LiveWorkers(
        tasks={each.id: frozenset(json.loads(each.tasks)) for each in alive},
        groups={each.id: Groups.read(each.groups) for each in alive},
        roles={each.id: Roles(each.login, each.role) for each in alive},
        ui=next((each.ui for each in alive if each.ui), None),
        leader=min(
            (each.id for each in alive if now - each.seen_at < timing.WORKER_RECENT), default=None
        ),
        retrying={
            workflow: Wait.model_validate(wait)
            for each in alive
            for workflow, wait in json.loads(each.retrying or "{}").items()
        },
        snapshots={
            tag: seconds
            for each in alive
            for tag, seconds in json.loads(each.calls or "{}").items()
        },
    )


@dataclass(frozen=True)
class WorkerInfo:
    name: str
    is_alive: bool
    seen_at: datetime
    started_at: datetime | None
    slots: int | None
    tasks: list[str]
    groups: list[str]
    """It is empty if the worker's app names no group."""


def listed(db: Database, connection: Connection) -> list[WorkerInfo]:
    """All that have not signed out, the live ones first."""
    table, alive = db.tables.workers, live(db, connection).tasks
    found = [
        WorkerInfo(
            w.name or w.id,
            w.id in alive,
            w.seen_at,
            w.started_at,
            w.slots,
            json.loads(w.tasks),
            Groups.read(w.groups).served,
        )
        for w in connection.execute(select(table).order_by(table.c.seen_at.desc()).limit(500))
    ]
    return sorted(found, key=lambda each: (not each.is_alive, each.name))


def is_alive(db: Database, connection: Connection, worker: str) -> bool:
    """It has a shorter timeout than `live`, because a takeover waits for the answer."""
    seen_at = connection.scalar(select(db.tables.workers.c.seen_at).filter_by(id=worker))
    return seen_at is not None and datetime.now(UTC) - seen_at < timing.WORKER_RECENT


def has_call(db: Database, connection: Connection, worker: str, tag: str) -> bool:
    """Whether its last heartbeat listed the call `tag`, which may have no transaction yet."""
    calls = connection.scalar(select(db.tables.workers.c.calls).filter_by(id=worker))
    return tag in json.loads(calls or "{}")


def sign_in(
    db: Database,
    connection: Connection,
    worker: str,
    tasks: Iterable[str],
    retrying: Mapping[str, Wait],
    **about: Any,
) -> None:
    """Writes the worker's heartbeat."""
    workers, now = db.tables.workers, datetime.now(UTC)
    waits = {workflow: wait.model_dump(mode="json") for workflow, wait in retrying.items()}
    state = {"seen_at": now, "tasks": json.dumps(sorted(tasks)), "retrying": json.dumps(waits)}
    state |= {**vars(db.roles(connection)), "calls": json.dumps(db.calls())}
    if not connection.execute(workers.update().filter_by(id=worker).values(state)).rowcount:
        connection.execute(workers.insert(), {"id": worker, "started_at": now, **state, **about})


def sign_out(db: Database, connection: Connection, worker: str) -> None:
    workers = db.tables.workers
    gone = or_(workers.c.id == worker, workers.c.seen_at < datetime.now(UTC) - _FORGOTTEN)
    connection.execute(workers.delete().where(gone))


def wake_runs_that_wait_for_one(db: Database, connection: Connection) -> None:
    runs = db.tables.runs
    query = select(*runs.c["workflow", "kind", "priority", "wait"]).where(runs.c.wait.is_not(None))
    waiting = [
        outbox.row(each.workflow, each.kind, each.priority)
        for each in connection.execute(query)
        if Wait.model_validate_json(each.wait).kind in FOR_A_WORKER
    ]
    outbox.add(db, connection, waiting)
