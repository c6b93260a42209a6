"""Statement runs and their undos, timed until the caller knows that they are complete."""

import time

from sqlalchemy import Delete, Insert, Update, delete, insert, select, update

from benchmarks import table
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


@app.statement(undoable=True)
def remove_undoably() -> Delete:
    return delete(Account)


TASKS = {
    ("modify", False): modify,
    ("modify", True): modify_undoably,
    ("copy", False): copy,
    ("delete", False): remove,
    ("delete", True): remove_undoably,
}


def start(load: Load) -> None:
    TASKS[load.kind, load.undoable].start().result()


def warm_up(load: Load) -> None:
    try_out(TASKS[load.kind, load.undoable], load)


def measure(load: Load) -> Figures:
    return timed_undo(load) if load.undo else timed(load, start, blocks=True)


def timed_undo(load: Load) -> Figures:
    table.fill(load)
    run = TASKS[load.kind, True].start()
    run.result()
    table.check(load)
    table.settle()
    began = time.perf_counter()
    run.undo().result()
    seconds = time.perf_counter() - began
    table.check(load, undone=True)
    table.empty()
    return {"seconds": seconds}
