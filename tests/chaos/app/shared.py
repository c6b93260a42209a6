"""Jobs, chains and lone actions that are `database_only`, and so may share transactions."""

from corral import Context, Next
from tests.chaos.app.base import USUAL, app, memo_is_new, start, transfer
from tests.chaos.app.payments import teller
from tests.chaos.ledger import Kind


@teller.task(database_only=True, retries=1)
@memo_is_new
def post_together(ctx: Context, line: str, memo: str = "") -> None:
    transfer(ctx, 1, line=line, memo=memo)


@teller.task(database_only=True, **USUAL)
@memo_is_new
def post_together_and_report(ctx: Context, line: str, memo: str = "") -> None:
    transfer(ctx, 1, line=line, memo=memo)


@app.action(database_only=True, retries=1)
@memo_is_new
def pay_once_together(ctx: Context, memo: str = "") -> None:
    transfer(ctx, 1, memo=memo)


@app.chain(database_only=True, **USUAL)
@memo_is_new
def instalment_together(ctx: Context, position: int, size: int, memo: str = "") -> Next | None:
    if position % 25 == 0:  # before the transfer, whose stumble must undo it
        start(ctx.session, post_together, Kind.SHARED_JOB, 1, line=f"started by {ctx.run_id}")
    transfer(ctx, position, line=ctx.run_id, memo=memo)
    if position == size:
        return None
    step = instalment_together.using(after=1.5) if position % 40 == 0 else instalment_together
    return step.next(position=position + 1, size=size, **({"memo": memo} if memo else {}))
