"""More high calls than the slots can take, and low ones that were started behind them."""

import time
from dataclasses import replace

from sqlalchemy.orm import Session

from benchmarks import table, work
from benchmarks.load import Figures, Load
from benchmarks.with_corral.common import installer, workers
from corral import App, Context

WORKERS = workers(__name__)
install = installer(__name__)
CALL_SECONDS = 0.2  # long enough that the slots run out before the processor does
HIGH_FOR_A_LOW = 4

app = App()


@app.action
def call(ctx: Context, account_id: int) -> tuple[float, float]:
    began = time.time()
    time.sleep(CALL_SECONDS)
    work.post(ctx.session, account_id, 0)
    return began, time.time()


@app.queue("calls", key="account_id").task
def call_in_line(ctx: Context, account_id: int) -> tuple[float, float]:
    return call.fn(ctx, account_id)


def measure(load: Load) -> Figures:
    """The figures end with the last high call. They omit the first fifth, while the slots fill."""
    task = call_in_line if load.kind == "queue" else call
    both = replace(load, items=load.items + 1 + load.items // HIGH_FOR_A_LOW)
    jobs = [{"account_id": account_id} for account_id in both.ids]
    table.fill(both)
    with Session(work.engine) as session, session.begin():
        runs = task.using(session=session, priority="high").start_many(jobs[: load.items])
        runs += task.using(session=session, priority="low").start_many(jobs[load.items :])
    table.wait_for_last_commit(both)
    calls = [run.result() for run in runs]
    table.check(both)
    table.empty()
    high = sorted(began for began, _ in calls[: load.items])[load.items // 5 :]
    first, last = high[0], high[-1]
    low = sum(first < began < last for began, _ in calls[load.items :])
    busy = sum(max(0, min(ended, last) - max(began, first)) for began, ended in calls)
    return {
        "low_percent": 100 * low / (low + len(high)),
        "calls_at_once": busy / (last - first) if busy else 0,
    }
