"""A floor: the peers' jobs in a plain loop, in one process, with no queue and no record."""

from benchmarks.load import Figures, Load
from benchmarks.timing import timed
from benchmarks.work import jobs, perform

WORKERS: list[list[str]] = []


def install() -> None:
    pass


def start(load: Load) -> None:
    for arguments in jobs(load):
        perform(*arguments)


def measure(load: Load) -> Figures:
    return timed(load, start, blocks=True)
