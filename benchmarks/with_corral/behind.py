"""One tenant's jobs arrive one by one, from the moment when another has committed a backlog.

Both use the same task and the same keys. The backlog is left to drain.
"""

import time
from contextvars import ContextVar

from benchmarks import table, work
from benchmarks.load import Figures, Load
from benchmarks.with_corral.common import installer, trickle, waits, workers
from corral import App, Context

WORKERS = workers(__name__)
install = installer(__name__)
BACKLOG_FOR_A_JOB = 500

tenant: ContextVar[str] = ContextVar("tenant")
app = App(tenant=tenant)


@app.action
def credit(ctx: Context, user: int, account_id: int, place: int) -> float:
    began = time.time()
    work.post(ctx.session, account_id, place)
    return began


@app.queue("ledger", key="user").task
def post(ctx: Context, user: int, account_id: int, place: int) -> float:
    return credit.fn(ctx, user, account_id, place)


def jobs(load: Load) -> list[dict[str, int]]:
    return [
        {"user": user, "account_id": account_id, "place": place}
        for place in range(load.per_account)
        for user, account_id in enumerate(load.ids)
    ]


def warm_up(load: Load) -> None:
    task = post if load.kind == "queue" else credit
    few = Load(load.kind, min(200, len(load.ids)), first_id=load.first_id)
    table.fill(few)
    for run in task.using(context={"tenant": "early"}).start_many(jobs(few)):
        run.result()
    table.check(few)
    table.empty()


def measure(load: Load) -> Figures:
    task = post if load.kind == "queue" else credit
    count = max(2, load.items // BACKLOG_FOR_A_JOB)
    # Negative ids are no backlog's, in this round or a later one.
    few = Load(load.kind, count, first_id=-load.first_id - count)
    table.fill(load)
    table.fill(few)
    arrivals = jobs(few)
    task.using(context={"tenant": "large"}).start_many(jobs(load))
    started = trickle(task.using(context={"tenant": "small"}), arrivals)
    left = load.items - table.done_so_far(load)
    if left < load.items / 2:
        raise RuntimeError(f"Only {left:,} jobs of the backlog were left at the last start.")
    figures = waits(started)
    if table.done_so_far(few) != count:
        raise RuntimeError("The result is wrong: a job is complete, and its change is missing.")
    return figures | {"backlog_left": load.items - table.done_so_far(load)}
