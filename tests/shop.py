"""The tables that most tests change."""

from sqlalchemy import insert
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column


class Base(DeclarativeBase):
    pass


class Account(Base):
    __tablename__ = "account"
    id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    balance: Mapped[int] = mapped_column(default=0)
    done: Mapped[bool] = mapped_column(default=False)


class Entry(Base):
    """Its id gives the order of the writes."""

    __tablename__ = "entry"
    id: Mapped[int] = mapped_column(primary_key=True)
    text: Mapped[str] = mapped_column(default="")
    number: Mapped[int] = mapped_column(default=0)
    code: Mapped[str | None] = mapped_column(unique=True)


def open_accounts(kit, count, balance=0):
    with kit.session() as session:
        session.execute(insert(Account), [{"id": n + 1, "balance": balance} for n in range(count)])


def balances(kit):
    return kit.scalars("SELECT balance FROM account ORDER BY id")


def texts(kit):
    return kit.scalars("SELECT text FROM entry ORDER BY id")


def numbers(kit):
    return kit.scalars("SELECT number FROM entry ORDER BY id")
