"""A run's failures, grouped by their error."""

import itertools
import json
import re

from sqlalchemy import func, select

from corral.db.database import Database
from corral.model.info import Failure, RunInfo
from corral.store import outcomes

AMONG = 50_000
"""Only this many of a bulk run's first failures are grouped."""
_EXAMPLES = 5
_VARYING = re.compile(r"\d+|, value '.*':")

Group = tuple[int, list[Failure]]
"""How many failures have one error, and the first few of them."""


def commonest(db: Database, run: RunInfo, most: int) -> list[Group]:
    """Errors that differ only in their numbers, or in the bad cell of a file, count as one."""
    if not run.traits.has_items or not run.failed:
        return [(1, [each]) for each in itertools.islice(outcomes.failures(db, run.id), most)]
    table = db.tables.failures
    failed = select(table.c.position, func.substr(table.c.error, 1, 300))
    failed = failed.where(table.c.run_id == run.id, table.c.due.is_(None)).order_by("position")
    positions: dict[str, list[int]] = {}
    with db.read() as connection:
        for position, error in connection.execute(failed.limit(AMONG)).all():
            positions.setdefault(_VARYING.sub("", error.partition("\n")[0]), []).append(position)
        groups = sorted(positions.values(), key=len, reverse=True)[:most]
        shown = [position for group in groups for position in group[:_EXAMPLES]]
        rows = select(table).where(table.c.run_id == run.id, table.c.position.in_(shown))
        examples = {
            row.position: Failure(
                item=json.loads(row.item),
                error=row.error,
                traceback=row.traceback,
                iteration=row.position + 1,
                line=row.line,
            )
            for row in connection.execute(rows)
        }
    return [(len(group), [examples[each] for each in group[:_EXAMPLES]]) for group in groups]
