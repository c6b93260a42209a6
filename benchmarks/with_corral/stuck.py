"""A queue with a job for each key, beside older jobs that wait in its paused and held lines."""

from collections.abc import Callable

from benchmarks import work
from benchmarks.load import Figures, Load
from benchmarks.timing import timed
from benchmarks.with_corral.common import installer, start_many, workers
from corral import App, Context

WORKERS = workers(__name__)
install = installer(__name__)
JOBS_IN_A_LINE = 100

app = App()
ledger = app.queue("ledger", key="account_id", on_failure="hold")


@ledger.task
def post(ctx: Context, account_id: int, place: int) -> None:
    work.post(ctx.session, account_id, place)


@ledger.task
def fail(ctx: Context, account_id: int) -> None:
    raise ValueError("This job holds its line.")


@ledger.task
def wait(ctx: Context, account_id: int) -> None:
    pass


def start(load: Load) -> Callable[[], object]:
    return start_many(post, ({"account_id": key, "place": 0} for key in load.ids))[-1].result


def warm_up(load: Load) -> None:
    if load.crowded:
        # Half as many stuck lines as keys. Negative keys are no account's.
        keys = range(-max(2, load.items // 2), 0)
        for key in keys[::2]:
            ledger.pause(key)
        heads = start_many(fail, ({"account_id": key} for key in keys[1::2]))
        start_many(wait, ({"account_id": key} for _ in range(JOBS_IN_A_LINE) for key in keys))
        for head in heads:
            head.wait()
    timed(load.resized(min(load.items, 200)), start)


def measure(load: Load) -> Figures:
    figures = timed(load, start)
    if app.list_runs(task="wait", status="complete", limit=1):
        raise RuntimeError("A job ran in a line that is paused or held.")
    return figures
