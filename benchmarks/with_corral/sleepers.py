"""Chains that have made their first step, and sleep until the second."""

import time
from datetime import UTC, datetime, timedelta

import psutil

from benchmarks import table, work
from benchmarks.load import Figures, Load
from benchmarks.with_corral.common import installer, start_many, workers
from corral import App, Context, Next

WORKERS = workers(__name__)
install = installer(__name__)
IDLE_SECONDS = 5
LEAST_NOTICE_SECONDS = 5

app = App()


@app.chain
def step(ctx: Context, account_id: int, due: datetime | None) -> Next | None:
    work.post(ctx.session, account_id, place=0 if due else 1)
    return step.using(at=due).next(account_id=account_id, due=None) if due else None


def put_to_sleep(load: Load, seconds: float) -> datetime:
    table.fill(load)
    due = datetime.now(UTC) + timedelta(seconds=seconds)
    start_many(step, ({"account_id": key, "due": due} for key in load.ids))
    table.wait_for_last_commit(load)
    return due


def wait_for_second_steps(load: Load) -> float:
    both = Load(load.kind, 2 * load.items, keys=load.items, first_id=load.first_id)
    table.wait_for_last_commit(both)
    ended = time.time()
    table.check(both)
    table.empty()
    return ended


def warm_up(load: Load) -> None:
    if load.kind == "idle":
        put_to_sleep(load, 86_400)
        table.check(load)
    else:
        put_to_sleep(load.resized(10), 0)
        wait_for_second_steps(load.resized(10))


def measure(load: Load) -> Figures:
    if load.kind == "idle":
        time.sleep(IDLE_SECONDS)  # the rig counts the processor time
        return {}
    due = put_to_sleep(load, LEAST_NOTICE_SECONDS + load.notice * load.items).timestamp()
    if time.time() > due - 1:
        raise RuntimeError("The first steps were not over in time. Raise the scenario's notice.")
    time.sleep(due - 1 - time.time())
    busy = psutil.cpu_percent(interval=0.9)  # high if chains were still on their way to sleep
    table.check(load)
    ended = wait_for_second_steps(load)
    return {"seconds": ended - due, "machine_percent_before": busy}
