"""The model and the handlers that every system runs, and the jobs that the peers wrap them in."""

import os
import sys
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from sqlalchemy import create_engine, event, func, select
from sqlalchemy.orm import (
    DeclarativeBase,
    Mapped,
    ORMExecuteState,
    Session,
    mapped_column,
    sessionmaker,
    with_loader_criteria,
)

from benchmarks.load import Load

URL = os.environ["CORRAL_DATABASE_URL"]
DSN = URL.replace("+psycopg", "", 1)
CSV_FILE = Path(os.environ["BENCHMARK_FOLDER"]) / "accounts.csv"
LINES = int(os.environ["BENCHMARK_LINES"])  # 0 where jobs need no order
CHUNK = 1_000

engine = create_engine(URL, pool_size=16)
SESSIONS = {kind: sessionmaker(engine) for kind in ("triggers", "hooks")}


class Base(DeclarativeBase):
    pass


class Account(Base):
    __tablename__ = "accounts"

    id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    name: Mapped[str]
    balance: Mapped[int]
    out_of_order: Mapped[int]
    touches: Mapped[int]  # by the flush hook, a trigger, or the clients that write meanwhile


class Copy(Base):
    __tablename__ = "copies"

    id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    name: Mapped[str]
    balance: Mapped[int]


class Change(Base):
    __tablename__ = "changes"

    id: Mapped[int] = mapped_column(primary_key=True)
    account_id: Mapped[int]
    balance: Mapped[int]


class ProductionBase(DeclarativeBase):
    pass


class ProductionAccount(ProductionBase):
    """The same table, with the columns that it gets together with its triggers."""

    __tablename__ = "accounts"

    id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    name: Mapped[str]
    balance: Mapped[int]
    out_of_order: Mapped[int]
    touches: Mapped[int]
    updated_at: Mapped[datetime | None]
    deleted_at: Mapped[datetime | None]


@event.listens_for(SESSIONS["triggers"], "do_orm_execute")
@event.listens_for(SESSIONS["hooks"], "do_orm_execute")
def hide_deleted(state: ORMExecuteState) -> None:
    if state.is_select and not (state.is_column_load or state.is_relationship_load):
        shown = with_loader_criteria(ProductionAccount, ProductionAccount.deleted_at.is_(None))
        state.statement = state.statement.options(shown)


@event.listens_for(SESSIONS["hooks"], "before_flush")
def touch(session: Session, *_: object) -> None:
    for account in session.dirty:
        account.touches += 1


def modify(session: Session, account: Account) -> None:
    account.balance += 1


def copy(session: Session, account: Account) -> None:
    session.add(Copy(id=account.id, name=account.name, balance=account.balance))


def delete(session: Session, account: Account) -> None:
    session.delete(account)


def post(session: Session, account_id: int, place: int) -> None:
    """Add 1, and keep count of the calls that did not come at their place (from 0)."""
    account = session.get_one(Account, account_id)
    if account.balance != place:
        account.out_of_order += 1
    account.balance += 1


HANDLERS = {"modify": modify, "triggers": modify, "hooks": modify, "copy": copy, "delete": delete}

# A kind, an account, and then a chunk's last account or the job's place in its line.
Job = tuple[str, int, int]


def jobs(load: Load) -> Iterator[Job]:
    """The load as a user of a job queue would split it. Keys take turns."""
    if load.kind in ("queue", "chain"):
        return (("post", key, place) for place in range(load.per_account) for key in load.ids)
    if load.kind == "action":
        return (("each", account_id, 0) for account_id in load.ids)
    with Session(engine) as session:
        if load.kind == "each":
            ids = session.scalars(select(Account.id).order_by(Account.id)).all()
            return (("each", account_id, 0) for account_id in ids)
        # Ranges of ids are the cheapest chunks that there are: no list is read or sent.
        first, last = session.execute(select(func.min(Account.id), func.max(Account.id))).one()
    return ((load.kind, low, low + CHUNK - 1) for low in range(first, last + 1, CHUNK))


def perform(kind: str, account_id: int, number: int) -> None:
    """Do one job in one transaction."""
    with SESSIONS[kind]() if kind in SESSIONS else Session(engine) as session, session.begin():
        if kind == "post":
            post(session, account_id, number)
        elif kind == "each":
            modify(session, session.get_one(Account, account_id))
        else:
            handler, model = HANDLERS[kind], ProductionAccount if kind in SESSIONS else Account
            for account in session.scalars(
                select(model).where(model.id.between(account_id, number))
            ):
                handler(session, account)


def two_workers(module: str) -> list[list[str]]:
    """Commands for two processes that each call the module's `work()`."""
    return [[sys.executable, "-c", f"from {module} import work; work()"]] * 2
