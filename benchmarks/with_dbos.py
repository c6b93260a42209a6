"""DBOS: a workflow for each job, and one workflow of sequential steps for a chain.

The handler is a plain step, which is at least once. A datasource transaction would make it
exactly once, at the price of a further write.
"""

import os
import threading
from functools import cache

from dbos import DBOS, DBOSClient, EnqueueOptions, run_dbos_database_migrations
from sqlalchemy.orm import Session

from benchmarks.load import Figures, Load
from benchmarks.timing import timed
from benchmarks.work import LINES, URL, engine, jobs, perform, two_workers

WORKERS = two_workers(__name__)
CONCURRENCY = 8
POLL_SECONDS = 0.01

step = DBOS.step(name="step")(perform)


@DBOS.workflow(name="job")
def job(kind: str, account_id: int, number: int) -> None:
    step(kind, account_id, number)


@DBOS.workflow(name="chain")
def chain(account_id: int, steps: int) -> None:
    for place in range(steps):
        step("post", account_id, place)


def work() -> None:
    DBOS(
        config={
            "name": "benchmark",
            "system_database_url": URL,
            "executor_id": str(os.getpid()),
            "application_version": "1",
            "log_level": "ERROR",
        }
    )
    DBOS.launch()
    DBOS.register_queue(
        "jobs",
        worker_concurrency=CONCURRENCY,
        partition_concurrency=1 if LINES else None,
        polling_interval_sec=POLL_SECONDS,
    )
    threading.Event().wait()


@cache
def client() -> DBOSClient:
    return DBOSClient(system_database_url=URL, application_name="benchmark")


def install() -> None:
    run_dbos_database_migrations(URL)


def start(load: Load) -> None:
    if load.kind == "chain":
        client().enqueue(
            {"queue_name": "jobs", "workflow_name": "chain"}, load.first_id, load.items
        )
        return
    # DBOS has no batch enqueue. One transaction for all is its cheapest way.
    with Session(engine) as session, session.begin():
        for number, arguments in enumerate(jobs(load)):
            options: EnqueueOptions = {"queue_name": "jobs", "workflow_name": "job"}
            if load.kind == "queue":
                options["queue_partition_key"] = str(arguments[1])
                # Jobs enqueued in the same millisecond are taken in the order of their ids.
                options["workflow_id"] = f"{load.first_id}-{number:09}"
            client().enqueue_in_transaction(session, options, *arguments)


def measure(load: Load) -> Figures:
    return timed(load, start)
