"""A ledger behind FastAPI. Each account's entries are posted one at a time, in order.

Run `python models.py`, then `corral --app ledger.py dev` beside `uvicorn ledger:api`.
"""

import os
from collections.abc import Iterator
from decimal import Decimal
from typing import Annotated

from fastapi import Depends, FastAPI, HTTPException
from models import Account, Entry
from sqlalchemy import create_engine
from sqlalchemy.orm import Session, sessionmaker

from corral import App, Context

engine = create_engine(os.environ.get("CORRAL_DATABASE_URL", "sqlite:///shop.db"))
sessions = sessionmaker(engine)
app = App(sessions)
ledger = app.queue("ledger", key="account_id")
api = FastAPI()


@ledger.task
def post(ctx: Context, account_id: int, entry_id: int) -> None:
    account = ctx.session.get_one(Account, account_id)
    entry = ctx.session.get_one(Entry, entry_id)
    if account.balance + entry.amount < 0:
        raise ValueError("insufficient funds")
    account.balance += entry.amount
    entry.balance_after = account.balance


def request_session() -> Iterator[Session]:
    with sessions() as session:
        yield session


Database = Annotated[Session, Depends(request_session)]


@api.post("/accounts/{account_id}/entries", status_code=202)
def submit(account_id: int, amount: Decimal, session: Database) -> int:
    """The entry and its job commit together, or neither exists."""
    if session.get(Account, account_id) is None:
        raise HTTPException(404, "There is no such account.")
    entry = Entry(account_id=account_id, amount=amount)
    session.add(entry)
    session.flush()
    entry.run_id = post.using(session=session).start(account_id, entry.id).id
    session.commit()
    return entry.id


@api.get("/entries/{entry_id}")
def status(entry_id: int, session: Database) -> dict[str, object]:
    entry = session.get(Entry, entry_id)
    if entry is None or entry.run_id is None:
        raise HTTPException(404, "There is no such entry.")
    job = app.get_run(entry.run_id).info()
    return {"status": job.status, "place": job.place, "error": job.error}
