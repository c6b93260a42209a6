"""Corral, with default options wherever the scenario does not name one."""

import asyncio
import os
import random
import subprocess
import sys
import time
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path

from pydantic import BaseModel
from sqlalchemy import select
from sqlalchemy.orm import Session
from temporalio.client import Client

from benchmarks import work
from benchmarks.scenarios import Load
from benchmarks.work import Account, Copy, engine
from corral import App, Context, Next, Run

COMMAND = [str(Path(sys.executable).with_name("corral")), "--app", __file__]
# SQLite has one writer, and there Corral's default is one process.
WORKERS = [[*COMMAND, "worker", "--processes", "1" if engine.dialect.name == "sqlite" else "2"]]

app = App()
ledger = app.queue("ledger", key="account_id")


class Row(BaseModel):
    id: int
    name: str
    balance: int


@app.bulk(over=select(Account))
def each(ctx: Context, account: Account) -> None:
    work.modify(ctx.session, account)


@app.bulk(over=select(Account), database_only=True)
def modify(ctx: Context, account: Account) -> None:
    work.modify(ctx.session, account)


@app.bulk(over=select(Account), database_only=True)
def copy(ctx: Context, account: Account) -> None:
    work.copy(ctx.session, account)


@app.bulk(over=select(Account), database_only=True)
def delete(ctx: Context, account: Account) -> None:
    work.delete(ctx.session, account)


@app.bulk(database_only=True)
def insert(ctx: Context, row: Row) -> None:
    ctx.session.add(Copy(id=row.id, name=row.name, balance=row.balance))


@app.chain(max_iterations=None)
def step(ctx: Context, account_id: int, place: int, steps: int) -> Next | None:
    work.post(ctx.session, account_id, place)
    if place + 1 == steps:
        return None
    return step.next(account_id=account_id, place=place + 1, steps=steps)


@app.chain
def daily(ctx: Context, account_id: int) -> Next:
    work.modify(ctx.session, ctx.session.get_one(Account, account_id))
    return daily.using(after=timedelta(days=1)).next(account_id=account_id)


@ledger.task
def post(ctx: Context, account_id: int, place: int) -> None:
    work.post(ctx.session, account_id, place)


@app.action
def clock(ctx: Context) -> float:
    return time.time()


def install() -> None:
    subprocess.run([*COMMAND, "migrate"], stdout=sys.stderr, check=True)


def start(load: Load) -> Callable[[], object] | None:
    run: Run
    if load.kind == "idle":
        with Session(engine) as session, session.begin():
            for account_id in load.ids:
                daily.using(session=session).start(account_id=account_id)
        return None
    if load.kind == "queue":
        with Session(engine) as session, session.begin():
            for _, account_id, place in work.jobs(load):
                run = post.using(session=session).start(account_id=account_id, place=place)
    elif load.kind == "chain":
        run = step.start(account_id=load.first_id, place=0, steps=load.items)
    elif load.kind == "file":
        run = insert.using(over=work.CSV_FILE).start()
    else:
        run = {"each": each, "modify": modify, "copy": copy, "delete": delete}[load.kind].start()
    return lambda: run.result(timeout=120)


def latency_ms(samples: int) -> list[float]:
    """For each of some lone jobs, the time from the call to commit until the handler begins."""
    found = []
    for _ in range(samples):
        with Session(engine) as session:
            run = clock.using(session=session).start()
            committing = time.time()
            session.commit()
        # The pause keeps the wait for the result off the cores, and out of step with any poll.
        time.sleep(random.uniform(0.25, 0.45))
        found.append(1000 * (run.result(timeout=60) - committing))
    return found


def largest_history() -> dict[str, int]:
    """The most events and the most bytes in the history of any workflow run on the server."""

    async def look() -> dict[str, int]:
        client = await Client.connect(os.environ["TEMPORAL_ADDRESS"])
        runs = [
            (await client.get_workflow_handle(run.id, run_id=run.run_id).describe()).raw_info
            async for run in client.list_workflows()
        ]
        return {
            "history_events": max(run.history_length for run in runs),
            "history_bytes": max(run.history_size_bytes for run in runs),
        }

    return asyncio.run(look())
