"""Tasks that never stumble, for the faults that follow a script."""

import contextlib
import signal
from pathlib import Path

from corral import Context
from tests.chaos.app.base import USUAL, app
from tests.chaos.ledger import Account, Effect


@app.action(**USUAL)
def deposit(ctx: Context, position: int = 1) -> None:
    account = ctx.session.get_one(Account, 1)
    account.balance -= 1
    account.savings += 1
    ctx.session.add(Effect(run_id=ctx.run_id, position=position, source=1, cents=1))


@app.bulk(concurrency=2)
def deposit_each(ctx: Context, position: int) -> None:
    deposit.fn(ctx, position)


@app.action(**USUAL)
def doze(ctx: Context, flag: str) -> None:
    """Freezes the first worker that calls it, inside the transaction."""
    with contextlib.suppress(FileExistsError):
        Path(flag).touch(exist_ok=False)
        signal.raise_signal(signal.SIGSTOP)
    deposit.fn(ctx)
