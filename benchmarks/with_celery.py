"""Celery on Redis, with no result backend and nothing written to Redis's disk."""

import os
import sys

from celery import Celery

from benchmarks.load import Figures, Load
from benchmarks.timing import timed
from benchmarks.work import jobs, perform

POOL = ["--pool=solo"]
COUNT = 2
WORKERS = [
    [
        *(sys.executable, "-m", "celery", "--app", __name__, "--quiet", "worker", *POOL),
        *(f"--hostname=worker{number}", "--without-gossip", "--without-mingle"),
        "--without-heartbeat",
    ]
    for number in range(COUNT)
]

app = Celery(broker=os.environ["BENCHMARK_REDIS_URL"])
app.conf.update(task_ignore_result=True, worker_prefetch_multiplier=4)
job = app.task(perform, name="job")


def install() -> None:
    pass


def start(load: Load) -> None:
    # Celery sends messages one at a time, in a `group` too. One producer is its cheapest way.
    with app.producer_or_acquire() as producer:
        for arguments in jobs(load):
            job.apply_async(arguments, producer=producer)


def measure(load: Load) -> Figures:
    return timed(load, start)
