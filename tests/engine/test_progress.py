"""`ctx.progress` shows outside the handler's transaction, and stops a call that can't commit."""

import asyncio
import itertools
import json
import math
import threading
import time
from decimal import Decimal
from fractions import Fraction

import pytest
from sqlalchemy import event, select

from corral import App, CallStopped, Context, InvalidInput, Next, RunInfo, RunNotFound, RunProgress
from corral.model import timing
from corral.store import progress, pruning, runs, stop_requests
from corral.store.progress_files import Report
from tests.drivers import engine_for, on_drivers
from tests.shop import Account, Base, Entry, numbers, open_accounts
from tests.support import Gate, histories, on_both, on_postgres, time_out, until
from tests.tenancy import acting_for, of, tenant


def at(done, total=None, note=None):
    return RunProgress(done=done, total=total, note=note)


def stored(app, *ids):
    with app.reading() as (db, connection):
        return progress._read(db, connection, ids)


class Loop:
    """A handler's endless loop, which shrugs off every `Exception`."""

    def __init__(self):
        self.calls, self.stopped = 0, threading.Event()

    def __call__(self, ctx):
        self.calls += 1
        ctx.session.add(Entry(number=1))
        ctx.session.flush()
        try:
            for turn in range(1, 20_000):
                try:
                    ctx.progress(turn)
                    time.sleep(0.005)
                except Exception:
                    continue
        except CallStopped:
            with pytest.raises(CallStopped):
                ctx.progress(0)
            self.stopped.set()
            raise


@on_both
@pytest.mark.parametrize("is_async", [False, True])
def test_it_shows_before_the_commit_and_the_last_value_with_the_end(app, kit, is_async):
    gates, finished = [Gate(), Gate()], []

    @app.action
    def after(ctx, info: RunInfo) -> None:
        finished.append(info.progress)

    def report(ctx):
        for number, gate in enumerate(gates):
            ctx.progress(number, 1000, "rendering")
            gate.hold()
        for page in range(1001):
            ctx.progress(page, 1000)

    def plain(ctx) -> None:
        ctx.session.add(Entry(number=1))
        ctx.session.flush()
        report(ctx)

    async def awaited(ctx) -> None:
        ctx.session.add(Entry(number=1))
        await ctx.session.flush()
        ctx.progress(0, 1000, "rendering")
        await asyncio.to_thread(report, ctx)

    run = app.action(name="export", on_finish=after)(awaited if is_async else plain).start()
    assert run.info().progress is None
    kit.work()
    for number, gate in enumerate(gates):
        until(lambda number=number: run.info().progress == at(number, 1000, "rendering"))
        assert numbers(kit) == []
        gate.open()
    info = kit.finish(run)
    assert [info.progress] == finished == [at(1000, 1000)]
    assert info.workload.calls == 1 and numbers(kit) == [1]


@on_both
def test_a_failure_keeps_its_last_value_until_the_next_attempt_begins(app, kit):
    gate, calls = Gate(), itertools.count()

    @app.action
    def export(ctx) -> None:
        if next(calls):
            return gate.hold()
        ctx.progress(1, 10)
        ctx.progress(9, 10)
        raise ValueError("no paper")

    run = export.start()
    assert kit.finish(run, "failed").progress == at(9, 10)
    run.retry()
    gate.await_arrival()
    assert run.info().progress is None
    gate.open()
    assert kit.finish(run).progress is None


@on_both
@pytest.mark.parametrize("kind", ["action", "bulk", "flow"])
def test_a_cancel_stops_a_plain_handler(app, kit, kind):
    loop = Loop()

    @app.action
    def action(ctx) -> None:
        loop(ctx)

    @app.bulk(over=[1])
    def bulk(ctx, item: int) -> None:
        loop(ctx)

    @app.flow
    async def flow(flow) -> None:
        await flow.call(action)

    run = app.get_task(kind).start()
    kit.work()
    until(lambda: run.info().progress)
    run.cancel()
    assert loop.stopped.wait(90)
    assert kit.finish(run, "cancelled").progress.done > 0
    assert loop.calls == 1 and numbers(kit) == []


@on_both
def test_a_call_that_timed_out_is_stopped_and_overwrites_nothing(app, kit, monkeypatch):
    monkeypatch.setattr(timing, "PROGRESS_WRITE", 3600)
    first, second, late, calls = Gate(), Gate(), [], itertools.count()

    @app.action
    def export(ctx) -> None:
        if next(calls):
            return ctx.progress(5, 5)
        ctx.progress(1)
        first.hold()
        ctx.progress(2)
        second.hold()
        try:
            ctx.progress(3)
        except CallStopped as stop:
            late.append(stop)

    run = export.start()
    kit.work()
    until(lambda: run.info().progress == at(1))
    first.open()
    second.await_arrival()
    time_out(app)
    assert kit.finish(run, "failed").progress == at(2)
    (old,) = stored(app, run.id)
    run.retry()
    kit.finish(run)
    second.open()
    until(lambda: late)
    progress.write(app.binding.db, [old])  # as a worker would that was frozen in between
    assert run.info().progress == at(5, 5)


@on_both
def test_a_report_stands_through_the_steps_of_a_chain_and_a_flow(app, kit, corral_temporal):
    @app.chain
    def step(ctx, number: int) -> Next | None:
        if number == 3:
            return None
        ctx.progress(number, 3, "a private note")
        return step.next(number + 1)

    @app.action
    def report(ctx, number: int) -> None:
        ctx.progress(number, note="a private note")

    @app.flow
    async def whole(flow) -> bool:
        flow.do(report, number=1)
        flow.do(report, number=2)
        started = flow.start(step, number=1)
        return (await flow.wait(started)).progress is None

    run = whole.start()
    assert kit.finish(run).progress == at(2, note="a private note") and run.result()
    assert app.list_runs(task="step")[0].progress == at(2, 3, "a private note")
    sent = b"".join(
        each.SerializeToString() for its in histories(corral_temporal, app) for each in its.events
    )
    assert b"step" in sent and b"private" not in sent


@on_both
def test_jobs_that_share_a_transaction_each_have_their_own(app, kit, monkeypatch):
    for name in ("SHARED_TRANSACTION", "BLOCKING_SHARED_JOB", "SLOW_SHARED_JOB"):
        monkeypatch.setattr(timing, name, 300)
    sessions = []

    @app.queue("ledger").task(database_only=True)
    def post(ctx, number: int) -> None:
        sessions.append(ctx.session)
        if number % 3:
            ctx.progress(number)

    post.start_many([{"number": number} for number in range(20)])
    kit.settle()
    assert len(set(sessions)) < 10
    shown = {run.args["number"]: run.progress for run in app.list_runs()}
    assert shown == {number: at(number) if number % 3 else None for number in range(20)}


@on_both
@pytest.mark.parametrize("dry_run", [False, True])
def test_a_bulk_run_shows_its_latest_items_beside_its_counts(app, kit, dry_run):
    @app.bulk(over=select(Account), database_only=True, in_order=True)
    def add(ctx, account: Account) -> None:
        account.balance += 1
        ctx.progress(1, 1, f"account {account.id}")

    open_accounts(kit, 5)
    info = kit.run(add.using(dry_run=dry_run))
    assert (info.done, info.total, info.progress) == (5, 5, at(1, 1, "account 5"))


@on_both
def test_a_direct_call_checks_the_values_and_leaves_nothing(app, kit):
    @app.action
    def export(ctx, pages: int) -> str:
        ctx.progress(pages)
        return ctx.run_id

    assert stored(app, kit.call(export, 1)) == []
    with pytest.raises(InvalidInput, match=r"done of ctx.progress must be from 0 to .*, not -1"):
        kit.call(export, -1)


@on_drivers("psycopg2", "asyncpg", "aiosqlite")
def test_the_other_drivers_store_it_too(app, corral, database, driver):
    kit = corral(app, database=engine_for(database, driver))

    @app.chain
    def step(ctx, number: int) -> Next | None:
        ctx.progress(number, 2, "100% %s")
        return step.next(2) if number == 1 else None

    assert kit.run(step, 1).progress == at(2, 2, "100% %s")


BAD = [math.nan, math.inf, -0.5, Decimal("sNaN"), Fraction(10**400), "1", True, 1j, [1], 10**5000]


@pytest.mark.parametrize("bad", BAD, ids=lambda bad: type(bad).__name__)
def test_a_bad_value_is_refused_by_name(bad):
    ctx = Context(None, "id", 1, 1, None, None)
    with pytest.raises(InvalidInput, match=r"The done of ctx\.progress"):
        ctx.progress(bad)
    with pytest.raises(InvalidInput, match=r"The total of ctx\.progress"):
        ctx.progress(1, bad)
    with pytest.raises(InvalidInput, match=r"The note of ctx\.progress"):
        ctx.progress(1, 2, b"bytes")


@on_both
def test_a_note_is_stored_as_one_short_and_harmless_line(app, kit):
    @app.action
    def export(ctx) -> None:
        note = "é\0\x1b[2J\ud800\nfrom ftp://al:hunter2@files/" + "x" * 10**6 + " the end"
        ctx.progress(Decimal("1.5"), 10**18, note)

    shown = kit.run(export).progress
    assert (shown.done, shown.total) == (1.5, 10**18) and type(shown.total) is int
    assert shown.note.startswith(r"é\x00\x1b[2J\ud800 from ftp://al:***@files/x")
    assert shown.note.endswith("x the end") and len(shown.note) < 210


def test_a_report_that_cannot_be_stored_fails_no_call(app, kit, caplog):
    @app.action
    def export(ctx) -> None:
        ctx.progress(1, note="private")

    run = export.start()
    (app.binding.db.folder("") / "progress").touch()
    assert kit.finish(run).progress is None
    assert caplog.text.count("could not be stored") == 1 and "private" not in caplog.text


@on_both
def test_a_prune_removes_it_and_no_late_write_brings_it_back(app, kit):
    @app.action
    def export(ctx) -> None:
        ctx.progress(1)

    run_id = kit.run(export).id
    (report,) = stored(app, run_id)
    assert pruning.prune(app.binding.db, pruning.Pruning(app.now(), app.now())) == 1
    assert stored(app, run_id) == []
    progress.write(app.binding.db, [report])
    assert stored(app, run_id) == []


@on_postgres
def test_a_list_reads_all_reports_with_one_query(app, kit):
    @app.action
    def export(ctx) -> None: ...

    started, db, sent = export.start_many([{}] * 30), app.binding.db, []
    progress.write(db, [Report(run.id, 0, 1, json.dumps({"done": 1})) for run in started])

    def note(connection, cursor, sql, *_):
        sent.append(sql)

    with db.read() as connection:  # The pool gives this connection out again next.
        event.listen(connection, "before_cursor_execute", note)
    assert [run.progress for run in app.list_runs()] == [at(1)] * 30
    assert sum("corral_data.progress" in sql for sql in sent) == 1


@on_both
def test_another_tenant_neither_sees_nor_stops_it(database, corral):
    app, gate = App(tenant=tenant), Gate()
    kit = corral(app, Base.metadata, database=database)

    @app.action
    def export(ctx) -> None:
        ctx.progress(1, note="Acme's")
        gate.hold()

    run, db = of("acme", export).start(), app.binding.db
    kit.work()
    until(lambda: run.info().progress)
    with acting_for("acme"):
        assert app.list_runs()[0].progress == at(1, note="Acme's")
    with acting_for("other"), pytest.raises(RunNotFound):
        app.get_run(run.id).info()
    row = app.read(runs.get, run.id)
    with stop_requests.asking(db, run.id, "other"):
        assert not stop_requests.is_asked(db, row)
        gate.open()
        assert kit.finish(run).workload.calls == 1
    with stop_requests.asking(db, run.id, "acme"):
        assert stop_requests.is_asked(db, row) == db.one_writer
