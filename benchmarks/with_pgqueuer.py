"""PgQueuer on asyncpg and uvloop.

It orders by entrypoint, not by key, so each key gets an entrypoint with `concurrency_limit=1`.
That needs the number of keys before the workers start, which the other systems do not.
"""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import cache

import asyncpg
import uvloop
from pgqueuer import AsyncpgDriver, Job, Queries, QueueManager

from benchmarks.load import Figures, Load
from benchmarks.timing import timed
from benchmarks.work import DSN, LINES, jobs, perform, two_workers

WORKERS = two_workers(__name__)
ENTRYPOINTS = LINES or 1
THREADS = 2
# A line moves on only once a batch of finished jobs is reported, so one line needs batches of one.
BATCH = 1 if LINES == 1 else 10
POLL_SECONDS = 0.1

runner = asyncio.Runner(loop_factory=uvloop.new_event_loop)


@cache
def queries() -> Queries:
    return Queries(AsyncpgDriver(runner.run(asyncpg.connect(DSN))))


async def job(job: Job) -> None:
    await asyncio.to_thread(perform, *json.loads(job.payload))


def work() -> None:
    runner.get_loop().set_default_executor(ThreadPoolExecutor(THREADS))
    manager = QueueManager(queries())
    for line in range(ENTRYPOINTS):
        manager.entrypoint(f"line{line}", concurrency_limit=1 if LINES else 0)(job)
    runner.run(
        manager.run(
            dequeue_timeout=timedelta(seconds=POLL_SECONDS),
            batch_size=BATCH,
            max_concurrent_tasks=2 * BATCH,
        )
    )


def install() -> None:
    runner.run(queries().install())


def start(load: Load) -> None:
    batch = list(jobs(load))
    runner.run(
        queries().enqueue(
            [f"line{account_id % ENTRYPOINTS}" for _, account_id, _ in batch],
            [json.dumps(arguments).encode() for arguments in batch],
            [0] * len(batch),
        )
    )


def measure(load: Load) -> Figures:
    return timed(load, start)
