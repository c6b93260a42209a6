"""Leases the outbox's rows tenant by tenant, without reading through any backlog that is due."""

from __future__ import annotations

import json
from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import Integer, Select, Text, Update, bindparam, literal_column, select

from corral.db.caching import per_database
from corral.db.database import Database
from corral.store import outbox
from corral.store.outbox import Wake, Which

_MOST_SHARES = 10_000


class Share(NamedTuple):
    """The rows of one queue or task and one priority, among the relay's or in their overflow."""

    name: str
    which: Which


def shares(db: Database, which: Which, now: datetime) -> list[Share]:
    """Those in which the relay has rows to deliver."""
    given = outbox.parameters(now) | {"first": "", "most": _MOST_SHARES}
    return [
        Share(row["value"], which) for row in db.read_at_once(_values(db, which, "share"), given)
    ]


def tenants(db: Database, share: Share, now: datetime, after: str, most: int) -> list[str]:
    """The next tenants that have free rows. After the last in the alphabet comes the first."""

    def starting_at(first: str) -> list[str]:
        given = outbox.parameters(now) | {"its_share": share.name, "first": first, "most": most + 1}
        rows = db.read_at_once(_values(db, share.which, "tenant"), given)
        return [row["value"] for row in sorted(rows, key=lambda row: row["place"])]

    found = starting_at(after)
    later = [each for each in found if each != after]
    if len(later) < most:
        later += starting_at("") if after else found
    return list(dict.fromkeys(later))[:most]


def lease(
    db: Database, share: Share, now: datetime, whose: Sequence[str], each: int, most: int
) -> list[Wake]:
    """The first `each` rows of every tenant in `whose`, until it has `most`."""
    given = {"its_share": share.name, "tenants": json.dumps(whose), "each": each, "most": most}
    return outbox.lease_by(db, _lease(db, share.which), now, given) if whose else []


def _in_share(table: Any, which: Which) -> Any:
    column = table.c.overflow if which == "overflow" else table.c.share
    return column == bindparam("its_share", type_=Text)


@per_database
def _values(db: Database, which: Which, column: str) -> Select[Any]:
    """The column's distinct values from `first` on. It finds each with one step in an index."""

    def least(after: Any = None) -> Any:
        table = db.tables.outbox.alias()
        value = table.c[column]
        query = select(value).where(*outbox.is_waiting(table, which))
        query = query.where(_in_share(table, which)) if column == "tenant" else query
        is_next = value >= bindparam("first", type_=Text) if after is None else value > after
        query = query.where(is_next).order_by(value).limit(literal_column("1"))
        return query.correlate_except(table).scalar_subquery()

    one = literal_column("1", Integer)
    found = select(least().label("value"), one.label("place")).cte("steps", recursive=True)
    goes_on = found.c.value.is_not(None), found.c.place < bindparam("most", type_=Integer)
    found = found.union_all(select(least(found.c.value), found.c.place + one).where(*goes_on))
    return select(found).where(found.c.value.is_not(None))


@per_database
def _lease(db: Database, which: Which) -> Update:
    whose, own = db.texts("tenants"), db.tables.outbox.alias()
    # Only one index gives a range of tenants in order. For an equality, the planner may choose
    # another, and read all of somebody else's backlog.
    first = select(own.c.seq).where(own.c.tenant.between(whose.c.value, whose.c.value))
    first = first.where(_in_share(own, which), *outbox.is_waiting(own, which))
    first = first.order_by(own.c.tenant, *([] if which == "overflow" else [own.c.due]), own.c.seq)
    first = first.limit(bindparam("each", type_=Integer)).with_for_update(skip_locked=True)
    some = db.for_each(whose, db.tables.outbox.c.seq, first)
    return outbox.leasing(db, some.limit(bindparam("most", type_=Integer)))
