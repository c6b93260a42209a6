"""The shop that the README and the docs work on. `python models.py` makes shop.db here."""

from datetime import datetime
from decimal import Decimal

from sqlalchemy import DateTime, ForeignKey, Numeric, create_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column


class Base(DeclarativeBase):
    type_annotation_map = {Decimal: Numeric(12, 2), datetime: DateTime(timezone=True)}  # noqa: RUF012


class Account(Base):
    __tablename__ = "account"
    id: Mapped[int] = mapped_column(primary_key=True)
    balance: Mapped[Decimal] = mapped_column(default=0)
    cron: Mapped[str] = mapped_column(default="0 9 1 * *")
    tz: Mapped[str] = mapped_column(default="Europe/Paris")


class Entry(Base):
    __tablename__ = "entry"
    id: Mapped[int] = mapped_column(primary_key=True)
    account_id: Mapped[int] = mapped_column(ForeignKey("account.id"))
    amount: Mapped[Decimal]
    balance_after: Mapped[Decimal | None]
    run_id: Mapped[str | None]


class Statement(Base):
    __tablename__ = "statement"
    id: Mapped[int] = mapped_column(primary_key=True)
    account_id: Mapped[int] = mapped_column(ForeignKey("account.id"))
    due: Mapped[datetime]


class Order(Base):
    __tablename__ = "orders"
    id: Mapped[int] = mapped_column(primary_key=True)
    state: Mapped[str] = mapped_column(default="new")


if __name__ == "__main__":
    engine = create_engine("sqlite:///shop.db")
    Base.metadata.create_all(engine)
    with Session(engine) as session, session.begin():
        session.add_all(Account(balance=Decimal(100)) for _ in range(1000))
        session.add_all(Entry(account_id=1, amount=Decimal(amount)) for amount in (5, -2, 7))
        session.add(Order())
