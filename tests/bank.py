"""An app for the tests that need real worker processes. Files in their folder steer it."""

import os
import signal
import time
from pathlib import Path

from pydantic import BaseModel
from sqlalchemy import event, select

from corral import App, Context, Flow, Next
from tests.shop import Account, Entry

RELEASE = os.environ.get("BANK_RELEASE", "old")

app = App()
ledger = app.queue("ledger", key="account_id")


def first_time(name):
    try:
        Path(name).touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)


def hold(name):
    """Says that it is here, and waits for the test to make the file `name`.go."""
    Path(f"{name}.here").touch()
    while not Path(f"{name}.go").exists():
        time.sleep(0.01)


@app.bulk(over=select(Account))
def add(ctx: Context, account: Account, amount: int = 1, hold_at: int = 0) -> None:
    """Adds to every balance."""
    account.balance += amount
    if account.id == hold_at:
        hold("add")


@app.bulk(over=select(Account), database_only=True)
def add_fast(ctx: Context, account: Account, hold_at: int = 0, kill_at: int = 0) -> None:
    account.balance += 1
    if account.id == hold_at:
        hold("add")
    if account.id == kill_at:
        die()


@app.bulk(over=select(Account))
def debit_and_die(ctx: Context, account: Account) -> None:
    account.balance -= 10
    if first_time("died"):
        event.listen(ctx.session, "after_commit", die)


class Payment(BaseModel):
    account_id: int
    amount: int


@app.bulk(database_only=True)
def pay(ctx: Context, payment: Payment) -> None:
    if payment.amount < 0 and not Path("mended").exists():
        raise ValueError(f"=cmd|\x1b[31m[bold]{payment.amount} is negative")
    ctx.session.get_one(Account, payment.account_id).balance += payment.amount


@app.chain(max_iterations=None)
def count(ctx: Context, left: int) -> Next | None:
    ctx.session.get_one(Account, 1).balance += 1
    return count.next(left - 1) if left > 1 else None


@ledger.task
def post(ctx: Context, account_id: int, amount: int, held: bool = False) -> int:
    account = ctx.session.get_one(Account, account_id)
    account.balance += amount
    ctx.session.add(Entry(text=f"{RELEASE} {account_id}", number=account.balance))
    if held:
        hold(f"post-{RELEASE}")
    return account.balance


@app.action
def note(ctx: Context, text: str, then_die: bool = False) -> None:
    ctx.session.add(Entry(text=text))
    if then_die and first_time("died"):
        event.listen(ctx.session, "after_commit", die)


@app.flow
async def approve(flow: Flow, then_die: bool = False) -> str:
    flow.do(note, "a")
    await flow.call(note, "b", then_die=then_die)
    verdict = "yes" if await flow.wait_for("approved", bool) else "no"
    flow.do(note, verdict)
    return verdict


@app.action
def complain(ctx: Context) -> None:
    raise ConnectionError(os.environ["CORRAL_DATABASE_URL"])


@app.flow
async def leak(flow: Flow) -> None:
    await flow.call(complain)
