"""One step of a schedule's chain: it starts the run of one tick, or records why it does not.

The run, the schedule's cursor and the step's receipt commit together, so no tick comes twice.
"""

from __future__ import annotations

import contextlib
import logging
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from corral.engine.activity import Activity
from corral.model.faults import Fault
from corral.model.rows import RunRow
from corral.model.schedules import SkipReason, Span, schedule_of
from corral.model.transitions import Transition
from corral.store import endings, schedules
from corral.store.claims import Claim
from corral.store.runs import Fenced
from corral.store.schedules import ScheduleRow
from corral.tasks import scheduling
from corral.tasks.starting import Start

_MISSED = timedelta(minutes=1)  # A tick that is later than this was missed.
_MOST_CAUGHT_UP = 1000
_SHORTEST_WAIT, _LONGEST_WAIT = timedelta(seconds=0.1), timedelta(minutes=1)


@dataclass
class _Step:
    skips: list[tuple[Span, SkipReason, str]] = field(default_factory=list)
    starts: datetime | None = None
    """The tick whose run is to be started."""
    waits_until: datetime | None = None
    """When to look again whether the run before a missed tick has ended."""

    def skip(self, tick: datetime, reason: SkipReason, detail: str = "") -> None:
        self.skips.append((Span(tick, tick, 1), reason, detail))


def attempt(activity: Activity, claim: Claim[RunRow]) -> None:
    db, now, chain = activity.db, activity.clock.now(), claim.row
    name = schedule_of(chain.task)
    with db.read() as connection:
        row = schedules.get(db, connection, name)
        unfinished = schedules.unfinished_run(db, connection, name)
    if row is None or row.chain != chain.id or not row.ticks:
        return _end(activity, claim)
    step, start = _next_step(row, unfinished, now), None
    with contextlib.ExitStack() as stack:
        if tick := step.starts:
            scheduled = activity.registry.schedules[name]
            try:
                start = stack.enter_context(
                    scheduling.start(activity.registry, scheduled, tick, now)
                )
            except Exception as error:  # Its list's file may be missing, or its items wrong.
                step.skip(tick, "error", Fault.of(error, db.scrub).error)
        _commit(activity, claim, row, step, start)
    for span, reason, detail in step.skips:
        said = f"skipped {span.ticks:,} of the ticks of {name}, for an {reason}. {detail}".strip()
        activity.worker.log(logging.ERROR if reason == "error" else logging.WARNING, chain, said)
    return None


def _next_step(row: ScheduleRow, unfinished: tuple[str, datetime] | None, now: datetime) -> _Step:
    rules, step = row.definition, _Step()
    catches_up_all = rules.missed == "all"
    lost, due = rules.timing.between(row.cursor, now, _MOST_CAUGHT_UP if catches_up_all else 1)
    if lost:
        step.skips.append((lost, "outage", ""))
    if not due:
        return step
    tick = due[0]
    is_missed = now - tick > _MISSED
    if is_missed and rules.missed == "none":
        step.skip(tick, "outage")
    elif rules.overlap or unfinished is None:
        step.starts = tick
    elif is_missed or (catches_up_all and tick < unfinished[1]):  # A catch-up run waits.
        step.waits_until = now + min(max((now - unfinished[1]) / 10, _SHORTEST_WAIT), _LONGEST_WAIT)
    else:
        step.skip(tick, "overlap", unfinished[0])
    return step


def _commit(
    activity: Activity, claim: Claim[RunRow], row: ScheduleRow, step: _Step, start: Start | None
) -> None:
    db, chain = activity.db, claim.row
    with db.write() as connection:
        if schedules.get(db, connection, row.name, lock=True) != row:
            raise Fenced
        for span, reason, detail in step.skips:
            schedules.skip(db, connection, row, span, reason, detail)
            row.cursor = span.last
        if start and step.starts:
            arguments = activity.registry.schedules[row.name].arguments
            schedules.attach(db, connection, row.name, start.store(db, connection, arguments))
            row.cursor = step.starts
        schedules.update(db, connection, row.name, cursor=row.cursor)
        due = step.waits_until or row.definition.timing.after(row.cursor)
        waits = {**Transition.WAIT.of(chain), "owner": None} if due > activity.clock.now() else {}
        steps = chain.iterations + (step.waits_until is None)
        claim.write(connection, iterations=steps, scheduled_at=due, **waits)
    claim.committed()


def _end(activity: Activity, claim: Claim[RunRow]) -> None:
    """Ends a chain that is no longer its schedule's, as after someone has retried an old one."""
    final = endings.final_columns(claim.row, Transition.CANCEL, activity.clock.now())
    with activity.db.write() as connection:
        claim.write(connection, **final)
    claim.committed()
