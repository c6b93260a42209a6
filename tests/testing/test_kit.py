"""The pytest plugin."""

import contextlib
import gc
import time
import weakref
from decimal import Decimal

import pytest
from sqlalchemy import create_engine, event, select
from sqlalchemy.orm import sessionmaker

from corral import App, InvalidInput, Next
from corral.testing.kit import Kit
from tests.shop import Account, Base, Entry, balances, open_accounts, texts
from tests.support import on_both, until


@on_both
def test_call_uses_a_real_session_and_serialisation_but_no_temporal(app, kit, monkeypatch):
    monkeypatch.setattr(kit, "work", None)

    @app.bulk(over=select(Account))
    def add(ctx, account: Account, amount: Decimal):
        assert isinstance(amount, Decimal)
        account.balance += int(amount)
        assert amount < 10

    @app.chain
    def step(ctx, number: int) -> Next:
        return step.using(after=5).next(number + 1)

    kit.add(account := Account(id=1))
    kit.call(add, account, amount="2")
    kit.call(add, 1, amount=3)
    with pytest.raises(AssertionError):
        kit.call(add, account, amount=10)
    assert balances(kit) == [5]
    following = kit.call(step, 1)
    assert (following.task, following.args, following.after) == ("step", '{"number":2}', 5)


@on_both
@pytest.mark.parametrize("database_only", [False, True])
def test_interrupt_repeats_an_outside_effect_but_no_change(app, kit, database_only):
    sent = []

    @app.bulk(over=select(Account), concurrency=1, database_only=database_only)
    def add(ctx, account):
        account.balance += 1
        sent.append(account.id)

    open_accounts(kit, 5)
    kit.interrupt(after=3)
    kit.run(add)
    assert (balances(kit), sent.count(3)) == ([1] * 5, 2)


def test_a_run_that_ends_otherwise_than_expected_lists_its_failures(app, kit):
    @app.bulk(over=["fine", "odd"])
    def note(ctx, text: str):
        ctx.session.add(Entry(text=text))
        if text == "odd":
            raise KeyError(text)

    with pytest.raises(AssertionError, match=r"(?s)failed, not complete.*Item 'odd'.*KeyError"):
        kit.run(note)
    assert texts(kit) == ["fine"]
    with pytest.raises(InvalidInput, match="time_skipping=True"):
        kit.advance(1)


def test_the_apps_sessionmaker_is_on_the_scratch_database_during_the_test(corral, tmp_path):
    real = create_engine(f"sqlite:///{tmp_path}/real.db")
    sessions = sessionmaker(real)
    kit = corral(App(sessions), Base)
    with sessions.begin() as session:
        session.add(Entry(text="test"))
    assert texts(kit) == ["test"]
    kit.close()
    assert (sessions().bind, (tmp_path / "real.db").exists()) == (real, False)


def test_a_kit_that_is_closed_leaves_its_database_to_be_freed(tmp_path, corral_temporal):
    """Otherwise the garbage collector's pauses grow with each test, until a worker seems dead."""
    app, url = App(), f"sqlite:///{tmp_path}/a.db"
    with contextlib.closing(Kit(app, None, url, lambda: corral_temporal)) as kit:
        kit.run(app.action(name="nothing")(lambda ctx: None))
        database = weakref.ref(app.binding.db)
    del kit
    until(lambda: gc.collect() is not None and database() is None, 60)


def test_run_returns_only_once_the_hooks_after_the_commit_have_ended(app, kit):
    heard = []

    def slow_hook(session):
        time.sleep(0.5)
        heard.append("committed")

    kit.run(
        app.action(name="hook")(lambda ctx: event.listen(ctx.session, "after_commit", slow_hook))
    )
    assert heard == ["committed"]
