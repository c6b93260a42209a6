"""Tasks that never stumble, for the faults that follow a script. They need no tenant."""

import contextlib
import signal
from pathlib import Path

from corral import Context
from tests.chaos.app.base import USUAL, app, move_money, start_once
from tests.chaos.app.tenants import TENANTS, acting_for, present
from tests.chaos.ledger import Account, Effect, Kind

_USUAL = {**USUAL, "needs_tenant": False}


@app.action(**_USUAL)
def deposit(ctx: Context, position: int = 1) -> None:
    account = ctx.session.get_one(Account, 1)
    account.balance -= 1
    account.savings += 1
    its = {"position": position, "source": 1, "cents": 1}
    ctx.session.add(Effect(run_id=ctx.run_id, tenant=present(), **its))


@app.queue("counter").task(needs_tenant=False)
def deposit_in_line(ctx: Context) -> None:
    move_money(ctx.session, ctx.run_id, 1, line="counter")


@app.action(needs_tenant=False)
def tell_all(ctx: Context) -> None:
    """Starts a run for each tenant, twice, all with one dedupe key."""
    for name in 2 * TENANTS:
        with acting_for(name):
            start_once(ctx.session, deposit, Kind.ACTION, "news")
    deposit.fn(ctx)


@app.bulk(concurrency=2, needs_tenant=False)
def deposit_each(ctx: Context, position: int) -> None:
    deposit.fn(ctx, position)


@app.action(**_USUAL)
def doze(ctx: Context, flag: str) -> None:
    """Freezes the first worker that calls it, inside the transaction."""
    with contextlib.suppress(FileExistsError):
        Path(flag).touch(exist_ok=False)
        signal.raise_signal(signal.SIGSTOP)
    deposit.fn(ctx)
