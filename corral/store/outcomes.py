"""What has failed in a run, and what it has yet to do."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterator
from datetime import timedelta

from sqlalchemy import select

from corral.db.database import Database
from corral.model.info import Failure, ScheduledItem
from corral.store import pages, reading

GROUPED = 50_000


def failures(db: Database, run_id: str) -> Iterator[Failure]:
    setbacks, messages = db.tables.setbacks, db.tables.messages
    with db.read() as connection:
        run = reading.row(db, connection, run_id)
        refused = select(messages).where(messages.c.run_id == run.id, messages.c.refused != "")
        for message in connection.execute(refused.order_by(messages.c.seq)).all():
            item = {message.name: json.loads(message.value)}
            yield Failure(item=item, error=message.refused, traceback="", iteration=0)
        failed = select(setbacks).where(setbacks.c.run_id == run.id, setbacks.c.due.is_(None))
        for each in connection.execute(
            failed.order_by(setbacks.c.position), execution_options={"yield_per": 500}
        ):
            yield Failure(
                item=json.loads(each.item),
                error=each.error,
                traceback=each.traceback,
                iteration=each.position + 1,
                line=each.line,
            )
        if run.status == "failed" and run.traceback is not None:
            yield Failure(
                item=json.loads(json.loads(run.step)["args"] if run.step else run.args),
                error=run.error,
                traceback=run.traceback,
                iteration=run.iterations + 1,
            )


def grouped(db: Database, run_id: str, most: int) -> list[tuple[int, str]]:
    """The commonest errors among a bulk run's items. Those that differ in numbers count as one."""
    setbacks = db.tables.setbacks
    failed = select(setbacks.c.error).filter_by(run_id=run_id, due=None).order_by("position")
    counts: Counter[str] = Counter()
    examples: dict[str, str] = {}
    with db.read() as connection:
        for error in connection.scalars(failed.limit(GROUPED)):
            kind = re.sub(r"\d+", "0", error.partition("\n")[0])
            counts[kind] += 1
            examples.setdefault(kind, error)
    return [(count, examples[kind]) for kind, count in counts.most_common(most)]


def is_from_file(db: Database, run_id: str) -> bool:
    """Of a bulk run with failed items."""
    with db.read() as connection:
        line = select(db.tables.setbacks.c.line).filter_by(run_id=run_id).limit(1)
        return connection.scalar(line) is not None


def scheduled(db: Database, run_id: str, interval: float, limit: int) -> list[ScheduledItem]:
    """The next items of a bulk run whose list has been taken."""
    lanes, setbacks = db.tables.lanes, db.tables.setbacks
    with db.read() as connection:
        run = reading.row(db, connection, run_id)
        waiting = select(setbacks.c.position, setbacks.c.due).where(
            setbacks.c.run_id == run.id, setbacks.c.due.is_not(None)
        )
        first = connection.execute(waiting.order_by("position").limit(limit))
        due = {each.position: each.due for each in first}
        for lane in connection.execute(select(lanes).where(lanes.c.run_id == run.id)):
            due |= dict.fromkeys(range(lane.next, lane.end)[:limit])
        for ahead, position in enumerate(range(run.handed, run.total or 0)[:limit]):
            due[position] = (run.next_at or run.scheduled_at) + timedelta(seconds=interval * ahead)
        found, page = [], pages.Page([])
        for position in sorted(due)[:limit]:
            if position >= page.end:
                page = pages.holding(db, connection, run.id, position)
            item = page.items[position - page.first]
            found.append(ScheduledItem(iteration=position + 1, item=item, due=due[position]))
        return found
