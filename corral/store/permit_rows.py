"""The rows on the waitlists of limits. Each holder, a run or a lane, has at most one on a list.

A row that is "calling" may begin its call at its time, and counts towards the concurrency. One that
is "waiting" has a thread that asks again until there is room. Whoever would wait for longer than a
few seconds is "parked", and has no thread. When its turn nears, it is "woken" through the outbox.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable
from datetime import datetime
from typing import Any, Literal, NamedTuple

from sqlalchemy import ColumnElement, Connection, Executable, bindparam, func, select, tuple_

from corral.db.caching import per_database
from corral.db.database import Database
from corral.model.rates import TENANT_MARK
from corral.model.turns import LOW, Turn

State = Literal["calling", "waiting", "woken", "parked"]


class Entry(NamedTuple):
    seq: int
    name: str
    """The waitlist's name, as `Limit.of_tenant` gives it."""
    holder: str
    run_id: str
    level: int
    task: str
    tenant: str
    round: int
    """Among the rows of one level and task, each tenant has one row in each round."""
    state: State
    worker: str | None
    """The worker's id, a slash, and a name for this use of the row."""
    at: datetime
    """When it may call, when its thread will ask again, or when it was woken."""

    @property
    def turn(self) -> Turn:
        """It leaves the tenant out, since tenants take turns by `round`."""
        return Turn(self.level, self.task)


def present(db: Database, connection: Connection, name: str) -> list[Entry]:
    """The rows of a waitlist that are not parked."""
    return [Entry(*each) for each in connection.execute(_present_on(db), {"name": name})]


def all_present(db: Database, connection: Connection) -> list[Entry]:
    return [Entry(*each) for each in connection.execute(_present(db))]


def first_parked(db: Database, connection: Connection, name: str, most: int) -> list[Entry]:
    """Up to `most` rows of each level and task, at a cost that does not grow with the waitlist."""
    found: list[Entry] = []
    past = Turn(LOW - 1)
    while True:
        given = {"name": name, "level": past.level, "task": past.group, "most": most}
        given["round"] = sys.maxsize
        rows = [Entry(*row) for row in connection.execute(_parked_past(db), given)]
        if len(rows) < most:
            return found + rows
        past = rows[0].turn
        found += [each for each in rows if each.turn == past]


def last_round(db: Database, connection: Connection, name: str, turn: Turn) -> int:
    given = {"name": name, "level": turn.level, "task": turn.group, "tenant": turn.tenant}
    return connection.scalar(_last_round(db), given) or 0


def of_run(db: Database, connection: Connection, run_id: str) -> list[Entry]:
    return [Entry(*each) for each in connection.execute(_of_run(db), {"id": run_id})]


def add(db: Database, connection: Connection, entry: Entry) -> None:
    connection.execute(_insert(db), {k: v for k, v in entry._asdict().items() if k != "seq"})


def remove(db: Database, connection: Connection, entries: Iterable[Entry]) -> None:
    """It leaves a row that has changed since it was read."""
    for each in entries:
        as_read = {"seq": each.seq, "state": each.state, "worker": each.worker}
        connection.execute(db.tables.permits.delete().filter_by(**as_read))


def leave(db: Database, connection: Connection, run_id: str, worker: str) -> None:
    connection.execute(_leave(db), {"its_run": run_id, "its_worker": worker})


def is_of_limit(name: ColumnElement[str], limit: str) -> ColumnElement[bool]:
    """Whether `name` is that of the limit's shared waitlist, or of a tenant's."""
    return func.substr(name + TENANT_MARK, 1, len(limit) + 1) == limit + TENANT_MARK


def _rows(db: Database) -> Any:
    return select(*db.tables.permits.c[Entry._fields])


@per_database
def _present(db: Database) -> Any:
    return _rows(db).where(db.tables.permits.c.state.in_(["calling", "waiting", "woken"]))


@per_database
def _present_on(db: Database) -> Any:
    return _present(db).where(db.tables.permits.c.name == bindparam("name"))


@per_database
def _parked_past(db: Database) -> Any:
    table = db.tables.permits
    # Without the round, SQLite would step through all the rows of the task that it is to pass.
    names = "level", "task", "round"
    past = tuple_(*(bindparam(name, type_=table.c[name].type) for name in names))
    query = _rows(db).where(table.c.state == "parked", table.c.name == bindparam("name"))
    query = query.where(tuple_(*table.c[names]) > past)
    return query.order_by(*table.c["level", "task", "round", "seq"]).limit(bindparam("most"))


@per_database
def _last_round(db: Database) -> Any:
    table = db.tables.permits
    same = (table.c[name] == bindparam(name) for name in ("name", "level", "task", "tenant"))
    return select(table.c.round).where(*same).order_by(table.c.round.desc()).limit(1)


@per_database
def _of_run(db: Database) -> Any:
    return _rows(db).where(db.tables.permits.c.run_id == bindparam("id"))


@per_database
def _insert(db: Database) -> Executable:
    return db.tables.permits.insert().inline()


@per_database
def _leave(db: Database) -> Executable:
    table = db.tables.permits
    mine = table.c.run_id == bindparam("its_run"), table.c.worker == bindparam("its_worker")
    return table.delete().where(*mine)
