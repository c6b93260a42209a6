"""Counts of the items, steps and jobs that workers have ended, by minute, task and tenant."""

from __future__ import annotations

import collections
from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection

from corral.db.database import Database


class Tally(NamedTuple):
    task: str
    tenant: str
    """Empty for runs that have none."""
    outcome: str
    """The column that counts it, which is `done` or `failed`."""


def add(db: Database, connection: Connection, counts: Mapping[Tally, int], now: datetime) -> None:
    """The sums of all tenants have a table of their own, so that a chart of them reads few rows."""
    minute = int(now.timestamp() // 60)
    for table, key in (
        (db.tables.tallies, ("task",)),
        (db.tables.tenant_tallies, ("task", "tenant")),
    ):
        sums: dict[tuple[str, ...], collections.Counter[str]] = {}
        for tally, count in counts.items():
            if all(whose := tally[: len(key)]):
                sums.setdefault(whose, collections.Counter(done=0, failed=0))[tally.outcome] += (
                    count
                )
        rows = [
            {"minute": minute, **dict(zip(key, whose, strict=True)), **sums[whose]}
            for whose in sorted(sums)  # In one order, workers can't deadlock.
        ]
        if rows:
            insert = db.insert(table, unless=["minute", *key], adding=["done", "failed"])
            connection.execute(insert, rows)
