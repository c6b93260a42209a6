"""Statement runs, timed until the caller knows that they are complete."""

from sqlalchemy import Delete, Insert, Update, delete, insert, select, update

from benchmarks.load import Figures, Load
from benchmarks.timing import timed
from benchmarks.with_corral.common import installer, try_out, workers
from benchmarks.work import Account, Copy
from corral import App

WORKERS = workers(__name__)
install = installer(__name__)

app = App()


@app.statement
def modify() -> Update:
    return update(Account).values(balance=Account.balance + 1)


@app.statement(undoable=True)
def modify_undoably() -> Update:
    return update(Account).values(balance=Account.balance + 1)


@app.statement
def copy() -> Insert:
    rows = select(Account.id, Account.name, Account.balance)
    return insert(Copy).from_select(["id", "name", "balance"], rows)


@app.statement
def remove() -> Delete:
    return delete(Account)


TASKS = {
    ("modify", False): modify,
    ("modify", True): modify_undoably,
    ("copy", False): copy,
    ("delete", False): remove,
}


def start(load: Load) -> None:
    TASKS[load.kind, load.undoable].start().result()


def warm_up(load: Load) -> None:
    try_out(TASKS[load.kind, load.undoable], load)


def measure(load: Load) -> Figures:
    return timed(load, start, blocks=True)
