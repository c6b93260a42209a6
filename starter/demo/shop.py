"""The demo's app. Its database comes from CORRAL_DATABASE_URL. Money is in cents."""

from datetime import timedelta

from sqlalchemy import Delete, Insert, Update, delete, insert, select, update
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from corral import App, Context, Flow, Next


class Base(DeclarativeBase):
    pass


class Product(Base):
    __tablename__ = "product"
    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str]
    price: Mapped[int]


class Archived(Base):
    __tablename__ = "archived"
    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str]
    price: Mapped[int]


class Customer(Base):
    __tablename__ = "customer"
    id: Mapped[int] = mapped_column(primary_key=True)
    balance: Mapped[int] = mapped_column(default=0)
    refund: Mapped[str] = mapped_column(default="none")


app = App()


@app.bulk(over=select(Product), database_only=True)
def raise_price(ctx: Context, product: Product, cents: int) -> None:
    product.price += cents


@app.statement(undoable=True)
def give_discount(percent: int) -> Update:
    return update(Product).values(price=Product.price * (100 - percent) // 100)


@app.statement
def archive() -> Insert:
    columns = select(Product.id, Product.name, Product.price)
    return insert(Archived).from_select(["id", "name", "price"], columns)


@app.statement
def remove() -> Delete:
    return delete(Product)


@app.chain(max_iterations=1000)
def pay_off(ctx: Context, customer_id: int, owed: int) -> Next | None:
    """Pays up to 100, and schedules itself for the rest."""
    ctx.session.get_one(Customer, customer_id).balance += min(owed, 100)
    return pay_off.next(customer_id=customer_id, owed=owed - 100) if owed > 100 else None


till = app.queue("till", key="customer_id")


@till.task
def append_digit(ctx: Context, customer_id: int, digit: int) -> None:
    """Any other order would give another balance."""
    customer = ctx.session.get_one(Customer, customer_id)
    customer.balance = customer.balance * 10 + digit


@app.action
def mark_refund(ctx: Context, customer_id: int, state: str) -> None:
    ctx.session.get_one(Customer, customer_id).refund = state


@app.action
def credit(ctx: Context, customer_id: int, cents: int) -> None:
    ctx.session.get_one(Customer, customer_id).balance += cents


@app.flow
async def refund(flow: Flow, customer_id: int, cents: int) -> None:
    flow.do(mark_refund, customer_id=customer_id, state="asked")
    approved = await flow.wait_for("approved", bool, timeout=timedelta(days=3))
    flow.do(mark_refund, customer_id=customer_id, state="paid" if approved else "refused")
    if approved:
        flow.do(credit, customer_id=customer_id, cents=cents)
