"""Lists in dry runs and undoable runs."""

import pytest
from sqlalchemy import select, text

from corral import Context, Retry
from tests.bulk.batch.calls import Calls, cut, failed
from tests.shop import Account, Entry, balances, numbers, open_accounts
from tests.support import on_both


@on_both
def test_a_dry_run_makes_the_real_runs_lists_and_each_sees_those_before(app, kit):
    calls = Calls()

    @app.bulk(over=select(Account), batch=4, database_only=True)
    def note(ctx: Context, accounts: list[Account]) -> None:
        calls.note(ctx, accounts)
        for account in accounts:
            account.balance += 1
            ctx.session.add(Entry(code=str(account.id % 9)))

    open_accounts(kit, 10)
    info = kit.finish(run := note.using(dry_run=True).start(), "failed")
    assert [each.items for each in calls] == [*cut(range(1, 11), 4), [9], [10]]
    assert (failed(run), info.caveat) == ([10], None)
    assert (info.changes["account"].changed, info.changes["entry"].inserted) == (9, 9)
    assert (set(balances(kit)), numbers(kit)) == ({0}, [])


@on_both
@pytest.mark.parametrize(("size", "total", "is_exact"), [(1200, 1200, True), (700, 1500, False)])
def test_a_dry_run_has_full_lists_over_several_pages(app, kit, size, total, is_exact):
    calls = Calls()

    @app.bulk(over=select(Account), batch=size, database_only=True)
    def add(ctx: Context, accounts: list[Account]) -> None:
        calls.note(ctx, accounts)
        for account in accounts:
            account.balance += 1

    open_accounts(kit, total)
    info = kit.run(add.using(dry_run=True))
    assert calls.lists() == cut(range(1, total + 1), size)
    assert (info.changes["account"].changed, info.caveat is None) == (total, is_exact)
    assert set(balances(kit)) == {0}


@pytest.mark.parametrize("retries", [0, 1])
def test_a_dry_run_repeats_a_whole_list(app, kit, retries):
    calls = Calls()

    @app.bulk(batch=4, database_only=True, retries=retries)
    def add(ctx: Context, accounts: list[Account]) -> None:
        if calls.note(ctx, accounts).attempt == 1:
            raise Retry(after=0)
        for account in accounts:
            account.balance += 1

    open_accounts(kit, 5)
    info = kit.run(add.using(over=[1, 99, 2, 3, 4, 5], dry_run=True))
    assert calls.lists() == [[1, 2, 3]] * 2 + [[4, 5]] * 2
    assert (info.done, info.skipped, info.changes["account"].changed) == (5, 1, 5)


@on_both
@pytest.mark.parametrize("database_only", [False, True])
def test_items_that_change_only_their_own_rows_are_undone_one_by_one(app, kit, database_only):
    @app.bulk(over=select(Account), batch=4, undoable=True, database_only=database_only)
    def charge(ctx: Context, accounts: list[Account]) -> None:
        for account in accounts:
            account.balance -= 1
            if account.id == 7:
                ctx.session.delete(account)

    open_accounts(kit, 10, balance=5)
    kit.finish(run := charge.start())
    with kit.session() as session:
        session.execute(text("UPDATE account SET balance = 50 WHERE id = 2"))
    info = kit.finish(undo := run.undo(), "failed")
    assert (info.done, failed(undo)) == (9, [2])
    assert balances(kit) == [5, 50] + [5] * 8


@on_both
def test_a_list_that_writes_other_rows_is_undone_as_a_whole(app, kit):
    @app.bulk(over=select(Account), batch=3, undoable=True)
    def collect(ctx: Context, accounts: list[Account]) -> None:
        ctx.session.add(Entry(number=sum(each.balance for each in accounts)))
        for account in accounts:
            account.balance = 0

    open_accounts(kit, 7, balance=5)
    kit.finish(run := collect.start())
    with kit.session() as session:
        session.execute(text("UPDATE account SET balance = 1 WHERE id = 5"))
    kit.finish(undo := run.undo(), "failed")
    assert failed(undo) == ["items 4 to 6"]
    assert (balances(kit), numbers(kit)) == ([5, 5, 5, 0, 1, 0, 5], [15])


@on_both
def test_unique_values_that_pass_between_items_are_undone_together(app, kit):
    @app.bulk(over=select(Entry), batch=3, undoable=True)
    def shift(ctx: Context, entries: list[Entry]) -> None:
        for entry in reversed(entries):
            entry.code = str(int(entry.code) + 1)
            ctx.session.flush()

    kit.add(*(Entry(id=n, code=str(n)) for n in (1, 2, 3)))
    kit.finish(run := shift.start())
    assert kit.finish(run.undo()).done == 1
    assert kit.scalars("SELECT code FROM entry ORDER BY id") == ["1", "2", "3"]


@on_both
def test_a_paced_dry_run_of_values_has_full_lists(app, kit):
    calls = Calls()

    @app.bulk(batch=4, database_only=True, limit=app.limit("slow", rate=50), undoable=True)
    def write(ctx: Context, items: list[int]) -> None:
        calls.note(ctx, items)
        ctx.session.add_all(Entry(number=n) for n in items)

    for total, is_exact in ((4, True), (10, False)):
        calls.clear()
        info = kit.run(write.using(over=range(total), dry_run=True))
        assert calls.lists() == cut(range(total), 4)
        assert (info.changes["entry"].inserted, info.caveat is None) == (total, is_exact)
    assert numbers(kit) == []
