"""Times each page of the dashboard over 1,000,000 stored jobs.

python -m benchmarks.dashboard URL_OF_AN_EMPTY_DATABASE [PERCENT_PENDING]
"""

import statistics
import sys
import time
from datetime import UTC, datetime, timedelta

from sqlalchemy import String, case, cast, create_engine, literal, select
from starlette.testclient import TestClient

from corral import App, Context
from corral.web import dashboard

JOBS = 1_000_000
KEYS = 5_000
LIMIT_SECONDS = 0.5

app = App()
ledger = app.queue("ledger", key="user", on_failure="hold")


@ledger.task
def post(ctx: Context, user: int) -> None: ...


@ledger.task
def rare(ctx: Context, user: int) -> None: ...


@app.action
def tidy(ctx: Context) -> None: ...


def fill(url: str, pending: int) -> str:
    """Starts a job for each key, and copies those in SQL. Gives the id of a waiting one."""
    tidy.start(), rare.start(0)
    first = post.start_many({"user": user} for user in range(KEYS))
    ledger.pause(1)
    runs, now, engine = app.binding.db.tables.runs, datetime.now(UTC), create_engine(url)
    rounds = JOBS // KEYS
    with engine.begin() as connection:
        for number in range(1, rounds):
            waits = number >= rounds * (100 - pending) // 100
            due = literal(now - timedelta(minutes=rounds - number), runs.c.created_at.type)
            later = literal(now + timedelta(hours=number), runs.c.created_at.type)
            is_later = runs.c.seq % 10 == 0
            changes = {"id": f"{number:02x}" + runs.c.id}
            if waits:
                changes["stage"] = case((is_later, "later"), else_="ready")
                changes["joins_at"] = case((is_later, later))
                changes["scheduled_at"] = case((is_later, later), else_=due)
            else:
                changes["stage"] = cast(None, String)
                changes["status"] = case((runs.c.seq % 50 == 0, "failed"), else_="complete")
                changes |= dict.fromkeys(("scheduled_at", "started_at", "finished_at"), due)
            names = [each.name for each in runs.c if each.name != "seq"]
            copies = select(*(changes.get(name, runs.c[name]) for name in names))
            connection.execute(
                runs.insert().from_select(names, copies.where(runs.c.seq.between(3, KEYS + 2)))
            )
        held = runs.update().where(runs.c.seq.between(10, 509))
        connection.execute(held.values(stage="head", status="failed", finished_at=now))
    if engine.dialect.name == "postgresql":  # As autovacuum would.
        with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            connection.exec_driver_sql("VACUUM ANALYZE")
    return first[-1].id


def main(url: str, pending: str = "10") -> int:
    app.bind(url)
    stored = app.list_runs(task="post", status="pending", limit=1)
    run = stored[0].id if stored else fill(url, int(pending))
    pages = ["/", "/?period=day", "/tasks", "/tasks/post", "/tasks/rare", "/tasks/tidy", "/runs"]
    pages += ["/runs?task=rare", "/runs?task=tidy", "/runs?key=7", "/runs?queue=none"]
    pages += [f"/runs?status={each}" for each in ("complete", "failed", "paused", "capped")]
    pages += ["/runs?status=complete&status=failed&task=rare", "/runs?due_before=-30d"]
    pages += [f"/runs?task=post&only={each}" for each in ("holding", "stuck", "unanswered")]
    pages += ["/runs?task=post&status=pending&only=overdue", "/runs?finished_after=-1d"]
    pages += ["/runs?task=post&status=failed&only=unsettled&finished_after=-7d"]
    pages += [
        "/runs?status=failed&finished_after=-2h&finished_before=-110m",
        "/queues?with_jobs=on",
    ]
    pages += ["/due", "/due?task=rare", f"/runs/{run}", f"/find?id={run[:19]}"]
    pages += ["/matching/retry?task=post", "/matching/cancel?task=post"]
    pages += ["/queues", "/queues/ledger", "/queues/ledger?key=7", "/schedules", "/workers"]
    browser, slowest = TestClient(dashboard(app, authorize=lambda *_: "benchmark")), 0.0
    for page in pages:
        times = []
        for _ in range(3):
            began = time.perf_counter()
            status = browser.get(page).status_code
            times.append(time.perf_counter() - began)
        slowest = max(slowest, statistics.median(times))
        print(f"{statistics.median(times) * 1000:6.0f} ms  {status}  {page}", flush=True)
    return int(slowest > LIMIT_SECONDS)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
