"""A dry run's report, of which each lane keeps its own part."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic_core import to_jsonable_python
from sqlalchemy import Connection, select

from corral.db.database import Database
from corral.model.exactness import Exactness
from corral.model.info import RowChange, Status, TableChanges
from corral.model.options import Settings
from corral.model.rows import RunRow
from corral.model.text import shorten

SAMPLE = 5

Report = Mapping[str, Mapping[str, Any]]


def plain_sample(row: Mapping[str, Any]) -> dict[str, Any]:
    """One changed row, with its values as short JSON."""
    sides = {side: {k: _plain(v) for k, v in row[side].items()} for side in ("before", "after")}
    return {"change": row["change"], "key": [_plain(part) for part in row["key"]], **sides}


def sample_of(change: RowChange) -> dict[str, Any]:
    key = change.key if isinstance(change.key, tuple) else [change.key]
    return plain_sample({**change._asdict(), "change": change.verb, "key": key})


def _plain(value: object) -> Any:
    plain = to_jsonable_python(value, bytes_mode="hex", inf_nan_mode="strings", fallback=str)
    return shorten(str(plain), 200) if isinstance(plain, str | list | dict) else plain


def merged(reports: Iterable[Report]) -> dict[str, dict[str, Any]]:
    total: dict[str, dict[str, Any]] = {}
    for report in reports:
        for table, part in report.items():
            sums = total.setdefault(table, TableChanges().model_dump())
            # Format version 2 listed no rows.
            unlisted = {"unlisted": part["inserted"] + part["changed"] + part["deleted"]}
            for name, value in {**unlisted, **part}.items():
                sums[name] += value
            del sums["sample"][SAMPLE:]
    return total


def why_split(settings: Settings, total: int) -> Exactness | None:
    """Why a dry run can't have its whole list in one transaction, if it can't."""
    if total > settings.commit_every:
        return Exactness.LONG
    is_paced = settings.interval or (settings.limit and settings.limit.rate)
    return Exactness.PACED if is_paced and total > (settings.batch or 1) else None


def caveat(db: Database, connection: Connection, run: RunRow, found_any: bool) -> str | None:
    """Why the real run may do something other than what a dry run reports. None if it is exact."""
    if run.total is None and run.status == "failed":
        return "Its list could not be taken."
    if run.status not in ("complete", "failed"):
        return f"It ended {run.status}." if Status(run.status).final else "It has not finished."
    table = db.tables.lanes
    lanes = connection.execute(select(table).where(table.c.run_id == run.id)).all()
    failed = sum(each.failed for each in lanes)
    handled = failed + sum(each.done + each.skipped for each in lanes)
    stored = {each.exactness or Exactness.SPLIT for each in lanes if each.exactness or each.changes}
    # An exact one ends early only at max_failures, where the real run would stop too.
    if handled < (run.total or 0) and stored != {Exactness.EXACT}:
        return "It ended early."
    worst = next((each for each in Exactness if each in stored), Exactness.EXACT)
    if not (found_any or failed or worst in (Exactness.UNCOUNTED, Exactness.SETTING)):
        return None  # No item has changed what another could have seen.
    return worst.caveat


def of_run(db: Database, connection: Connection, run_id: str) -> dict[str, TableChanges]:
    lanes = db.tables.lanes
    query = select(lanes.c.changes).where(lanes.c.run_id == run_id).order_by(lanes.c.lane)
    total = merged(json.loads(each) for each in connection.scalars(query) if each)
    return {table: TableChanges(**total[table]) for table in sorted(total)}
