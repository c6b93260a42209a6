"""Annotations that name what is not imported. From Python 3.14 on, they need no future import."""

import sys
import types

import pytest

from corral import InvalidInput
from tests.shop import Base, balances, open_accounts

SOURCE = """
from typing import TYPE_CHECKING

from pydantic import BaseModel
from sqlalchemy import Select, select, update

from corral import App
from tests.shop import Account

if TYPE_CHECKING:
    from decimal import Decimal

    from sqlalchemy import Update
    from sqlalchemy.orm import Session

    from corral import AsyncContext, Context, Flow

app = App()

def accounts(session: Session, rise: Rise) -> Select[tuple[Account]]:
    return select(Account)

@app.bulk(over=accounts)
def add(ctx: Context, account: Account, rise: Rise) -> None:
    account.balance += rise.by

@app.statement()
def double() -> Update:
    return update(Account).values(balance=Account.balance * 2)

@app.action()
async def total(ctx: AsyncContext, rises: list[Rise] | None = None) -> Rise:
    return Rise(by=sum(each.by for each in rises))

@app.flow()
async def nothing(flow: Flow) -> None: ...

@app.action()
def pay(ctx: Context, amount: Decimal) -> None: ...

class Rise(BaseModel):
    by: int
"""


@pytest.fixture
def tasks(monkeypatch):
    module = types.ModuleType("lazy_tasks")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    future = "from __future__ import annotations" if sys.version_info < (3, 14) else ""
    exec(future + SOURCE, vars(module))
    return module


def test_only_the_types_of_stored_values_must_be_there_and_only_at_first_use(tasks, corral):
    kit = corral(tasks.app, Base.metadata)
    open_accounts(kit, 2)
    total = tasks.total.start([{"by": 1}, {"by": 2}])
    for run in (total, tasks.nothing.start(), tasks.add.start({"by": 3})):
        kit.finish(run)
    kit.finish(tasks.double.start())
    assert (total.result(), balances(kit)) == (tasks.Rise(by=3), [6, 6])


def test_an_arguments_type_that_is_not_imported_is_named(tasks, corral):
    corral(tasks.app, Base.metadata)
    with pytest.raises(InvalidInput, match=r"'Decimal' is not defined.*outside TYPE_CHECKING"):
        tasks.pay.start(1)
    with pytest.raises(InvalidInput, match=r"The task is pay\(amount: Decimal\)"):
        tasks.pay.start()
