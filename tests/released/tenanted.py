"""A second app, with tenants, which the recordings hold from version 3 on. It must not change."""

from contextvars import ContextVar

from pydantic import BaseModel
from sqlalchemy import select

from corral import App, Context
from tests.released import tasks
from tests.shop import Account, Entry

tenant = ContextVar("tenant")
app = App(tenant=tenant)
search = app.queue("search", key="key")


class Credit(BaseModel):
    account: int
    amount: int


@app.action(priority="high", expires=tasks.DECADE, retries=2, backoff=(1, 2))
def greet(ctx: Context, text: str) -> None:
    ctx.progress(1, 2, "greeting")
    ctx.session.add(Entry(text=f"{text} for {tenant.get()}"))


@search.task(debounce=0.1)
def reindex(ctx: Context, key: str, number: int) -> None:
    ctx.session.add(Entry(text=f"{key} {number} for {tenant.get()}"))


@app.bulk(database_only=True, undoable=True)
def credit(ctx: Context, row: Credit) -> None:
    ctx.session.get_one(Account, row.account).balance += row.amount


@app.bulk(over=select(Account), database_only=True, approval=True)
def close(ctx: Context, account: Account) -> None:
    account.done = True
