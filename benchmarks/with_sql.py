"""A floor: the whole change as one statement, with no handler."""

from sqlalchemy import text

from benchmarks.load import Figures, Load
from benchmarks.timing import timed
from benchmarks.work import engine

WORKERS: list[list[str]] = []
STATEMENTS = {
    "modify": "UPDATE accounts SET balance = balance + 1",
    "copy": "INSERT INTO copies SELECT id, name, balance FROM accounts",
    "delete": "DELETE FROM accounts",
}


def install() -> None:
    pass


def start(load: Load) -> None:
    with engine.begin() as connection:
        connection.execute(text(STATEMENTS[load.kind]))


def measure(load: Load) -> Figures:
    return timed(load, start, blocks=True)
