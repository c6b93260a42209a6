"""What has failed in a run, what it has returned, and what it has yet to do."""

from __future__ import annotations

import heapq
import itertools
import json
import re
from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import Any, NamedTuple

from sqlalchemy import Column, Connection, Row, Select, func, select

from corral.db.database import Database
from corral.model.info import Failure, RunInfo, ScheduledItem
from corral.model.pages import Page
from corral.model.rows import LaneRow
from corral.store import pages, runs

GROUPED_FAILURES = 50_000
"""Only this many of a bulk run's first failures are grouped."""
_EXAMPLES = 5
_VARYING = re.compile(r"((?:(?<!\w)-)?\d+(?:[.,]\d+)*|(?<=, value )(?:'.*'|\".*\")(?=:))")


class FailureGroup(NamedTuple):
    size: int
    examples: list[Failure]
    error: str
    """What its failures' errors have in common, with an ellipsis for each part that differs."""


def failures(db: Database, run_id: str) -> Iterator[Failure]:
    """Reads in pages, and holds no connection in between, so the caller may be slow."""
    table, messages = db.tables.failures, db.tables.messages
    with db.read() as connection:
        run = runs.get(db, connection, run_id)
        query = select(messages).where(messages.c.run_id == run.id, messages.c.refused != "")
        refused = connection.execute(query.order_by(messages.c.seq)).all()
    for message in refused:
        item = {message.name: json.loads(message.value)}
        yield Failure(item=item, error=message.refused, traceback="", iteration=0)
    failed = select(table).filter_by(run_id=run.id, due=None)
    yield from map(_failed_item, _in_pages(db, failed, table.c.position, 500))
    if run.status == "failed" and run.traceback is not None:
        item, step = json.loads(run.current.args), run.iterations + 1
        yield Failure(item=item, error=run.error or "", traceback=run.traceback, iteration=step)


def _failed_item(row: Row[Any]) -> Failure:
    return Failure(
        item=json.loads(row.item),
        error=row.error,
        traceback=row.traceback,
        iteration=row.position + 1,
        line=row.line,
    )


def failure_groups(db: Database, run: RunInfo, most: int) -> list[FailureGroup]:
    """The commonest errors, each with its count and its first few failures.

    Errors that differ only in their numbers, or in the bad cell of a file, count as one.
    """
    if not run.traits.has_items or not run.failed:
        first = itertools.islice(failures(db, run.id), most)
        return [FailureGroup(1, [each], each.error) for each in first]
    table = db.tables.failures
    failed = select(table.c.position, func.substr(table.c.error, 1, 300))
    failed = failed.where(table.c.run_id == run.id, table.c.due.is_(None)).order_by("position")
    positions: dict[tuple[str, ...], list[int]] = {}
    common: dict[tuple[str, ...], list[str]] = {}
    with db.read() as connection:
        for position, error in connection.execute(failed.limit(GROUPED_FAILURES)).all():
            parts = _VARYING.split(error.partition("\n")[0])
            positions.setdefault(kind := tuple(parts[::2]), []).append(position)
            pairs = zip(common.get(kind, parts), parts, strict=True)
            common[kind] = [one if one == other else "…" for one, other in pairs]
        kinds = sorted(positions, key=lambda kind: len(positions[kind]), reverse=True)[:most]
        shown = [position for kind in kinds for position in positions[kind][:_EXAMPLES]]
        rows = select(table).where(table.c.run_id == run.id, table.c.position.in_(shown))
        examples = {row.position: _failed_item(row) for row in connection.execute(rows)}
    return [
        FailureGroup(
            len(positions[kind]),
            [examples[each] for each in positions[kind][:_EXAMPLES]],
            "".join(common[kind]).replace("line …, ", "", 1).replace("line …: ", "", 1),
        )
        for kind in kinds
    ]


def _in_pages(db: Database, query: Select[Any], order: Column[int], size: int) -> Iterator[Any]:
    last = -1
    while True:
        with db.read() as connection:
            page = connection.execute(query.where(order > last).order_by(order).limit(size)).all()
        yield from page
        if len(page) < size:
            return
        last = page[-1]._mapping[order]


def add_failures(db: Database, connection: Connection, rows: Sequence[dict[str, Any]]) -> None:
    if rows:
        connection.execute(db.tables.failures.insert(), rows)


def add_results(db: Database, connection: Connection, run_id: str, values: dict[int, str]) -> None:
    """Stores the JSON that one transaction's calls returned, by the item's position."""
    if values:
        row = {"run_id": run_id, "first": min(values), "content": json.dumps(values)}
        connection.execute(db.tables.results.insert(), row)


def results(db: Database, run_id: str) -> Iterator[tuple[Page, int, str]]:
    """Each kept value in the list's order, with its item's page and index there."""
    table, page = db.tables.results, Page([])

    def in_order() -> Iterator[tuple[int, str]]:
        # A retried item's row begins inside the range of the row whose transaction it failed in.
        held: list[tuple[int, str]] = []
        for row in _in_pages(db, select(table).filter_by(run_id=run_id), table.c.first, 20):
            while held and held[0][0] < row.first:
                yield heapq.heappop(held)
            for position, value in json.loads(row.content).items():
                heapq.heappush(held, (int(position), value))
        yield from sorted(held)

    for position, value in in_order():
        if position >= page.end:
            with db.read() as connection:
                page = pages.holding(db, connection, run_id, position)
        yield page, position - page.first, value


def is_from_file(db: Database, run_id: str) -> bool:
    """Whether a bulk run's failed items came from a file."""
    with db.read() as connection:
        line = select(db.tables.failures.c.line).filter_by(run_id=run_id).limit(1)
        return connection.scalar(line) is not None


def scheduled(db: Database, run_id: str, interval: float, limit: int) -> list[ScheduledItem]:
    """The next items of a bulk run whose list has been taken."""
    lanes, table = db.tables.lanes, db.tables.failures
    with db.read() as connection:
        run = runs.get(db, connection, run_id)
        waiting = select(table.c.position, table.c.due).where(
            table.c.run_id == run.id, table.c.due.is_not(None)
        )
        first = connection.execute(waiting.order_by("position").limit(limit))
        due = {each.position: each.due for each in first}
        for row in connection.execute(select(lanes).where(lanes.c.run_id == run.id)):
            lane = LaneRow(**row._asdict())
            its = itertools.filterfalse(lane.left_out.__contains__, range(lane.next, lane.end))
            due |= dict.fromkeys(itertools.islice(its, limit))
        for ahead, position in enumerate(range(run.handed, run.total or 0)[:limit]):
            due[position] = (run.next_at or run.scheduled_at) + timedelta(seconds=interval * ahead)
        found, page = [], Page([])
        for position in sorted(due)[:limit]:
            if position >= page.end:
                page = pages.holding(db, connection, run.id, position)
            item = page.items[position - page.first]
            found.append(ScheduledItem(iteration=position + 1, item=item, due=due[position]))
        return found
