"""Procrastinate, whose `lock` runs the jobs of a key one at a time and in order."""

import uvloop
from procrastinate import App, PsycopgConnector, SyncPsycopgConnector

from benchmarks.load import Figures, Load
from benchmarks.timing import timed
from benchmarks.work import DSN, LINES, jobs, perform, two_workers

WORKERS = two_workers(__name__)
# With more slots than lines, a worker finds the next job only by polling.
CONCURRENCY = LINES or 4
POLL_SECONDS = 0.1

app = App(connector=SyncPsycopgConnector(conninfo=DSN))
job = app.task(name="job")(perform)


def work() -> None:
    async def serve() -> None:
        with app.replace_connector(PsycopgConnector(conninfo=DSN, max_size=CONCURRENCY + 4)):
            async with app.open_async():
                await app.run_worker_async(
                    concurrency=CONCURRENCY,
                    fetch_job_polling_interval=POLL_SECONDS,
                    delete_jobs="never",
                )

    uvloop.run(serve())


def install() -> None:
    app.open()
    app.schema_manager.apply_schema()


def start(load: Load) -> None:
    app.job_manager.batch_defer_jobs(
        [
            job.configure(lock=str(account_id) if load.kind == "queue" else None).make_new_job(
                kind=kind, account_id=account_id, number=number
            )
            for kind, account_id, number in jobs(load)
        ]
    )


def measure(load: Load) -> Figures:
    return timed(load, start)
