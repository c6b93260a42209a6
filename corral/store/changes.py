"""A dry run's report, of which each lane keeps its own part."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic_core import to_jsonable_python
from sqlalchemy import Connection, select

from corral.db.database import Database
from corral.model.info import TableChanges
from corral.model.text import shorten

SAMPLE = 5

Report = Mapping[str, Mapping[str, Any]]


def plain_sample(row: Mapping[str, Any]) -> dict[str, Any]:
    """One changed row, with its values as short JSON."""
    sides = {side: {k: _plain(v) for k, v in row[side].items()} for side in ("before", "after")}
    return {"change": row["change"], "key": [_plain(part) for part in row["key"]], **sides}


def _plain(value: object) -> Any:
    plain = to_jsonable_python(value, bytes_mode="hex", inf_nan_mode="strings", fallback=str)
    return shorten(str(plain), 200) if isinstance(plain, str | list | dict) else plain


def merged(reports: Iterable[Report]) -> dict[str, dict[str, Any]]:
    total: dict[str, dict[str, Any]] = {}
    for report in reports:
        for table, part in report.items():
            sums = total.setdefault(table, TableChanges().model_dump())
            for name, value in part.items():
                sums[name] += value
            del sums["sample"][SAMPLE:]
    return total


def of_run(db: Database, connection: Connection, run_id: str) -> dict[str, TableChanges]:
    lanes = db.tables.lanes
    query = select(lanes.c.changes).where(lanes.c.run_id == run_id).order_by(lanes.c.lane)
    total = merged(json.loads(each) for each in connection.scalars(query) if each)
    return {table: TableChanges(**total[table]) for table in sorted(total)}
