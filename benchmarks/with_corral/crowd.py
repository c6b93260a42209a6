"""Quick jobs beside a run that conflicts, 12 paced runs, 4 hung jobs and starts due next month."""

import time
from datetime import timedelta

from benchmarks import table
from benchmarks.load import Figures, Load
from benchmarks.timing import writing
from benchmarks.with_corral.common import installer, latencies, start_many, workers
from benchmarks.work import Account
from corral import App, Context

WORKERS = workers(__name__)
install = installer(__name__)
REMINDERS_FOR_A_JOB = 100

app = App()
jobs = app.queue("jobs", key="number")


@jobs.task
def clock(ctx: Context, number: int) -> float:
    return time.time()


@jobs.task(timeout=3_600)
def hang(ctx: Context, number: int) -> None:
    time.sleep(3_600)


@app.bulk
def conflict(ctx: Context, item: int, account_id: int) -> None:
    account = ctx.session.get_one(Account, account_id)
    time.sleep(1.5)
    account.balance += 1


@app.bulk(interval=1)
def paced(ctx: Context, item: int) -> None:
    pass


@app.action
def remind(ctx: Context, number: int) -> None:
    pass


def warm_up(load: Load) -> None:
    latencies(clock, load.resized(3))


def measure(load: Load) -> Figures:
    account = Load("modify", 1, first_id=load.first_id)
    table.fill(account)
    with writing(account.ids, clients=1, pause=0.3):
        crowd = [conflict.using(over=range(10_000)).start(account_id=account.first_id)]
        crowd += [paced.using(over=range(10_000)).start() for _ in range(12)]
        crowd += [hang.start(number=-number) for number in range(1, 5)]
        while any(run.info().started_at is None for run in crowd):
            time.sleep(0.2)
        # The first quick job comes straight after these, while Corral may still be taking them in.
        reminders = ({"number": number} for number in range(REMINDERS_FOR_A_JOB * load.items))
        start_many(remind, reminders, after=timedelta(days=30))
        figures = latencies(clock, load)
    if any(run.info().finished_at for run in crowd):
        raise RuntimeError("A run of the crowd ended before the last quick job.")
    for run in crowd:
        run.cancel()
    return figures
