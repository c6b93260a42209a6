"""The bulk run of hooks.py, with a handler that takes its items in lists."""

from sqlalchemy import select

from benchmarks import work
from benchmarks.load import Figures, Load
from benchmarks.timing import timed
from benchmarks.with_corral.common import installer, workers
from benchmarks.work import ProductionAccount
from corral import App, Context

WORKERS = workers(__name__)
install = installer(__name__)

app = App(work.SESSIONS["hooks"])


@app.bulk(over=select(ProductionAccount), database_only=True, batch=work.CHUNK)
def modify(ctx: Context, accounts: list[ProductionAccount]) -> None:
    for account in accounts:
        work.modify(ctx.session, account)


def measure(load: Load) -> Figures:
    return timed(load, lambda _: modify.start().result)
