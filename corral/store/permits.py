"""Asking limits for a permit, giving it back, and what can be read of those who wait.

The limits that `ask`, `place` and `give_back` take are as `Limit.of_tenant` gives them.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import Connection, func, select

from corral.db.database import Database
from corral.model import rates, timing
from corral.model.rates import Limit
from corral.model.rows import RunRow
from corral.model.turns import Turn
from corral.store import permit_rows, runs
from corral.store.permit_rows import Entry, State
from corral.store.waitlist import UNSTORED, Waitlist


@dataclass(frozen=True)
class Asker:
    run: RunRow
    holder: str
    worker: str
    tenant: str


def ask(
    db: Database,
    connection: Connection,
    asker: Asker,
    calls: Mapping[Limit, int],
    now: datetime,
    is_patient: bool,
) -> tuple[State, datetime]:
    """Takes what `calls` needs of every limit, or nothing.

    It gives the time of the first call, or the time before which it is no use to ask again. While
    its thread waits at one limit, it keeps its places at those that it has passed.
    """
    waitlists = {each: Waitlist(db, connection, each, now) for each in _in_order(calls)}
    stored = permit_rows.of_run(db, connection, asker.run.id)
    mine = {each.name: each for each in stored if each.holder == asker.holder}
    state: State = "calling"
    at = max(waitlist.free_at for waitlist in waitlists.values())
    needed: dict[Limit, Entry] = {}
    for limit, waitlist in waitlists.items():
        needed[limit] = _entry(asker, limit, waitlist, mine.get(limit.name), now)
        state, seconds, _ = waitlist.judge(needed[limit])
        if state == "parked" or (state == "waiting" and not is_patient):
            state, needed = "parked", {limit: needed[limit]}
        if state != "calling":
            at = now + timedelta(seconds=seconds)
            break
    worker = None if state == "parked" else asker.worker
    for limit, entry in needed.items():
        if state == "calling":
            waitlists[limit].serve(entry, at, calls[limit])
        if entry.seq == UNSTORED:
            permit_rows.add(db, connection, entry._replace(state=state, worker=worker, at=at))
        else:
            del mine[limit.name]
            columns = {"state": state, "worker": worker, "at": at}
            connection.execute(*runs.updating(db.tables.permits, columns, {"seq": entry.seq}))
    permit_rows.remove(db, connection, mine.values())
    return state, at


def _entry(
    asker: Asker, limit: Limit, waitlist: Waitlist, stored: Entry | None, now: datetime
) -> Entry:
    """The asker's row. If its run has another priority or tenant by now, it joins anew."""
    run = asker.run
    turn = Turn(run.priority, run.task, asker.tenant)
    if stored and (stored.level, stored.task, stored.tenant) == turn:
        return stored
    its_round = waitlist.next_round(turn)
    return Entry(UNSTORED, limit.name, asker.holder, run.id, *turn, its_round, "parked", None, now)


def place(
    db: Database, connection: Connection, asker: Asker, limits: Iterable[Limit], now: datetime
) -> int:
    """How many calls must end before a waiting asker should ask again. It locks nothing."""
    most = 0
    for limit in (each for each in limits if each.concurrency):
        waitlist = Waitlist(db, connection, limit, now, is_read_only=True)
        if mine := next((each for each in waitlist.present if each.worker == asker.worker), None):
            most = max(most, waitlist.judge(mine).calls)
    return most


def give_back(
    db: Database,
    connection: Connection,
    asker: Asker,
    limits: Iterable[Limit],
    now: datetime,
    has_threads: bool,
) -> list[Entry]:
    """Frees the asker's places, and gives the waiting rows that now have room.

    It wakes the parked ones that are next, and ahead of their turn if the worker `has_threads`.
    """
    # Limits are locked before the rows of their waitlists, as in `ask`.
    waitlists = [Waitlist(db, connection, each, now) for each in _in_order(limits)]
    permit_rows.leave(db, connection, asker.run.id, asker.worker)
    for waitlist in waitlists:
        waitlist.wake_next(lead(has_threads), with_spares=has_threads)
    return [each for waitlist in waitlists for each in waitlist.with_room()]


def lead(has_threads: bool) -> float:
    """How many seconds before its time a parked call is woken."""
    return timing.PERMITS_WOKEN if has_threads else timing.PERMIT_UPKEEP


def awaited(db: Database, connection: Connection, run_id: str, now: datetime) -> str | None:
    """The name of the limit for which some call of the run waits."""
    entries = permit_rows.of_run(db, connection, run_id)
    waiting = (each for each in entries if each.state != "calling" or each.at > now)
    return next((rates.declared_name(each.name) for each in waiting), None)


def parked_holders(db: Database, connection: Connection, run: RunRow, limit: Limit) -> set[str]:
    """The run's lanes that the limit will wake. One with an outdated priority must ask again."""
    return {
        each.holder
        for each in permit_rows.of_run(db, connection, run.id)
        if each.state == "parked" and each.level == run.priority
        if rates.declared_name(each.name) == limit.name
    }


def parked_until(
    db: Database, connection: Connection, run_id: str, limits: Mapping[str, Limit]
) -> datetime | None:
    """For a run whose calls are all parked, the time before which the rate lets none begin."""
    entries, table = permit_rows.of_run(db, connection, run_id), db.tables.limits
    declared = [limits.get(rates.declared_name(each.name)) for each in entries]
    if not entries or None in declared or any(each.state != "parked" for each in entries):
        return None
    last = connection.scalar(select(table.c.last_at).filter_by(name=entries[0].name))
    return declared[0].next_after(last) if declared[0] else None


def counts(db: Database, connection: Connection, name: str, now: datetime) -> tuple[int, int]:
    """How many are calling, and how many wait, over all of a limit's waitlists."""
    table = db.tables.permits
    calling = func.count().filter(table.c.state == "calling", table.c.at <= now)
    query = select(calling, func.count()).where(permit_rows.is_of_limit(table.c.name, name))
    found = connection.execute(query).one()
    return found[0], found[1] - found[0]


def _in_order(limits: Iterable[Limit]) -> list[Limit]:
    return sorted(limits, key=lambda each: each.name)
