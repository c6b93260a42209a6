"""A bulk run whose sessions have a flush hook, on a table that has a trigger."""

from sqlalchemy import select

from benchmarks import work
from benchmarks.load import Figures, Load
from benchmarks.timing import timed
from benchmarks.with_corral.common import installer, workers
from benchmarks.work import Account
from corral import App, Context

WORKERS = workers(__name__)
install = installer(__name__)

app = App(work.hooked_sessions)


@app.bulk(over=select(Account), database_only=True)
def modify(ctx: Context, account: Account) -> None:
    work.modify(ctx.session, account)


def measure(load: Load) -> Figures:
    return timed(load, lambda _: modify.start().result)
