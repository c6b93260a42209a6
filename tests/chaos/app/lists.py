"""Bulk runs whose handlers take lists."""

import asyncio
import time

from corral import AsyncContext, Context
from tests.chaos.app.base import IS_OLD, USUAL, app, linger, memo_is_new, move_money, stumble
from tests.chaos.app.lots import SLOWLY, cells
from tests.chaos.ledger import Cell

SIZE = 7
"""The old release has another, which must change nothing for a run that the new one started."""
_LISTS = {"batch": 4 if IS_OLD else SIZE, "concurrency": 2, **USUAL}


def _move_each(session, ctx, positions, memo, line=None):
    """Gives the last item's dice."""
    for position in positions:
        details = {"memo": memo, "line": line, "call": ctx.idempotency_key}
        stumble(ctx, dice := move_money(session, ctx.run_id, position, **details))
    return dice


@app.bulk(**_LISTS)
@memo_is_new
def pay_lists(ctx: Context, positions: list[int], memo: str = "") -> None:
    time.sleep(linger(ctx.session, _move_each(ctx.session, ctx, positions, memo)))


@app.bulk(database_only=True, in_order=True, **_LISTS)
@memo_is_new
def pay_lists_or_less(ctx: Context, positions: list[int], memo: str = "") -> None:
    """A stumble splits its list, and no later item may pass the one that waits."""
    time.sleep(linger(ctx.session, _move_each(ctx.session, ctx, positions, memo, ctx.run_id)))


@app.bulk(**_LISTS)
@memo_is_new
async def wire_lists(ctx: AsyncContext, positions: list[int], memo: str = "") -> None:
    dice = await ctx.session.run_sync(_move_each, ctx, positions, memo)
    await asyncio.sleep(linger(ctx.session, dice))


@app.bulk(over=cells, database_only=True, batch=5, **SLOWLY)
def modify_lists(ctx: Context, some: list[Cell], lot: str) -> None:
    for cell in some:
        cell.value += 1


TASKS = (pay_lists, pay_lists_or_less, modify_lists, wire_lists)
