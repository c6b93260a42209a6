"""The same jobs for one tenant or many. Either way, one transaction starts them in 1,000 lots."""

from collections import defaultdict
from collections.abc import Callable
from contextvars import ContextVar

from sqlalchemy.orm import Session

from benchmarks import work
from benchmarks.load import Figures, Load
from benchmarks.timing import timed
from benchmarks.with_corral.common import installer, workers
from corral import App, Context

WORKERS = workers(__name__)
install = installer(__name__)
LOTS = 1_000

tenant: ContextVar[int] = ContextVar("tenant")
app = App(tenant=tenant)
ledger = app.queue("ledger", key="account_id")


@app.action
def credit(ctx: Context, account_id: int, place: int, owner: int) -> None:
    """A call for the wrong tenant shows in the result, as one out of its place."""
    work.post(ctx.session, account_id, place if tenant.get() == owner else -1)


@app.action(database_only=True)
def credit_together(ctx: Context, account_id: int, place: int, owner: int) -> None:
    credit.fn(ctx, account_id, place, owner)


@ledger.task
def post(ctx: Context, account_id: int, place: int, owner: int) -> None:
    credit.fn(ctx, account_id, place, owner)


@ledger.task(database_only=True)
def post_together(ctx: Context, account_id: int, place: int, owner: int) -> None:
    credit.fn(ctx, account_id, place, owner)


TASKS = {
    ("action", False): credit,
    ("action", True): credit_together,
    ("queue", False): post,
    ("queue", True): post_together,
}


def start(load: Load) -> Callable[[], object]:
    lots = defaultdict(list)
    for _, account_id, place in work.jobs(load):
        lot = account_id % LOTS
        lots[lot].append({"account_id": account_id, "place": place, "owner": lot % load.tenants})
    with Session(work.engine) as session, session.begin():
        task = TASKS[load.kind, load.shared].using(session=session)
        for jobs in lots.values():
            runs = task.using(context={"tenant": jobs[0]["owner"]}).start_many(jobs)
    return runs[-1].result


def measure(load: Load) -> Figures:
    return timed(load, start)
