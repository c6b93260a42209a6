"""Lines: the runs that one workflow works through. Only a queue's jobs share one."""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    Executable,
    Exists,
    Row,
    Select,
    and_,
    bindparam,
    column,
    exists,
    literal_column,
    select,
    text,
    true,
    union_all,
)

from corral.db.database import Database
from corral.model.text import digest

LINE = "line "
QUEUE = "queue "


def name(queue: str, key: str | None) -> str:
    """Readable in Temporal's UI, and distinct for every key."""
    if key is None:
        return queue
    readable = re.sub(r"[^\w.@-]+", "_", key[:40], flags=re.ASCII)
    return f"{queue}/{readable}~{digest(key)}"


def is_queues(line: str) -> bool:
    """Any other line is named for its one run: the task, a slash, and the id."""
    return "/" not in line or "~" in line


def hold_targets(run: Any) -> list[str]:
    """The three things that may be paused to stop `run`: itself, its line and its queue."""
    return [run.id, LINE + run.line, QUEUE + (run.queue or "")]


@functools.cache
def _holds(db: Database) -> Executable:
    holds = db.tables.holds
    return select(holds).where(holds.c.target.in_([bindparam(each) for each in "abc"]))


def holds(db: Database, connection: Connection, run: Any) -> dict[str, str]:
    """The reasons for which no handler of `run` may begin, each with one of its targets."""
    targets = dict(zip("abc", hold_targets(run), strict=True))
    return {hold.reason: hold.target for hold in connection.execute(_holds(db), targets)}


def _is_held(db: Database) -> Exists:
    its = text(f"target IN (id, '{LINE}' || line, '{QUEUE}' || queue)")
    return exists().select_from(db.tables.holds).where(its)


def _first(query: Select[Any], stage: str, descending: bool = False) -> Select[Any]:
    order = [text(f"{name} DESC" if descending else name) for name in ("joins_at", "seq")]
    # Literals, or PostgreSQL would plan the statement anew each time.
    query = query.where(column("line") == bindparam("its_line"), text(f"stage = '{stage}'"))
    return query.order_by(*order).limit(literal_column("1"))


def is_plainly_next(db: Database) -> ColumnElement[bool]:
    """True of a line's oldest ready job, unless a head, a pause or a timed job may come first."""
    runs, other = db.tables.runs, db.tables.runs.alias("other")

    def first(name: str, stage: str) -> Any:
        return _first(select(other.c[name]), stage).scalar_subquery()

    return and_(
        runs.c.seq == first("seq", "ready"),
        runs.c.stage.is_not_distinct_from(text("'ready'")),  # once more, after a wait for its lock
        first("seq", "head").is_(None),
        (first("joins_at", "later") <= bindparam("now")).is_not(true()),
        ~_is_held(db),
    )


@functools.cache
def _fronts(db: Database, newest_first: bool) -> Executable:
    runs = db.tables.runs
    columns: list[Any] = [
        *runs.c["id", "seq", "line", "queue", "task", "step", "stage", "status", "attempt"],
        *runs.c["owner", "epoch", "crashes", "created_at", "scheduled_at", "joins_at"],
        _is_held(db).label("held"),
    ]
    query = select(*columns)
    parts = [_first(query, "head"), _first(query, "ready", newest_first), _first(query, "later")]
    if newest_first:
        parts.append(_first(query, "later", True).where(runs.c.joins_at <= bindparam("now")))
    return union_all(*(select(part.subquery()) for part in parts))


def fronts(
    db: Database,
    connection: Connection,
    line: str,
    newest_first: bool = False,
    now: datetime | None = None,
) -> dict[str, Row[Any]]:
    """The run at the front of each stage. Sequence order is not commit order: there's no cursor."""
    rows = connection.execute(_fronts(db, newest_first), {"its_line": line, "now": now})
    return {row.stage: row for row in sorted(rows, key=lambda row: row.scheduled_at)}


def next_up(at_front: Mapping[str, Row[Any]], newest_first: bool, now: datetime) -> Row[Any] | None:
    """The run whose turn is next, though it may not be due. One due later joins when it is due."""
    head, ready, later = (at_front.get(stage) for stage in ("head", "ready", "later"))
    if head or not (ready and later):
        return head or ready or later
    joined_first = later.joins_at <= ready.created_at
    return later if later.joins_at <= now and joined_first != newest_first else ready


def placement(due: datetime, now: datetime) -> dict[str, Any]:
    """The columns that put a run in its line."""
    later = due > now
    return {
        "scheduled_at": due,
        "stage": "later" if later else "ready",
        "joins_at": due if later else None,
    }
