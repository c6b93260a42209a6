import threading
import time

import pytest
from sqlalchemy import create_engine, make_url, select, text
from sqlalchemy.orm import Session

from corral import App, Context, InvalidInput, WrongState, replica_lag
from corral.model import timing
from corral.model.waits import WaitKind
from tests.servers import Postgres, Replica
from tests.shop import Account, Base, balances, open_accounts
from tests.support import on_both, on_postgres, until


def throttled(run):
    return (wait := run.info().wait) and wait.kind is WaitKind.THROTTLE and wait


@on_both
def test_items_that_are_due_share_a_transaction_and_none_begins_early(app, kit):
    began = []

    @app.bulk(over=select(Account), database_only=True, interval=0.002)
    def add(ctx: Context, account: Account) -> None:
        began.append(time.monotonic())
        account.balance += 1

    open_accounts(kit, 600)
    kit.work()
    start = time.monotonic()
    info = kit.run(add)
    assert balances(kit) == [1] * 600
    assert info.workload.transactions < 30
    assert all(at - start >= n * 0.002 for n, at in enumerate(sorted(began)))


@pytest.mark.parametrize("in_order", [False, True])
def test_adjust_speeds_up_a_run_that_waits_for_its_next_item(app, kit, in_order):
    @app.bulk(interval=3600, in_order=in_order)
    def send(ctx: Context, item: int) -> None:
        pass

    run = send.using(over=range(20)).start()
    kit.work()
    until(lambda: run.info().done == 1)
    run.adjust(interval=0.001)
    assert kit.finish(run).done == 20


@on_postgres
def test_adjust_narrows_and_slows_a_run_that_is_under_way(app, kit):
    under_way, seen = set(), []

    @app.bulk(concurrency=4)
    def send(ctx: Context, item: int) -> None:
        under_way.add(item)
        seen.append((time.monotonic(), len(under_way)))
        time.sleep(0.02)
        under_way.remove(item)

    run = send.using(over=range(100_000)).start()
    kit.work()
    until(lambda: any(width == 4 for _, width in seen))
    run.adjust(concurrency=1)
    until(lambda: [width for _, width in seen[-30:]] == [1] * 30)
    run.adjust(interval=3600)
    until(lambda: time.monotonic() - seen[-1][0] > 1.5)
    assert run.info().done == len(seen)


def test_an_adjust_that_does_not_apply_changes_nothing(app, kit):
    send = app.bulk(name="send")(lambda ctx, item: None)
    run, action = send.using(over=[1, 2]).start(), app.action(name="act")(lambda ctx: None).start()
    for given, said in [
        ({"interval": 3600, "commit_every": 5}, "database_only"),
        ({"interval": 3600, "concurrency": 0}, "concurrency"),
        ({"interval": 3600, "retries": 1}, "does not apply"),
        ({}, "at least one"),
    ]:
        with pytest.raises(InvalidInput, match=said):
            run.adjust(**given)
    with pytest.raises(WrongState, match="no bulk run"):
        action.adjust(interval=1)
    with kit.session() as session:
        run.adjust(interval=3600, session=session)
        session.rollback()
    assert kit.finish(run).done == 2
    with pytest.raises(WrongState, match="can't be adjusted"):
        run.adjust(interval=1)


@on_both
def test_a_throttle_holds_a_run_and_says_why_even_when_it_raises(database, corral):
    answers = ["the shop is busy"]

    def busy(session: Session) -> str | None:
        session.execute(text(answers[-1] if answers[-1] == "SELECT nonsense" else "SELECT 1"))
        return answers[-1]

    app = App(throttle=[busy])

    @app.bulk(over=select(Account))
    def add(ctx: Context, account: Account) -> None:
        account.balance += 1

    @app.bulk(throttle=[])
    def exempt(ctx: Context, item: int) -> None:
        pass

    kit = corral(app, Base.metadata, database=database)
    open_accounts(kit, 50)
    run = add.start()
    kit.run(exempt.using(over=[1]))
    until(lambda: run.info().waiting_for == "the throttle busy: the shop is busy")
    answers.append("SELECT nonsense")
    until(lambda: "it failed with" in throttled(run).detail)
    assert run.info().done == 0
    answers.append(None)
    kit.finish(run)
    assert balances(kit) == [1] * 50


def test_a_throttle_that_hangs_holds_the_run(app, kit, monkeypatch):
    monkeypatch.setattr(timing, "THROTTLE_TIMEOUT", 0.2)
    answered = threading.Event()

    @app.bulk(throttle=[lambda session: answered.wait(60) and None])
    def send(ctx: Context, item: int) -> None:
        pass

    run = send.using(over=[1]).start()
    kit.work()
    assert "TimeoutError" in until(lambda: throttled(run)).detail
    answered.set()
    kit.finish(run)


@pytest.mark.long
@pytest.mark.skipif(not Postgres.available(), reason="install PostgreSQL")
def test_a_run_holds_while_a_replica_is_behind_and_then_goes_on(corral):
    check = replica_lag(seconds=0.5)
    app = App(throttle=[check])

    @app.bulk(over=select(Account), interval=0.005, database_only=True)
    def add(ctx: Context, account: Account) -> None:
        account.balance += 1

    with Postgres(fsync=False) as primary, Replica(primary) as replica:
        kit = corral(app, Base.metadata, database=(url := primary.create_database()))
        open_accounts(kit, 20_000)
        run = add.start()
        kit.work()
        until(lambda: run.info().done)
        replica.pause_replay()
        assert " s behind, past 0.5 s" in until(lambda: throttled(run)).detail
        first = throttled(run).detail
        second = until(lambda: (now := throttled(run).detail) != first and now)
        held_at = run.info().done
        until(lambda: throttled(run).detail != second)
        assert run.info().done == held_at < 20_000

        primary.sql("CREATE ROLE plain LOGIN PASSWORD 'plain'")
        plain = create_engine(make_url(url).set(username="plain", password="plain"))
        with Session(plain) as session:
            assert "pg_read_all_stats" in check(session)
        plain.dispose()

        replica.resume_replay()
        run.adjust(interval=0)
        kit.finish(run)
        assert set(balances(kit)) == {1}
        kit.close()


def test_a_lag_of_no_seconds_is_refused():
    with pytest.raises(InvalidInput, match="more than 0"):
        replica_lag(seconds=0)
