"""A handler that does nothing but report its progress, while its worker stores the reports."""

import time

from benchmarks.load import Figures, Load
from benchmarks.with_corral.common import installer, workers
from corral import App, Context, RunProgress

WORKERS = workers(__name__)
install = installer(__name__)

app = App()


@app.action
def export(ctx: Context, pages: int) -> float:
    began = time.perf_counter()
    for page in range(1, pages + 1):
        ctx.progress(page, pages, "rendering")
    return time.perf_counter() - began


def measure(load: Load) -> Figures:
    run = export.start(pages=load.items)
    seconds = run.result()
    if run.info().progress != RunProgress(done=load.items, total=load.items, note="rendering"):
        raise RuntimeError("The run does not show its last report.")
    return {"seconds": seconds, "call_us": 1e6 * seconds / load.items}


def warm_up(load: Load) -> None:
    measure(load.resized(1_000))
