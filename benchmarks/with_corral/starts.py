"""Clients whose transactions each start a run, or insert the rows of a start by hand.

No worker runs. Each client is a process, so that only the database can make one wait for another.
"""

import multiprocessing
import secrets
import time
from functools import cache
from multiprocessing.pool import Pool
from threading import Barrier
from typing import Any

from sqlalchemy import MetaData, Table, func, select
from sqlalchemy.orm import Session

from benchmarks.load import Figures, Load
from benchmarks.with_corral.common import installer
from benchmarks.work import engine
from corral import App, Context

WORKERS: list[list[str]] = []
install = installer(__name__)

app = App()
together: Barrier


@app.action
def greet(ctx: Context, number: int) -> None:
    pass


@cache
def tables() -> list[Table]:
    metadata = MetaData(schema="corral_data")
    return [Table(name, metadata, autoload_with=engine) for name in ("runs", "outbox")]


@cache
def pattern() -> list[tuple[Table, dict[str, Any]]]:
    """What the first start stored, without the values that the database would fill in."""
    found = []
    with engine.connect() as connection:
        for table in tables():
            first = select(table).order_by(*table.primary_key).limit(1)
            row = connection.execute(first).mappings().one()
            given = [column.name for column in table.c if column.server_default is None]
            found.append((table, {name: row[name] for name in given if row[name] is not None}))
    return found


def insert(session: Session, number: int) -> None:
    old, new = pattern()[0][1]["id"], secrets.token_hex(10)
    for table, row in pattern():
        values = {k: v.replace(old, new) if isinstance(v, str) else v for k, v in row.items()}
        session.execute(table.insert(), values)


def start(session: Session, number: int) -> None:
    greet.using(session=session).start(number=number)


def join(barrier: Barrier) -> None:
    global together
    together = barrier


def client(load: Load) -> tuple[float, float]:
    store = start if load.kind == "start" else insert
    together.wait()
    began = time.time()
    for number in range(load.per_account):
        with Session(engine) as session, session.begin():
            store(session, number)
    return began, time.time()


@cache
def clients(count: int) -> Pool:
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])
    return context.Pool(count, join, [context.Barrier(count)])


def counts() -> list[int]:
    with engine.connect() as connection:
        return [connection.scalar(select(func.count()).select_from(each)) for each in tables()]


def measure(load: Load) -> Figures:
    before = counts()
    began, ended = zip(*clients(load.keys).map(client, [load] * load.keys, 1), strict=True)
    if counts() != [count + load.items for count in before]:
        raise RuntimeError("A transaction did not store one row in each table.")
    return {"seconds": max(ended) - min(began)}


def warm_up(load: Load) -> None:
    greet.start(number=0)
    measure(load.resized(5 * load.keys))
