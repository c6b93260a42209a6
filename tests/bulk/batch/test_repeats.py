"""A list that fails, or that is called again."""

import pytest
from sqlalchemy import Enum, select, text
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from corral import Context, Retry
from tests.bulk.batch.calls import Calls, add_one, cut, failed
from tests.shop import Account, Entry, balances, numbers, open_accounts
from tests.support import Gate, on_both, time_out, until


@on_both
def test_a_failed_list_fails_its_items_and_a_retry_gets_the_same(app, kit, caplog):
    calls, is_down = Calls(), True

    @app.bulk(over=select(Account), batch=4)
    def add(ctx: Context, accounts: list[Account]) -> None:
        add_one(accounts)
        if calls.note(ctx, accounts).items[0] > 1 and is_down:
            raise ConnectionError("The service is down.")

    open_accounts(kit, 10)
    info = kit.finish(run := add.start(), "failed")
    assert (info.done, failed(run)) == (4, [5, 6, 7, 8, 9, 10])
    assert balances(kit) == [1] * 4 + [0] * 6
    until(lambda: sum("The service is down" in each for each in caplog.messages) == 2)
    is_down = False
    run.retry()
    assert kit.finish(run).done == 10
    assert calls.lists() == [[1, 2, 3, 4], *[[5, 6, 7, 8]] * 2, *[[9, 10]] * 2]
    assert calls.keys_name_their_lists()
    assert balances(kit) == [1] * 10


@on_both
@pytest.mark.parametrize("database_only", [False, True])
def test_retry_brings_the_same_list_back_without_its_gone_rows(app, kit, database_only):
    calls = Calls()

    @app.bulk(batch=5, database_only=database_only)
    def add(ctx: Context, accounts: list[Account]) -> None:
        add_one(accounts)
        if calls.note(ctx, accounts).attempt < 3:
            raise Retry(after=0)

    open_accounts(kit, 7)
    info = kit.run(add.using(over=[1, 98, 2, 99, 3, 4, 5, 6, 7]))
    assert calls.lists() == [[1, 2, 3]] * 3 + [[4, 5, 6, 7]] * 3
    assert calls.keys_name_their_lists()
    assert (info.done, info.skipped, balances(kit)) == (7, 2, [1] * 7)


def test_a_list_that_has_lost_a_row_has_another_key(app, kit):
    calls, is_down = Calls(), True

    @app.bulk(over=select(Account), batch=4)
    def send(ctx: Context, accounts: list[Account]) -> None:
        calls.note(ctx, accounts)
        assert not is_down

    open_accounts(kit, 4)
    run = send.start()
    for gone in (2, 3):
        kit.finish(run, "failed")
        with kit.session() as session:
            session.delete(session.get(Account, gone))
        is_down = gone == 2
        run.retry()
    info = kit.finish(run)
    assert [each.items for each in calls] == [[1, 2, 3, 4], [1, 3, 4], [1, 4]]
    assert calls.keys_name_their_lists()
    assert (info.done, info.skipped) == (2, 2)


@on_both
def test_a_database_only_list_is_split_until_the_item_at_fault_is_alone(app, kit):
    calls = Calls()

    @app.bulk(batch=64, database_only=True)
    def write(ctx: Context, items: list[int]) -> None:
        calls.note(ctx, items)
        ctx.session.add_all(Entry(number=n, code="taken" if n == 90 else None) for n in items)
        if 20 in items:
            raise ValueError("twenty")

    with kit.session() as session:
        session.add(Entry(number=-1, code="taken"))
    kit.finish(run := write.using(over=range(128)).start(), "failed")
    assert failed(run) == [20, 90]
    assert sorted(numbers(kit)) == [n for n in range(-1, 128) if n not in (20, 90)]
    assert len(calls) == 2 * 13
    assert calls.keys_name_their_lists()


@on_both
def test_a_handler_may_roll_its_own_list_back(app, kit):
    @app.bulk(over=select(Account), batch=3, database_only=True)
    def add(ctx: Context, accounts: list[Account]) -> None:
        add_one(accounts)
        ctx.session.commit()
        add_one(accounts)
        ctx.session.flush()
        ctx.session.rollback()

    open_accounts(kit, 3)
    kit.run(add)
    assert balances(kit) == [1, 1, 1]


def test_a_row_that_can_not_be_loaded_fails_alone(app, corral, database):
    class Tables(DeclarativeBase):
        pass

    class Lamp(Tables):
        __tablename__ = "lamp"
        id: Mapped[int] = mapped_column(primary_key=True)
        state: Mapped[str] = mapped_column(Enum("on", "off"))

    calls = Calls()

    @app.bulk(over=select(Lamp), batch=3)
    def look(ctx: Context, lamps: list[Lamp]) -> None:
        calls.note(ctx, lamps)

    kit = corral(app, Tables.metadata, database=database)
    with kit.session() as session:
        session.execute(text("INSERT INTO lamp VALUES (1, 'on'), (2, 'dim'), (3, 'off')"))
    kit.finish(run := look.start(), "failed")
    assert (calls.lists(), failed(run)) == ([[1, 3]], [2])


@on_both
@pytest.mark.parametrize("database_only", [False, True])
def test_a_list_that_times_out(app, kit, database_only):
    calls, gate = Calls(), Gate()

    @app.bulk(batch=5, database_only=database_only)
    def add(ctx: Context, accounts: list[Account]) -> None:
        add_one(accounts)
        calls.note(ctx, accounts)
        if len(calls) == 1:
            gate.hold()

    open_accounts(kit, 4)
    run = add.using(over=[1, 2, 99, 3, 4]).start()
    kit.work()
    gate.await_arrival()
    time_out(app)
    info = kit.finish(run, "complete" if database_only else "failed")
    gate.open()
    assert info.skipped == 1
    assert calls.lists() == ([[1, 2], [1, 2, 3, 4], [3, 4]] if database_only else [[1, 2, 3, 4]])
    assert balances(kit) == [int(database_only)] * 4
    assert failed(run) == ([] if database_only else [1, 2, 3, 4])


@on_both
def test_a_list_is_the_same_after_a_crash(app, kit):
    calls = Calls()

    @app.bulk(over=select(Account), batch=7, concurrency=2)
    def add(ctx: Context, accounts: list[Account]) -> None:
        calls.note(ctx, accounts)
        add_one(accounts)

    open_accounts(kit, 40)
    kit.interrupt(after=3)
    kit.run(add)
    assert len(calls) > 6
    assert {tuple(each.items) for each in calls} == set(map(tuple, cut(range(1, 41), 7)))
    assert calls.keys_name_their_lists()
    assert balances(kit) == [1] * 40


@pytest.mark.parametrize(("database_only", "done"), [(False, 4), (True, 6)])
def test_in_order_stops_at_the_first_failure(app, kit, database_only, done):
    is_broken = True

    @app.bulk(batch=4, in_order=True, database_only=database_only)
    def write(ctx: Context, items: list[int]) -> None:
        ctx.session.add_all(Entry(number=n) for n in items)
        assert not (is_broken and 6 in items)

    run = write.using(over=range(14)).start()
    assert kit.finish(run, "failed").done == done
    assert numbers(kit) == list(range(done))
    is_broken = False
    run.retry()
    kit.finish(run)
    assert numbers(kit) == list(range(14))


def test_in_order_holds_when_a_repeated_list_is_split(app, kit):
    @app.bulk(batch=6, in_order=True, database_only=True, retries=5)
    def write(ctx: Context, items: list[int]) -> None:
        ctx.session.add_all(Entry(number=n) for n in items)
        if ctx.attempt == 1:
            raise Retry(after=0)
        assert not (ctx.attempt == 2 and 1 in items)

    kit.run(write.using(over=range(9)))
    assert numbers(kit) == list(range(9))


def test_in_order_ends_at_a_bad_row(app, kit, tmp_path):
    calls = Calls()

    @app.bulk(batch=10, in_order=True)
    def load(ctx: Context, items: list[int]) -> None:
        calls.note(ctx, items)

    (path := tmp_path / "numbers.jsonl").write_text('1\n2\n"three"\n4\n')
    kit.finish(load.using(over=path).start(), "failed")
    assert calls.lists() == [[1, 2]]


def test_a_list_that_fails_while_its_worker_drains_is_not_called_again(app, kit):
    calls = Calls()

    @app.bulk(batch=3)
    def send(ctx: Context, items: list[int]) -> None:
        calls.note(ctx, items)
        for activity in list(worker.activities):
            activity.stopping.set()
        raise ConnectionError

    worker = kit.work().state
    kit.finish(send.using(over=range(3)).start(), "failed")
    assert len(calls) == 1
