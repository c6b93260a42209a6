"""Clients start a debounced job for each key again and again, each start in its own transaction."""

import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks import table
from benchmarks.load import Figures, Load
from benchmarks.with_corral.common import installer, workers
from benchmarks.work import Account
from corral import App, Context, Run

WORKERS = workers(__name__)
install = installer(__name__)
CLIENTS = 4

app = App()


@app.queue("search", key="account_id").task(debounce=5)
def reindex(ctx: Context, account_id: int, version: int) -> None:
    """Only a last call with the newest arguments leaves the balance that the check expects."""
    ctx.session.get_one(Account, account_id).balance = version


def measure(load: Load) -> Figures:
    def edit(ids: range) -> list[Run]:
        return [reindex.start(key, n + 1) for n in range(load.per_account) for key in ids]

    table.fill(load)
    began = time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as clients:
        started = list(clients.map(edit, (load.ids[n::CLIENTS] for n in range(CLIENTS))))
    enqueued, ended = time.perf_counter(), table.wait_for_last_commit(load)
    infos = [run.wait() for runs in started for run in runs]
    if any(info.status != "complete" for info in infos):
        raise RuntimeError("The result is wrong: a start was not served.")
    table.check(load)
    table.empty()
    calls = sum(info.workload.calls for info in infos)
    return {"seconds": ended - began, "enqueue_seconds": enqueued - began, "calls": calls}
