"""Lists whose rows the app writes too."""

import threading
import time

import pytest
from sqlalchemy import select, text

from corral import Context
from tests.bulk.batch.calls import Calls, add_one
from tests.bulk.test_giving_way import add_to
from tests.shop import Account, balances, open_accounts
from tests.support import Gate, on_postgres


@on_postgres
def test_after_a_conflict_all_the_rows_are_locked_before_the_repeat(app, kit):
    calls, locked = Calls(), []

    @app.bulk(over=select(Account), batch=200)
    def add(ctx: Context, accounts: list[Account]) -> None:
        calls.note(ctx, accounts)
        with kit.session() as other:
            free = other.scalars(select(Account.id).with_for_update(skip_locked=True)).all()
            locked.append(200 - len(free))
            if len(calls) == 1:
                add_to(other, 100, 100)
        add_one(accounts)

    open_accounts(kit, 200)
    kit.run(add)
    assert (locked, calls[0]) == ([0, 200], calls[1])
    assert sum(balances(kit)) == 300


@on_postgres
@pytest.mark.parametrize("wait", ["in one statement", "between statements"])
def test_a_database_only_list_gives_way_to_the_app(app, kit, wait):
    calls, arrived, written = Calls(), threading.Event(), threading.Event()

    @app.bulk(over=select(Account), batch=40, database_only=True)
    def add(ctx: Context, accounts: list[Account]) -> None:
        calls.note(ctx, accounts)
        add_one(accounts)
        ctx.session.flush()
        arrived.set()
        while len(calls) == 1 and not written.is_set():
            ctx.session.execute(text(f"SELECT pg_sleep({60 * (wait == 'in one statement')})"))
            time.sleep(0.05)

    open_accounts(kit, 40)
    run = add.start()
    kit.work()
    assert arrived.wait(90)
    try:
        with kit.session() as session:
            session.execute(text("SET LOCAL lock_timeout = '50s'"))
            add_to(session, 4, 100)
    finally:
        written.set()
    kit.finish(run)
    assert balances(kit) == [1, 1, 1, 101] + [1] * 36
    assert len(calls[1].items) < 40
    assert calls.keys_name_their_lists()


@on_postgres
def test_a_list_with_outside_effects_is_not_repeated_for_the_app(app, kit):
    calls, gate = Calls(), Gate()

    @app.bulk(over=select(Account), batch=5)
    def add(ctx: Context, accounts: list[Account]) -> None:
        calls.note(ctx, accounts)
        add_one(accounts)
        ctx.session.flush()
        gate.hold()
        ctx.session.execute(text("SELECT pg_sleep(0.5)"))

    open_accounts(kit, 5)
    run = add.start()
    kit.work()
    gate.await_arrival()
    with kit.session() as session:
        gate.open()
        add_to(session, 4, 100)
    kit.finish(run)
    assert (len(calls), balances(kit)) == (1, [1, 1, 1, 101, 1])
