"""On PostgreSQL, a transaction begins at the handler's first use of its session."""

import contextlib
import dataclasses
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import (
    bindparam,
    create_engine,
    event,
    func,
    literal_column,
    make_url,
    select,
    text,
    update,
)
from sqlalchemy.orm import sessionmaker
from starlette.testclient import TestClient

from corral.db.database import Entry as Wanted
from corral.db.state import Checked, Ended
from corral.model import limits, timing
from corral.ops import health
from corral.store import claims, runs
from corral.web import dashboard
from tests.drivers import backends, engine_for, on_drivers, sql
from tests.shop import Account, Base, Entry, balances, numbers, open_accounts, texts
from tests.support import Gate, on_postgres, until

BALANCE = select(Account.balance)
TENANT = select(func.current_setting("app.tenant", True))


def make_an_index(database):
    """It waits for every snapshot that is older, and fails if that takes long."""
    sql(database, "SET lock_timeout = '20s'", "CREATE INDEX CONCURRENTLY ON entry (number)")


@on_postgres
@pytest.mark.parametrize("kind", ["action", "item", "flow"])
def test_a_handler_holds_nothing_and_misses_nothing_before_its_first_query(
    app, kit, database, kind
):
    gate = Gate()

    @app.action
    def slow(ctx):
        gate.hold()
        ctx.session.add(Entry(number=ctx.session.scalar(BALANCE)))

    each = app.bulk(name="each", over=[1])(lambda ctx, item: slow.definition.fn(ctx))

    @app.flow
    async def whole(flow):
        flow.do(slow)

    open_accounts(kit, 1)
    run = {"action": slow, "item": each, "flow": whole}[kind].start()
    kit.work()
    gate.await_arrival()
    make_an_index(database)
    sql(database, "UPDATE account SET balance = 7")
    gate.open()
    assert (kit.finish(run).workload.calls, numbers(kit)) == (1, [7])


@pytest.mark.long
@on_drivers("psycopg", "psycopg2", "asyncpg")
@pytest.mark.parametrize("hook", ["around", "around with a function", "after_begin"])
def test_a_hook_that_sets_the_tenant_holds_no_snapshot_for_long(
    app, corral, database, driver, hook
):
    gate, set_tenant = Gate(), select(func.set_config("app.tenant", "acme", True))
    kit = corral(app, Base.metadata, database=engine_for(database, driver))
    if hook == "around with a function":
        body = "BEGIN EXECUTE format('SET LOCAL app.tenant = %L', name); END"
        sql(database, f"CREATE FUNCTION be(name text) RETURNS void LANGUAGE plpgsql AS $${body}$$")
        set_tenant = select(func.be(func.lower("ACME")))
    if hook.startswith("around"):

        @app.around
        def in_tenant(work):
            work.session.execute(set_tenant)
            yield

    else:
        sessions = app.binding.db.sessions = sessionmaker()
        event.listen(
            sessions, "after_begin", lambda s, t, connection: connection.execute(set_tenant)
        )

    @app.action
    def slow(ctx):
        gate.hold()
        ctx.session.execute(text("INSERT INTO entry (text, number) VALUES ('undone', 0)"))
        ctx.session.rollback()
        ctx.session.add(Entry(text=ctx.session.scalar(TENANT)))

    run = slow.start()
    kit.work()
    gate.await_arrival()
    make_an_index(database)
    gate.open()
    assert (kit.finish(run).workload.calls, texts(kit)) == (1, ["acme"])


@on_postgres
@pytest.mark.parametrize(
    "statement",
    ["UPDATE account SET balance = 1", "SELECT * FROM account", "SELECT pg_advisory_xact_lock(1)"],
)
def test_a_hook_that_writes_reads_or_locks_keeps_its_transaction(app, kit, database, statement):
    gate, began = Gate(), []

    @app.around
    def first(work):
        work.session.execute(text(statement))
        began.append(work.session.scalar(func.now()))
        yield

    @app.action
    def slow(ctx):
        gate.hold()
        began.append(ctx.session.scalar(func.now()))

    open_accounts(kit, 1)
    run = slow.start()
    kit.work()
    gate.await_arrival()
    was_asked = "query LIKE '%xact_id_if_assigned%' AND state_change < now() - interval '0.5 s'"
    until(lambda: backends(database, was_asked))
    gate.open()
    kit.finish(run)
    assert began == [began[0]] * 2


@on_postgres
def test_a_call_that_was_cancelled_before_its_first_query_takes_no_lock(app, kit):
    gate, ended, outcomes = Gate(), threading.Event(), []

    @app.action
    def slow(ctx):
        gate.hold()
        for _ in range(2):
            with contextlib.suppress(Exception):
                outcomes.append(ctx.session.execute(update(Account).values(balance=1)).rowcount)
            with contextlib.suppress(Exception):
                ctx.session.rollback()
        ended.set()

    open_accounts(kit, 1)
    run = slow.start()
    kit.work()
    gate.await_arrival()
    run.cancel()
    gate.open()
    assert ended.wait(60)
    assert (outcomes, balances(kit), run.info().status) == ([], [0], "cancelled")


@on_postgres
def test_a_call_with_no_transaction_yet_is_not_taken_over(app, kit, database):
    gate = Gate()
    run = app.action(name="slow")(lambda ctx: gate.hold()).start()
    kit.work()
    gate.await_arrival()
    until(lambda: run.id in sql(database, "SELECT calls FROM corral_data.workers")[0])
    for db in (app.binding.db, type(app)(database).binding.db):  # this process, and any other
        with pytest.raises(claims.Taken), db.write() as connection:
            row = runs.get(db, connection, run.id)
            claims.take_over(db, connection, row, run.id, claims.Owner("other/1", fresh=True))
    gate.open()
    assert kit.finish(run).workload.calls == 1


@on_postgres
def test_a_server_that_ends_idle_sessions_does_not_end_a_slow_calls(app, corral, database):
    if int(sql(database, "SHOW server_version_num")[0]) >= 140000:  # Older ones end none.
        sql(
            database,
            f"ALTER DATABASE {make_url(database).database} SET idle_session_timeout = '4s'",
        )
    kit, gate = corral(app, Base.metadata, database=database), Gate()
    run = app.action(name="slow")(lambda ctx: gate.hold()).start()
    kit.work()
    gate.await_arrival()
    since = sql(database, "SELECT now()")[0]
    until(lambda: (sql(database, "SELECT now()")[0] - since).seconds >= 5)
    gate.open()
    assert kit.finish(run).workload.calls == 1


@on_postgres
def test_doctor_and_the_dashboard_name_a_call_that_has_long_held_a_snapshot(app, kit, monkeypatch):
    monkeypatch.setattr(limits, "LONG_TRANSACTION_SECONDS", 1)
    gates = Gate(), Gate()

    @app.action
    def export(ctx, reads_first: bool):
        if reads_first:
            ctx.session.scalar(BALANCE)
        gates[reads_first].hold()

    def finding():
        [found] = health.checks(app, ["long transactions"])
        return not found.ok and found.says

    kit.work()
    harmless = export.start(False)
    gates[False].await_arrival()
    holding = export.start(True)
    assert until(finding).startswith(f"1, such as that of run {holding.id} of export")
    client = TestClient(dashboard(app, authorize=lambda *_: "someone"))
    for page in ("/", "/workers"):
        assert f"that of run {holding.id} of export" in client.get(page).text
    for gate in gates:
        gate.open()
    kit.finish(harmless), kit.finish(holding)
    until(lambda: not finding())


@on_postgres
def test_a_commit_can_check_for_the_next_call_which_then_sends_nothing(
    app, kit, database, monkeypatch
):
    for name in ("FRESH_CONNECTION", "FRESH_CHECK"):
        monkeypatch.setattr(timing, name, 60)
    open_accounts(kit, 1)
    db = app.binding.db
    checks = select(Account.balance).where(Account.id == bindparam("id"))
    entry = Wanted(None, 60, "tag", checks, {"id": 1}, is_lazy=True)
    link, row = db.enter(entry)
    link.send("SELECT 1")
    sql(database, "UPDATE account SET balance = 7")  # The transaction's snapshot misses it.
    link.commit(recheck=True)
    assert (row, link.checked.row) == ([0], [7])
    db.handlers.give_back(link)

    link, row = db.enter(dataclasses.replace(entry, checked=Checked([6], time.monotonic() - 61)))
    assert row == [7]
    db.handlers.give_back(link)
    entry = dataclasses.replace(entry, checked=Checked([6], time.monotonic()))

    link, row = db.enter(entry)
    assert row == [6]
    with pytest.raises(Ended):  # The first statement checks again.
        link.send("SELECT 1")
    db.handlers.give_back(link)

    link, row = db.enter(entry)  # on an untried connection
    assert row == [7]
    db.handlers.give_back(link)


@on_postgres
def test_a_commit_stands_though_the_check_after_it_fails(app, kit):
    open_accounts(kit, 1)
    db, one = app.binding.db, literal_column("1")
    link, _ = db.enter(Wanted(None, 60, "tag", select(one // (one - Account.balance)), {}))
    link.send("UPDATE account SET balance = 1")
    link.commit(recheck=True)
    assert (link.checked, balances(kit)) == (None, [1])
    db.handlers.give_back(link)


@on_postgres
def test_no_step_begins_after_a_hook_of_the_last_commit_has_paused_the_chain(
    app, corral, database, monkeypatch
):
    for name in ("FRESH_CONNECTION", "FRESH_CHECK"):
        monkeypatch.setattr(timing, name, 60)
    sessions, steps = sessionmaker(create_engine(database)), []
    kit = corral(app, database=sessions)

    @app.chain
    def step(ctx):
        steps.append(ctx.iteration)
        ctx.session.execute(text("SELECT 1"))
        return step.next() if ctx.iteration < 5 else None

    @event.listens_for(sessions, "after_commit")
    def pause(_):
        if len(steps) == 3:
            with ThreadPoolExecutor() as other:
                other.submit(run.pause).result()

    run = step.start()
    kit.settle()
    assert (run.info().status, steps) == ("paused", [1, 2, 3])
