"""A floor: the peers' jobs in a plain loop, in one process, with no queue and no record."""

from benchmarks.scenarios import Load
from benchmarks.work import jobs, perform

WORKERS: list[list[str]] = []


def install() -> None:
    pass


def start(load: Load) -> None:
    for arguments in jobs(load):
        perform(*arguments)
