"""An app with a task of every kind, each of which fails or waits if it is told to."""

from contextvars import ContextVar
from typing import Literal

from pydantic import BaseModel

from corral import App, Context, Flow, Next

tenant = ContextVar("office")
app = App(tenant=tenant)
broken = set()
"""The names of the tasks that fail."""


def _work(name):
    if name in broken:
        raise ValueError("private error")


@app.action(retries=0)
def action(ctx: Context) -> None:
    _work("action")


@app.chain(max_iterations=2, retries=0)
def chain(ctx: Context, steps: int = 1) -> Next | None:
    _work("chain")
    return chain.next(steps - 1) if steps > 1 else None


@app.bulk(over=[1, 2], retries=0)
def bulk(ctx: Context, item: int) -> None:
    _work("bulk")


@app.action
def take_back(ctx: Context) -> None:
    pass


@app.flow
async def flow(flow: Flow, compensates: bool = False) -> None:
    if compensates:
        flow.compensate(take_back)
        await flow.call(take_back)
    await flow.call(action)


class Verdict(BaseModel):
    by: str
    note: str = ""


@app.flow
async def ask(flow: Flow) -> None:
    await flow.wait_for("approved", bool)
    await flow.wait_for("size", Literal["S", "L"] | None)
    await flow.wait_for("verdict", Verdict)


@app.queue("ledger", key="user", on_failure="hold").task(retries=0)
def post(ctx: Context, user: str) -> None:
    _work("post")


@app.queue("-mail").task
def mail(ctx: Context) -> None:
    _work("mail")


nightly = app.schedule("nightly:1", action.using(context={"office": "acme"}), cron="0 3 1 1 *")


def start(task, *args, whose="acme", **options):
    return task.using(context={"office": whose}, **options).start(*args)
