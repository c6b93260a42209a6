"""A ledger for many tenants behind FastAPI. Each account's entries are posted in order.

Run `python ledger.py` to make its tables, then `corral --app ledger.py dev` beside
`uvicorn ledger:api`. For PostgreSQL, set LEDGER_URL to a postgresql+asyncpg:// URL.
"""

import asyncio
import os
from collections.abc import AsyncIterator
from contextvars import ContextVar
from decimal import Decimal
from typing import Annotated

from fastapi import Depends, FastAPI, Header, HTTPException, Query
from sqlalchemy import ForeignKey, Numeric, event
from sqlalchemy.ext.asyncio import AsyncSession, async_sessionmaker, create_async_engine
from sqlalchemy.orm import (
    DeclarativeBase,
    Mapped,
    ORMExecuteState,
    Session,
    mapped_column,
    with_loader_criteria,
)

from corral import App, AsyncContext

tenant: ContextVar[str] = ContextVar("tenant")


class Base(DeclarativeBase):
    type_annotation_map = {Decimal: Numeric(12, 2)}  # noqa: RUF012


class Owned:
    tenant: Mapped[str] = mapped_column(default=lambda: tenant.get(), index=True)


class Account(Owned, Base):
    __tablename__ = "account"
    id: Mapped[int] = mapped_column(primary_key=True)
    balance: Mapped[Decimal]


class Entry(Owned, Base):
    __tablename__ = "entry"
    id: Mapped[int] = mapped_column(primary_key=True)
    account_id: Mapped[int] = mapped_column(ForeignKey("account.id"))
    amount: Mapped[Decimal]
    run_id: Mapped[str | None]


class TenantSession(Session):
    """Sees only the rows of the current tenant, in requests and in tasks alike."""


@event.listens_for(TenantSession, "do_orm_execute")
def only_own_rows(state: ORMExecuteState) -> None:
    if state.is_select or state.is_update or state.is_delete:
        name = tenant.get()
        own = with_loader_criteria(Owned, lambda row: row.tenant == name, include_aliases=True)
        state.statement = state.statement.options(own)


engine = create_async_engine(os.environ.get("LEDGER_URL", "sqlite+aiosqlite:///ledger.db"))
sessions = async_sessionmaker(engine, sync_session_class=TenantSession, expire_on_commit=False)
app = App(sessions, carry=[tenant])  # A run works for the tenant whose request started it.
ledger = app.queue("ledger", key="account_id")
api = FastAPI()


@ledger.task
async def post(ctx: AsyncContext, account_id: int, entry_id: int) -> None:
    account = await ctx.session.get_one(Account, account_id)
    entry = await ctx.session.get_one(Entry, entry_id)
    if account.balance + entry.amount < 0:
        raise ValueError("insufficient funds")
    account.balance += entry.amount


async def request_session(x_tenant: Annotated[str, Header()]) -> AsyncIterator[AsyncSession]:
    tenant.set(x_tenant)  # A real app takes the tenant from the caller's credentials.
    async with sessions() as session:
        yield session


Database = Annotated[AsyncSession, Depends(request_session)]
Amount = Annotated[Decimal, Query(max_digits=12, decimal_places=2)]


@api.post("/accounts/{account_id}/entries", status_code=202)
async def submit(account_id: int, amount: Amount, session: Database) -> int:
    """The entry and its job commit together, or neither exists."""
    if await session.get(Account, account_id) is None:
        raise HTTPException(404, "There is no such account.")
    entry = Entry(account_id=account_id, amount=amount)
    session.add(entry)
    await session.flush()
    entry.run_id = (await post.using(session=session).start_async(account_id, entry.id)).id
    await session.commit()
    return entry.id


@api.get("/entries/{entry_id}")
async def status(entry_id: int, session: Database) -> dict[str, object]:
    """Runs are not divided by tenant, so a run is reached only through the tenant's own entry."""
    entry = await session.get(Entry, entry_id)
    if entry is None or entry.run_id is None:
        raise HTTPException(404, "There is no such entry.")
    job = await (await app.get_run_async(entry.run_id)).info_async()
    return {"status": job.status, "place": job.place, "error": job.error}


async def set_up() -> None:
    async with engine.begin() as connection:
        await connection.run_sync(Base.metadata.create_all)
    async with sessions.begin() as session:
        session.add_all(Account(tenant=name, balance=Decimal(100)) for name in ("acme", "zeta"))
    await engine.dispose()


if __name__ == "__main__":
    asyncio.run(set_up())
