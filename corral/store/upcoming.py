"""The jobs behind a line's head, which may share its transaction without being claimed.

Whoever owns the head keeps other workers out of the line, and each job's epoch is still its fence.
"""

from __future__ import annotations

import dataclasses
import heapq
import itertools
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import (
    Connection,
    Integer,
    Select,
    bindparam,
    case,
    func,
    literal_column,
    select,
    text,
    union_all,
)

from corral.db.caching import per_database
from corral.db.database import Database
from corral.model import limits
from corral.model.rows import RunRow, Stage
from corral.model.tables import Moment
from corral.store import holds, lines

_FIELDS = [each.name for each in dataclasses.fields(RunRow)]
_FOR_ORDER = ("seq", "epoch", "workflow", "stage", "joins_at", "created_at")


@per_database
def _upcoming(db: Database, order: lines.Order, whole: bool) -> Select[Any]:
    runs, workflows = db.tables.runs, db.texts("workflows")
    columns: list[Any] = [each for each in runs.c if whole or each.name in _FOR_ORDER]
    if whole:
        is_small = func.length(runs.c.args) <= literal_column(str(limits.SHARED_ARGUMENTS))
        small = case((is_small, runs.c.args)).label("args")
        columns = [small if each.name == "args" else each for each in columns]

    def first(stage: Stage, most: Any) -> Select[Any]:
        line = runs.alias()
        some = select(line.c.seq).where(lines.in_stage(line, workflows.c.value, stage))
        if stage == "later":
            some = some.where(line.c.joins_at <= bindparam("now", type_=Moment))
        some = db.for_each(
            workflows, runs.c.seq, some.order_by(line.c.joins_at, line.c.seq).limit(most)
        )
        return select(*columns, holds.is_held(db).label("is_held")).where(
            db.among(runs.c.seq, some)
        )

    most = bindparam("most", type_=Integer)
    stages = first("head", literal_column("1")), first("ready", most), first("later", most)
    found = select(union_all(*stages).subquery())
    return found.where(~lines.undivided_goes_first(db)) if order.has_tenants else found


def _in_order(
    db: Database,
    workflows: Collection[str],
    order: lines.Order,
    most: int,
    now: datetime,
    *,
    whole: bool,
) -> dict[str, list[Mapping[str, Any]]]:
    """Each workflow's head and up to `most` runs, oldest first, as in `lines.next_runs`.

    A list ends before a run that is held, and is empty if the workflow has no head.
    """
    staged: dict[str, dict[str, list[Mapping[str, Any]]]] = {
        each: {"head": [], "ready": [], "later": []} for each in workflows
    }
    given = lines.parameters(workflows, now, order) | {"most": most}
    rows = db.read_at_once(_upcoming(db, order, whole), given)
    for row in sorted(rows, key=lambda row: (row["joins_at"] or now, row["seq"])):
        staged[row["workflow"]][row["stage"]].append(row)

    def joined(row: Mapping[str, Any]) -> tuple[datetime, str]:
        return row["joins_at"] or row["created_at"], row["stage"]

    found = {}
    for workflow, its in staged.items():
        behind = itertools.islice(heapq.merge(its["ready"], its["later"], key=joined), most)
        line = [*its["head"], *behind] if its["head"] else []
        found[workflow] = list(itertools.takewhile(lambda row: not row["is_held"], line))
    return found


def behind_heads(
    db: Database, workflows: Collection[str], order: lines.Order, most: int, now: datetime
) -> dict[str, list[RunRow]]:
    """Up to `most` jobs that follow each line's head, for lines whose oldest job goes first."""
    found = {}
    for workflow, line in _in_order(db, workflows, order, most, now, whole=True).items():
        usable = itertools.takewhile(_may_follow, line[1:])
        found[workflow] = [RunRow(*map(row.__getitem__, _FIELDS)) for row in usable]
    return found


def _may_follow(job: Mapping[str, Any]) -> bool:
    return bool(job["args"] and not (job["wait"] or job["debounce_until"]))


def begin_with(db: Database, expected: Sequence[Sequence[RunRow]], now: datetime) -> bool:
    """Whether some workflows still begin with these runs, none of them changed or held."""
    most = max(map(len, expected)) - 1
    workflows = [line[0].workflow for line in expected]
    found = _in_order(db, workflows, lines.Order(), most, now, whole=False)
    return all(
        [(run.seq, run.epoch) for run in line]
        == [(row["seq"], row["epoch"]) for row in found[line[0].workflow][: len(line)]]
        for line in expected
    )


def owner_in_front(db: Database, connection: Connection, run: RunRow, now: datetime) -> str | None:
    """The owner of the run, or of the head that it may be following in a shared transaction."""
    if run.stage is None or not run.traits.calls_in_sequence or run.is_early(now):
        return None
    if run.stage == "head" or not run.traits.shares_a_line:
        return run.owner
    runs = db.tables.runs
    head = select(runs.c.owner).where(runs.c.workflow == run.workflow, text("stage = 'head'"))
    owner: str | None = connection.scalar(head)
    return owner
