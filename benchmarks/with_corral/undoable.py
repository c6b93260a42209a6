"""The same `database_only` handler, with and without a record of the old values."""

from sqlalchemy import select

from benchmarks import work
from benchmarks.load import Figures, Load
from benchmarks.timing import timed
from benchmarks.with_corral.common import installer, try_out, workers
from benchmarks.work import Account
from corral import App, Context

WORKERS = workers(__name__)
install = installer(__name__)

app = App()


@app.bulk(over=select(Account), database_only=True)
def modify(ctx: Context, account: Account) -> None:
    work.modify(ctx.session, account)


@app.bulk(over=select(Account), database_only=True, undoable=True)
def modify_undoably(ctx: Context, account: Account) -> None:
    work.modify(ctx.session, account)


def warm_up(load: Load) -> None:
    try_out(modify_undoably if load.undoable else modify, load)


def measure(load: Load) -> Figures:
    task = modify_undoably if load.undoable else modify
    return timed(load, lambda _: task.start().result)
