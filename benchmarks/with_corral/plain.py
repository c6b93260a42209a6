"""Bulk runs, chains, queues and actions, on a model with no hooks or triggers."""

import asyncio
import os
import time
from collections.abc import Callable

from pydantic import BaseModel
from sqlalchemy import select
from temporalio.client import Client

from benchmarks import work
from benchmarks.load import Figures, Load
from benchmarks.timing import timed
from benchmarks.with_corral import jobs
from benchmarks.with_corral.common import installer, latencies, workers
from benchmarks.work import Account, Copy
from corral import App, Context

WORKERS = workers(__name__)
install = installer(__name__)

app = App()
start_jobs = jobs.define(app)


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


@app.action
def clock(ctx: Context, number: int) -> float:
    return time.time()


def start(load: Load) -> Callable[[], object]:
    if load.kind in ("queue", "action", "chain"):
        return start_jobs(load)
    if load.kind == "file":
        run = insert.using(over=work.CSV_FILE).start()
    elif load.kind == "paced":
        run = modify.using(interval=0.001).start()
    else:
        run = {"each": each, "modify": modify, "copy": copy, "delete": delete}[load.kind].start()
    return run.result


def measure(load: Load) -> Figures:
    if load.kind == "latency":
        return latencies(clock, load)
    return timed(load, start) | (largest_history() if load.history else {})


def largest_history() -> Figures:
    """The most events and the most bytes in the history of any workflow run on the server."""

    async def look() -> Figures:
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
