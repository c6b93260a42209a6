"""What a handler with `batch` is given, and what it gives back."""

import itertools
import threading
from collections.abc import Sequence
from datetime import timedelta

import pytest
from pydantic import BaseModel
from sqlalchemy import event, select, text
from sqlalchemy.orm import Session, sessionmaker, with_loader_criteria

from corral import AsyncContext, Context, InvalidInput
from tests.bulk.batch.calls import Calls, cut, failed
from tests.bulk.worlds import engine_for
from tests.shop import Account, Base, Entry, balances, open_accounts
from tests.support import on_both, on_postgres


@pytest.mark.long
@on_both
@pytest.mark.parametrize("database_only", [False, True])
def test_lists_are_full_whatever_the_pages_are(app, kit, database_only):
    calls = Calls()

    @app.bulk(over=select(Account), batch=1300, database_only=database_only)
    def add(ctx: Context, accounts: list[Account], amount: int) -> None:
        assert (ctx.iteration, ctx.total) == (calls.note(ctx, accounts).items[0], 2700)
        for account in accounts:
            account.balance += amount

    open_accounts(kit, 2700)
    for amount, size in ((1, 1300), (2, 70)):
        calls.clear()
        info = kit.run(add.using(batch=size), amount)
        assert calls.lists() == cut(range(1, 2701), size)
        assert info.done == 2700
        assert calls.keys_name_their_lists()
    assert set(balances(kit)) == {3}


def test_large_items_on_short_pages_make_full_lists(app, kit):
    sizes = []

    @app.bulk(batch=5, in_order=True)
    def measure(ctx: Context, texts: Sequence[str]) -> None:
        sizes.append([int(each[0]) for each in texts])

    kit.run(measure.using(over=[str(n) * 600_000 for n in range(7)]))
    assert sizes == [[0, 1, 2, 3, 4], [5, 6]]


@pytest.mark.long
@on_both
def test_the_longest_list_has_more_rows_than_a_statement_has_values(app, kit):
    calls = Calls()

    @app.bulk(over=select(Account), batch=100_000)
    def look(ctx: Context, accounts: list[Account]) -> None:
        calls.note(ctx, accounts)

    open_accounts(kit, 70_000)
    kit.run(look)
    assert calls.lists() == [list(range(1, 70_001))]


@on_both
def test_gone_rows_are_left_out_and_an_empty_list_has_no_call(app, kit):
    calls = Calls()

    @app.bulk(over=select(Account).where(~Account.done), batch=3, in_order=True)
    def look(ctx: Context, accounts) -> None:
        calls.note(ctx, accounts)
        ctx.session.execute(text("DELETE FROM account WHERE id IN (4, 5, 8)"))
        ctx.session.execute(text("UPDATE account SET done = true WHERE id = 6"))

    open_accounts(kit, 10)
    info = kit.run(look)
    assert calls.lists() == [[1, 2, 3], [7, 9], [10]]
    assert (info.done, info.skipped) == (6, 4)


@on_both
def test_rows_are_loaded_in_one_statement_with_a_join_and_a_hook(app, corral, database):
    calls, loads, engine = Calls(), [], engine_for(database)
    sessions = sessionmaker(engine)

    @event.listens_for(sessions, "do_orm_execute")
    def hide_done(state):
        if state.is_select:
            loads.append(state.statement)
            state.statement = state.statement.options(with_loader_criteria(Account, ~Account.done))

    joined = select(Account).join(Entry, Entry.number == Account.id).order_by(Account.id)

    @app.bulk(over=joined, batch=4, in_order=True)
    def look(ctx: Context, accounts: list[Account]) -> None:
        calls.note(ctx, accounts)
        assert len(calls) == 1 or len(loads) == 1
        ctx.session.execute(text("UPDATE account SET done = true WHERE id = 5"))
        ctx.session.execute(text("DELETE FROM entry WHERE number = 7"))
        loads.clear()

    kit = corral(app, Base.metadata, database=sessions)
    open_accounts(kit, 12)
    with Session(engine) as session, session.begin():
        session.add_all(Entry(number=n) for n in [*range(1, 11)] * 2)
    kit.run(look)
    assert calls.lists() == [[1, 2, 3, 4], [6, 8], [9, 10]]
    engine.dispose()


@on_postgres
def test_rows_that_a_select_compares_are_each_asked_for_alone(app, kit):
    """Both were the first of their group when the list was taken, and are now in the same one."""
    calls = Calls()
    firsts = select(Account).prefix_with("DISTINCT ON (balance)").order_by("balance", "id")

    @app.bulk(over=firsts, batch=2, in_order=True)
    def look(ctx: Context, accounts: list[Account]) -> None:
        calls.note(ctx, accounts)
        ctx.session.execute(text("UPDATE account SET balance = 0"))

    with kit.session() as session:
        session.add_all(Account(id=n, balance=n) for n in range(1, 5))
    kit.run(look)
    assert calls.lists() == [[1, 2], [3, 4]]


@on_both
def test_columns_and_keys_make_lists_too(app, kit):
    seen = []

    @app.bulk(over=select(Account.id, Account.balance).order_by(Account.id), batch=2)
    def columns(ctx: Context, rows: list[tuple[int, int]]) -> None:
        seen.append(rows)

    @app.bulk(batch=5)
    def keyed(ctx: Context, accounts: list[Account]) -> None:
        seen.append([each.id for each in accounts])

    open_accounts(kit, 3, balance=9)
    kit.run(columns)
    assert sorted(seen) == [[(1, 9), (2, 9)], [(3, 9)]]
    assert kit.run(keyed.using(over=[3, 99, 1, 3])).skipped == 1
    assert seen[-1] == [3, 1, 3]


class Line(BaseModel):
    id: int


@on_both
def test_a_bad_row_of_a_file_fails_alone_also_when_its_list_is_repeated(app, kit, tmp_path):
    calls = Calls()

    @app.bulk(batch=4, retries=1)
    def load(ctx: Context, lines: list[Line]) -> None:
        if calls.note(ctx, lines).attempt == 1:
            raise ConnectionError

    (path := tmp_path / "lines.csv").write_text("id\n1\ntwo\n3\n4\nfive\n6\n")
    run = load.using(over=path).start()
    info = kit.finish(run, "failed")
    assert calls.lists() == [[1, 3, 4], [1, 3, 4], [6], [6]]
    assert [each.line for each in run.failures()] == [3, 6]
    assert (info.done, info.failed) == (4, 2)
    assert calls.keys_name_their_lists()


@on_both
def test_an_async_handler_keeps_a_result_for_each_item(app, kit):
    @app.bulk(over=select(Account), batch=4, keep_results=True)
    async def hours(ctx: AsyncContext, accounts: list[Account]) -> list[timedelta]:
        await ctx.session.execute(select(1))
        return [timedelta(hours=each.id) for each in accounts]

    open_accounts(kit, 10)
    kit.finish(run := hours.start())
    assert list(run.results()) == [(n, timedelta(hours=n)) for n in range(1, 11)]


def test_results_must_be_as_many_as_the_items(app, kit):
    @app.bulk(batch=2, keep_results=True)
    def double(ctx: Context, numbers: list[int]):
        return {1: [2], 3: None, 5: [10, 12]}[numbers[0]]

    kit.finish(run := double.using(over=range(1, 7)).start(), "failed")
    short, _, none, _ = (each.error for each in run.failures())
    assert "one value for each of its items. It was given 2, and returned a list of 1." in short
    assert "returned None" in none
    assert (failed(run), list(run.results())) == ([1, 2, 3, 4], [(5, 10), (6, 12)])


def test_a_permit_is_for_one_call(app, kit):
    """With a permit for each item, the second call would be an hour late."""
    calls = Calls()

    @app.bulk(batch=36_000, limit=app.limit("service", rate=10), database_only=True)
    def send(ctx: Context, numbers: list[int]) -> None:
        calls.append(len(numbers))

    kit.run(send.using(over=range(36_001)))
    assert sorted(calls) == [1, 36_000]


def test_the_interval_is_between_calls(app, skipping):
    times, lock = [], threading.Lock()

    @app.bulk(batch=3, interval=timedelta(hours=1))
    def send(ctx: Context, numbers: list[int]) -> None:
        with lock:
            times.append((ctx.scheduled_at, numbers))

    skipping.run(send.using(over=range(8)))
    assert [numbers for _, numbers in times] == cut(range(8), 3)
    for (earlier, _), (later, _) in itertools.pairwise(times):
        assert timedelta(hours=1) <= later - earlier < timedelta(hours=2)


def test_the_kit_calls_with_a_list(app, kit):
    @app.bulk(batch=2, keep_results=True)
    def add(ctx: Context, accounts: list[Account], amount: int) -> list[int]:
        for account in accounts:
            account.balance += amount
        return [each.id for each in accounts][:amount]

    open_accounts(kit, 3)
    assert kit.call(add, [3, 1], 5) == [3, 1]
    with pytest.raises(InvalidInput, match="returned a list of 1"):
        kit.call(add, [3, 1], 1)
    for wrong in (1, [], [1, 2, 3]):
        with pytest.raises(InvalidInput, match="takes a list of 1 to 2 items"):
            kit.call(add, wrong, 5)
    assert balances(kit) == [5, 0, 5]


def test_what_does_not_fit_is_refused(app, kit):
    def one(ctx: Context, account: Account) -> None: ...

    def many(ctx: Context, accounts: list[Account]) -> None: ...

    with pytest.raises(InvalidInput, match=r"Annotate it as list\[Account\]"):
        app.bulk(over=select(Account), batch=10)(one)
    for size in (0, 100_001, True, "10"):
        with pytest.raises(InvalidInput, match="batch"):
            app.bulk(batch=size)(many)
    with pytest.raises(InvalidInput, match="takes one item at a time"):
        app.bulk(one).using(over=[1], batch=2).start()
    with pytest.raises(InvalidInput, match="takes up to 10 items in a call"):
        app.bulk(batch=10)(many).using(over=[1], batch=11).start()


def test_an_annotation_that_is_defined_later_is_checked_at_the_start(app, kit, monkeypatch):
    @app.bulk(over=[1], batch=2)
    def early(ctx: Context, items: "Later") -> None: ...  # noqa: F821

    monkeypatch.setitem(globals(), "Later", int)
    with pytest.raises(InvalidInput, match=r"Annotate it as list\[int\]"):
        early.start()
