"""A bulk run whose sessions have a soft-delete hook, on a table with triggers."""

from sqlalchemy import select

from benchmarks import work
from benchmarks.load import Figures, Load
from benchmarks.timing import timed
from benchmarks.with_corral.common import installer, workers
from benchmarks.work import ProductionAccount
from corral import App, Context

WORKERS = workers(__name__)
install = installer(__name__)

app = App(work.SESSIONS["triggers"])


@app.bulk(over=select(ProductionAccount), database_only=True)
def modify(ctx: Context, account: ProductionAccount) -> None:
    work.modify(ctx.session, account)


def measure(load: Load) -> Figures:
    return timed(load, lambda _: modify.start().result)
