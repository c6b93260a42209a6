"""An order that moves stock and money, with a payment, a bulk step, an approval and a refund."""

from sqlalchemy import delete, insert, select, update

from corral import App, Flow, RunInfo
from tests.shop import Account, Entry

app = App()

STOCK, RESERVED, CUSTOMER, SHOP = range(4)
UNTOUCHED = ([10, 0, 100, 0], [])
MOVED = ([8, 2, 70, 30], ["label 1", "label 2", "shipped"])


def open_books(kit, order):
    """Each order has four accounts of its own."""
    rows = [{"id": 4 * order + n, "balance": each} for n, each in enumerate(UNTOUCHED[0])]
    with kit.session() as session:
        session.execute(insert(Account), rows)


def books(kit, order):
    its = select(Account.balance).where(Account.id.between(4 * order, 4 * order + 3))
    notes = select(Entry.text).filter_by(number=order).order_by(Entry.text)
    return kit.scalars(its.order_by(Account.id)), kit.scalars(notes)


@app.action
def move(ctx, order: int, source: int, target: int, amount: int) -> None:
    for account, change in ((source, -amount), (target, amount)):
        its = update(Account).filter_by(id=4 * order + account)
        ctx.session.execute(its.values(balance=Account.balance + change))


@app.bulk
def print_labels(ctx, parcel: int, order: int) -> None:
    ctx.session.add(Entry(number=order, text=f"label {parcel}"))


@app.action
def void_labels(ctx, order: int) -> None:
    ctx.session.execute(delete(Entry).filter_by(number=order).where(Entry.text.like("label %")))


@app.action
def ship(ctx, order: int) -> None:
    ctx.session.add(Entry(number=order, text="shipped"))


@app.action
def report(ctx, info: RunInfo) -> None:
    """Notes the stock as it is by then, under the order's negative number."""
    order = info.args["order"]
    stock = ctx.session.get_one(Account, 4 * order + STOCK).balance
    ctx.session.add(Entry(number=-order, text=f"{info.status} with {stock}"))


@app.flow(on_finish=report)
async def fulfil(flow: Flow, order: int) -> None:
    flow.compensate(move, order, RESERVED, STOCK, 2)
    await flow.call(move, order, STOCK, RESERVED, 2)
    flow.compensate(move, order, SHOP, CUSTOMER, 30)
    await flow.call(move, order, CUSTOMER, SHOP, 30)
    flow.compensate(void_labels, order)
    await flow.result(flow.start(print_labels.using(over=[1, 2], in_order=True), order))
    if not await flow.wait_for("approved", bool):
        raise ValueError("The order was refused.")
    flow.do(ship, order)
