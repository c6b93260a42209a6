"""The obvious design on Temporal: a child workflow for each item, with one activity in it."""

import asyncio
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import cache

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from benchmarks.load import Figures, Load
from benchmarks.timing import timed
from benchmarks.work import jobs, perform, two_workers

WORKERS = two_workers(__name__)
THREADS = 16
# A workflow may have 2,000 children pending. The history's limit ends it at about 16,000 items.
WINDOW = 1_000

runner = asyncio.Runner()


@activity.defn
def modify(account_id: int) -> None:
    perform("each", account_id, 0)


@workflow.defn
class Child:
    @workflow.run
    async def run(self, account_id: int) -> None:
        await workflow.execute_activity(
            modify, account_id, start_to_close_timeout=timedelta(minutes=1)
        )


@workflow.defn
class Parent:
    @workflow.run
    async def run(self, ids: list[int]) -> None:
        for low in range(0, len(ids), WINDOW):
            window = ids[low : low + WINDOW]
            await asyncio.gather(*(workflow.execute_child_workflow(Child.run, i) for i in window))


@cache
def client() -> Client:
    return runner.run(Client.connect(os.environ["TEMPORAL_ADDRESS"]))


def work() -> None:
    async def serve(client: Client) -> None:
        await Worker(
            client,
            task_queue="benchmark",
            workflows=[Parent, Child],
            activities=[modify],
            activity_executor=ThreadPoolExecutor(THREADS),
            max_concurrent_activities=THREADS,
            workflow_runner=UnsandboxedWorkflowRunner(),  # spares each child the sandbox's imports
        ).run()

    runner.run(serve(client()))


def install() -> None:
    pass


def start(load: Load) -> Callable[[], object]:
    ids = [account_id for _, account_id, _ in jobs(load)]
    parent = runner.run(
        client().start_workflow(Parent.run, ids, id=f"from-{ids[0]}", task_queue="benchmark")
    )
    return lambda: runner.run(parent.result())


def measure(load: Load) -> Figures:
    return timed(load, start)
