"""The app under test: every kind of run moves money, and writes an effect for each call."""

import contextlib
import os
import random
import signal
import time
from pathlib import Path

from sqlalchemy import func, select

from corral import App, Context, Flow, Next, RunInfo
from tests.chaos import sabotage
from tests.chaos.ledger import BUSY_ACCOUNTS, Account, Effect, Ending, Intent

ESCROW_ACTIONS = 7
ESCROW_MESSAGES = (4, 5)

if part := os.environ.get(sabotage.VARIABLE):
    sabotage.PARTS[part]()

app = App(max_iterations=None)


class Stumble(Exception):
    """A planned failure of a first attempt, after its writes."""


def start(session, task, size, /, **args):
    """Starts `task`, and records in the same transaction that it owes `size` effects."""
    run = task.using(session=session).start(**args)
    session.add(Intent(run_id=run.id, size=size, reports=task.name != "post"))
    session.flush()
    return run


def transfer(ctx, position, line=None):
    session, dice = ctx.session, random.Random(f"{ctx.run_id} {position}")
    source, target = dice.sample(range(1, BUSY_ACCOUNTS + 1), 2)
    effect = Effect(
        run_id=ctx.run_id,
        position=position,
        source=source,
        target=target,
        cents=dice.randint(1, 99),
        line=line,
        previous=line and session.scalar(select(func.max(Effect.seq)).filter_by(line=line)),
    )
    payer, payee = session.get_one(Account, source), session.get_one(Account, target)
    payer.balance -= effect.cents
    payee.balance += effect.cents
    session.add(effect)
    session.flush()
    # So that faults find transactions open. On SQLite, everyone else waits meanwhile.
    time.sleep(0.002 if session.get_bind().dialect.name == "sqlite" else 0.02)
    if ctx.attempt == 1 and dice.random() < 0.03:
        raise Stumble


@app.action
def report(ctx: Context, info: RunInfo) -> None:
    ctx.session.add(Ending(run_id=info.id, status=info.status.value, done=info.done))


USUAL = {"retries": 1, "on_finish": report}


def accounts(first: int, size: int):
    return select(Account).where(Account.id.between(first, first + size - 1))


@app.bulk(over=accounts, database_only=True, concurrency=3, **USUAL)
def sweep(ctx: Context, account: Account, first: int, size: int) -> None:
    """Touches only its own row, so its items are loaded and flushed together."""
    account.balance -= 1
    account.savings += 1
    position = account.id - first + 1
    ctx.session.add(Effect(run_id=ctx.run_id, position=position, source=account.id, cents=1))
    if ctx.attempt == 1 and account.id % 4999 == 0:
        raise Stumble


@app.bulk(concurrency=3, **USUAL)
def pay_each(ctx: Context, position: int) -> None:
    transfer(ctx, position)


@app.bulk(database_only=True, commit_every=10, concurrency=2, **USUAL)
def pay_together(ctx: Context, position: int) -> None:
    transfer(ctx, position)


@app.bulk(in_order=True, **USUAL)
def pay_in_order(ctx: Context, position: int) -> None:
    transfer(ctx, position, line=ctx.run_id)


teller = app.queue("teller", key="line")


@teller.task(retries=1)
def post(ctx: Context, line: str) -> None:
    transfer(ctx, 1, line)


@teller.task(**USUAL)
def post_and_report(ctx: Context, line: str) -> None:
    transfer(ctx, 1, line)


@app.chain(**USUAL)
def instalment(ctx: Context, position: int, size: int) -> Next | None:
    if position % 4 == 0:  # before the transfer, whose stumble must undo it
        start(ctx.session, post, 1, line=f"started by {ctx.run_id}")
    transfer(ctx, position, line=ctx.run_id)
    if position == size:
        return None
    step = instalment.using(after=1.5) if position % 15 == 0 else instalment
    return step.next(position=position + 1, size=size)


@app.action(**USUAL)
def pay_once(ctx: Context) -> None:
    transfer(ctx, 1)


@app.action(retries=1)
def pay_step(ctx: Context, position: int) -> int:
    if position == 2:
        start(ctx.session, pay_once, 1)
    transfer(ctx, position, line=ctx.run_id)
    return position + 1


@app.flow(on_finish=report)
async def escrow(flow: Flow) -> None:
    """Results and messages are positions, so a wrong one shows as a wrong effect."""
    flow.do(pay_step, position=1)
    flow.do(pay_step, position=await flow.call(pay_step, position=2))
    await flow.sleep(0.5)
    for _ in ESCROW_MESSAGES:
        flow.do(pay_step, position=await flow.wait_for("position", int))
    with contextlib.suppress(TimeoutError):
        await flow.wait_for("nothing", int, timeout=0.5)
    flow.do(pay_step, position=6)
    flow.do(pay_step, position=7)


@app.action(**USUAL)
def doze(ctx: Context, flag: str) -> None:
    """Freezes the first worker that calls it, inside the transaction."""
    with contextlib.suppress(FileExistsError):
        Path(flag).touch(exist_ok=False)
        signal.raise_signal(signal.SIGSTOP)
    deposit.fn(ctx)


@app.action(**USUAL)
def deposit(ctx: Context, position: int = 1) -> None:
    """Never stumbles, for the faults that follow a script."""
    account = ctx.session.get_one(Account, 1)
    account.balance -= 1
    account.savings += 1
    ctx.session.add(Effect(run_id=ctx.run_id, position=position, source=1, cents=1))


@app.bulk(concurrency=2)
def deposit_each(ctx: Context, position: int) -> None:
    deposit.fn(ctx, position)
