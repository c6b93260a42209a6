"""A ledger for many tenants behind FastAPI. Each account's entries are posted in order.

Run `python ledger.py` to make its tables, then `corral --app ledger.py dev` beside
`uvicorn ledger:api`. For PostgreSQL, set LEDGER_URL to a postgresql+asyncpg:// URL.
The dashboard is at /tasks. It shows ann and zoe their own tenant's runs, and the operator all.
"""

import asyncio
import os
from contextvars import ContextVar
from decimal import Decimal
from typing import Annotated

from fastapi import FastAPI, Header, HTTPException, Query, Request, Response
from sqlalchemy import ForeignKey, Numeric, event, select
from sqlalchemy.ext.asyncio import async_sessionmaker, create_async_engine
from sqlalchemy.orm import (
    DeclarativeBase,
    Mapped,
    ORMExecuteState,
    Session,
    mapped_column,
    with_loader_criteria,
)
from starlette.middleware.base import RequestResponseEndpoint

from corral import App, AsyncContext, InvalidInput, RunNotFound
from corral.web import dashboard

TENANT_OF = {"ann": "acme", "zoe": "zeta", "operator": None}
tenant: ContextVar[str | None] = ContextVar("tenant")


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
app = App(sessions, tenant=tenant)  # Each tenant has its own runs, lines and dedupe keys.
ledger = app.queue("ledger", key="account_id")
api = FastAPI()


@ledger.task(limit=app.limit("posting", rate=50, per_tenant=True))
async def post(ctx: AsyncContext, account_id: int, amount: Decimal) -> None:
    account = await ctx.session.get_one(Account, account_id)
    if account.balance + amount < 0:
        raise ValueError("insufficient funds")
    account.balance += amount
    ctx.session.add(Entry(account_id=account_id, amount=amount))


@app.bulk(over=select(Account), priority="low")  # Customers wait for entries, and not for this.
async def pay_interest(ctx: AsyncContext, account: Account, rate: Decimal) -> None:
    interest = round(account.balance * rate, 2)
    await post.start_async(account.id, interest)


@api.middleware("http")
async def sign_in(request: Request, call_next: RequestResponseEndpoint) -> Response:
    """Anybody can send this header. A real app checks the caller's credentials here."""
    if (user := request.headers.get("x-user")) not in TENANT_OF:
        return Response("Say who you are in the header X-User.", 401)
    tenant.set(TENANT_OF[user])
    return await call_next(request)


def authorize(request: Request, action: str, task: str | None) -> str | None:
    user = request.headers["x-user"]
    return user if action != "view_all" or user == "operator" else None


api.mount("/tasks", dashboard(app, authorize=authorize))
Amount = Annotated[Decimal, Query(max_digits=12, decimal_places=2)]


@api.post("/accounts/{account_id}/entries", status_code=202)
async def submit(account_id: int, amount: Amount, idempotency_key: Annotated[str, Header()]) -> str:
    """A repeated request gets the same job, which commits with whatever else the request writes."""
    async with sessions.begin() as session:
        if await session.get(Account, account_id) is None:
            raise HTTPException(404, "There is no such account.")
        try:
            once = post.using(session=session, dedupe_key=idempotency_key)
            return (await once.start_async(account_id, amount)).id
        except InvalidInput as refusal:
            raise HTTPException(422, str(refusal)) from None


@api.get("/jobs/{job_id}")
async def status(job_id: str) -> dict[str, object]:
    try:
        job = await (await app.get_run_async(job_id)).info_async()
    except RunNotFound:  # as it is for another tenant's
        raise HTTPException(404, "There is no such job.") from None
    return {"status": job.status, "place": job.place, "error": job.error}


async def set_up() -> None:
    async with engine.begin() as connection:
        await connection.run_sync(Base.metadata.create_all)
    async with sessions.begin() as session:
        session.add_all(Account(tenant=name, balance=Decimal(100)) for name in ("acme", "zeta"))
    await engine.dispose()


if __name__ == "__main__":
    asyncio.run(set_up())
