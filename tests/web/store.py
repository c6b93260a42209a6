"""An app with something for every page of the dashboard."""

from contextvars import ContextVar
from datetime import date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from typing import Annotated, Literal

from pydantic import BaseModel, Field
from sqlalchemy import select
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from corral import App, Context, Flow, Next


class Base(DeclarativeBase):
    pass


class Product(Base):
    __tablename__ = "product"
    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(default="")
    price: Mapped[int] = mapped_column(default=100)


region: ContextVar[str] = ContextVar("region")
app = App(carry=[region])
ledger = app.queue("ledger", key="customer", on_failure="hold")
mended = set()


class NewPrice(BaseModel):
    product_id: int
    price: int


@app.bulk(database_only=True, undoable=True)
def import_prices(ctx: Context, row: NewPrice, note: str = "") -> None:
    """Sets prices from a supplier's spreadsheet.

    It needs the columns Product ID and Price, in cents.
    """
    if row.price <= 0:
        raise ValueError(f"A price of {row.price} would give it away{note}")
    ctx.session.get_one(Product, row.product_id).price = row.price


@app.bulk(over=select(Product), keep_results=True)
def publish(ctx: Context, product: Product) -> str:
    """Sends each product to the shop's search index."""
    return f"={product.name} in {region.get('all regions')}"


class Tier(Enum):
    GOLD = "gold"
    SILVER = "silver"


@app.action
def plan_sale(
    ctx: Context,
    tier: Tier,
    percent: Annotated[Decimal, Field(gt=0, le=90, description="Taken off each price.")],
    first_day: date,
    announce_at: datetime | None = None,
    product_ids: list[int] = [],  # noqa: B006 (each call gets its own copy)
    channels: frozenset[Literal["web", "mail", "app"]] = frozenset({"web"}),
    round_prices: bool = True,
    title: str = "Sale",
) -> str:
    """Plans a discount for one tier of customers."""
    return repr((tier, percent, first_day, product_ids, sorted(channels), round_prices, title))


@ledger.task(limit=app.limit("card_network", rate=100, concurrency=4))
def charge(ctx: Context, customer: str, cents: int) -> int:
    """Charges a customer's card. Each customer's charges run in order."""
    if cents < 0 and customer not in mended:
        raise ValueError(f"The card of {customer} was declined")
    return cents


@app.chain(max_iterations=2)
def remind(ctx: Context, left: int, days: int = 0) -> Next | None:
    """Reminds a customer until no reminder is left."""
    return remind.using(after=timedelta(days)).next(left - 1, days) if left > 1 else None


class Verdict(BaseModel):
    approved: bool
    reason: str = ""


@app.flow
async def refund(flow: Flow, order: str) -> str:
    """Refunds an order, once someone has approved it."""
    verdict = await flow.wait_for("verdict", Verdict)
    return f"{order} {'paid' if verdict.approved else 'refused'} {verdict.reason}"


@app.action
def reopen_books(ctx: Context, month: str) -> None:
    """Lets entries be made in a month again."""


@app.flow
async def close_month(flow: Flow, month: str) -> None:
    """Closes the books, once the last refund is settled."""
    flow.compensate(reopen_books, month)
    await flow.wait(flow.start(refund, f"last of {month}"))


@app.action
def sync_stock(ctx: Context, warehouse: str) -> None:
    """Fetches the counts of one warehouse."""
    raise ConnectionError(f"{warehouse} does not answer")


app.schedule(
    "stocktaking", sync_stock, cron="0 2 1 7 *", tz="Europe/Paris", args={"warehouse": "Lyon"}
)
