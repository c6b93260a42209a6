"""A select of columns is a list whose rows are copied."""

import dataclasses
import enum
from datetime import date
from decimal import Decimal
from typing import Any, NamedTuple

import pytest
from pydantic import BaseModel
from sqlalchemy import JSON, Column, Date, Enum, Integer, MetaData, Numeric, Table, select, text

from tests.shop import Account, balances, open_accounts
from tests.support import on_both

Size = enum.Enum("Size", "SMALL LARGE")
price = Table(
    "price",
    MetaData(),
    Column("id", Integer),
    Column("amount", Numeric(8, 2)),
    Column("since", Date),
    Column("extra", JSON),
    Column("size", Enum(Size)),
)
AMOUNT, DAY = Decimal("1.50"), date(2027, 1, 2)
THREE = select(price.c.id, price.c.amount, price.c.since).order_by(price.c.id)


class Model(BaseModel):
    amount: Decimal
    size: Size


@dataclasses.dataclass
class OneField:
    id: int


class Named(NamedTuple):
    since: date | None
    id: int


@pytest.fixture
def items(app, kit):
    """`items(over, annotation)` gives what a handler is called with."""
    price.create(kit.engine)
    with kit.session() as session:
        rows = [(1, AMOUNT, DAY, {"a": [1]}, Size.SMALL), (2, AMOUNT, None, 7, Size.LARGE)]
        session.execute(price.insert().values(rows))

    def run(over, annotation=Any, **arguments):
        seen = []

        def note(ctx, item: annotation):
            seen.append(item)

        name = f"note-{len(app.list_runs())}"
        kit.run(app.bulk(name=name, over=over, in_order=True, database_only=True)(note))
        return seen

    return run


@on_both
def test_rows_keep_their_names_and_types_with_no_annotation(items):
    first, second = items(THREE.add_columns(price.c.extra))
    assert (first.id, first.amount, first.since, first.extra) == (1, AMOUNT, DAY, {"a": [1]})
    assert second == (2, AMOUNT, None, 7)
    assert items(select(price.c.amount)) == [AMOUNT, AMOUNT]
    assert items(THREE.limit(1), dict) == [{"id": 1, "amount": AMOUNT, "since": DAY}]


@on_both
def test_rows_take_the_form_of_the_items_type(items):
    whole = select(price).order_by(price.c.id)
    assert [each.size for each in items(whole, Model)] == [Size.SMALL, Size.LARGE]
    assert items(THREE.with_only_columns(price.c.id), OneField) == [OneField(1), OneField(2)]
    assert items(THREE.with_only_columns(price.c.id, price.c.since), Named)[0] == Named(DAY, 1)
    assert items(THREE, tuple[int, Decimal, date | None])[1] == (2, AMOUNT, None)
    assert items(text("SELECT 5 AS n UNION ALL SELECT 5").columns(), int) == [5, 5]


def test_a_value_that_needs_an_annotation_is_refused(items):
    with pytest.raises(AssertionError, match=r"The column size .* Annotate the item"):
        items(select(price))


@on_both
def test_a_select_of_keys_gives_rows_if_the_item_is_a_mapped_class(app, kit):
    @app.bulk(over=select(Account.id).filter_by(id=1).union(select(Account.id).filter_by(id=3)))
    def add(ctx, account: Account):
        account.balance += 1

    open_accounts(kit, 3)
    kit.run(add)
    assert balances(kit) == [1, 0, 1]


@on_both
def test_an_over_function_may_ask_for_a_session(app, kit):
    calls = []

    def richest(session, count):
        calls.append(count)
        return session.scalars(select(Account).order_by(Account.balance.desc()).limit(count))

    def poorest(session):
        least = min(session.scalars(select(Account.balance)))
        return select(Account).where(Account.balance == least)

    @app.bulk(over=richest)
    def tax(ctx, account: Account, count: int):
        account.balance -= 1

    @app.bulk(over=poorest, in_order=True)
    def help_out(ctx, account):
        account.balance += 100

    kit.add(*(Account(id=n, balance=balance) for n, balance in enumerate([0, 0, 10, 20])))
    kit.run(tax, count=2)
    kit.run(help_out)
    assert (balances(kit), calls) == ([100, 100, 9, 19], [2])
