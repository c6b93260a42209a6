"""Chains, queues and actions whose calls may share a commit."""

from benchmarks.load import Figures, Load
from benchmarks.timing import timed
from benchmarks.with_corral import jobs
from benchmarks.with_corral.common import installer, workers
from corral import App

WORKERS = workers(__name__)
install = installer(__name__)

app = App()
start = jobs.define(app, database_only=True)


def measure(load: Load) -> Figures:
    return timed(load, start)
