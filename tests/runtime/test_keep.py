"""`App(keep=)`."""

import contextlib
import json
import threading
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import delete, event, func, select

from corral import App, Context, Flow, InvalidInput, RunInfo, RunNotFound, WrongState
from corral.engine.worker import WorkerState
from corral.runtime.pruner import Pruner
from corral.store import flow_runs, pruning, starts, tallies
from corral.store.pruning import Pruning
from tests.shop import Account, Base, balances, open_accounts
from tests.support import on_both, on_postgres, until

HOUR, DAY = timedelta(hours=1), timedelta(days=1)


class ByHand:
    """The part of a worker that prunes, with a clock of its own, and moved by hand."""

    def __init__(self, database, keep=DAY, name="a"):
        self.app, self.stopping = App(database, keep=keep), threading.Event()
        self.db, self.tables = self.app.binding.db, self.app.binding.db.tables
        self.state = WorkerState(self.app.registry, self.db)
        self.state.id = name
        self.pruner = Pruner(self.state, self.stopping)
        # Its sign of life lasts however slow the machine is.
        self.write(self.tables.workers, [{"id": name, "seen_at": in_(HOUR), "tasks": "[]"}])

    def prune(self, after=timedelta()):
        self.app.clock.ahead += after.total_seconds()
        self.pruner.prune()
        return {run.task for run in self.app.list_runs(limit=50)}

    def write(self, table, rows):
        with self.db.write() as connection:
            connection.execute(table.insert(), rows)

    def count(self, table):
        with self.db.read() as connection:
            return connection.scalar(select(func.count()).select_from(table))

    def add_runs(self, task, count=1, kind="action", ended=timedelta(), **columns):
        now = in_(ended)
        final = {"status": "complete", "stage": None, "finished_at": now, **columns}
        rows = [starts.NewRun(task, kind, "{}", now, now, {}).row() | final for _ in range(count)]
        self.write(self.tables.runs, rows)
        return [row["id"] for row in rows]


def in_(length):
    return datetime.now(UTC) + length


@pytest.fixture
def pruner(database):
    made = []

    def make(*args, **options):
        made.append(ByHand(database, *args, **options))
        return made[-1]

    yield make
    for each in made:
        each.db.close()


@contextlib.contextmanager
def statements(db, then=lambda sql: None):
    """The SQL of Corral's own transactions during the block."""
    sent, transaction = [], db._transaction

    def note(connection, cursor, sql, *_):
        sent.append(sql)
        then(sql)

    @contextlib.contextmanager
    def watched(access):
        with transaction(access) as connection:
            event.listen(connection, "after_cursor_execute", note)
            yield connection
            event.remove(connection, "after_cursor_execute", note)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(db, "_transaction", watched)
        yield sent


@pytest.mark.parametrize(
    "keep", [0, timedelta(), -1, "30d", True, False, float("nan"), float("inf"), DAY * 40_000]
)
def test_a_bad_keep_is_refused(keep):
    with pytest.raises(InvalidInput, match=r"^keep "):
        App(keep=keep)


@on_both
@pytest.mark.long
def test_a_worker_prunes_old_runs_which_frees_their_keys_and_ends_their_undo(database, corral):
    app = App(keep=30 * DAY)

    @app.bulk(over=select(Account), undoable=True)
    def add(ctx: Context, account: Account) -> None:
        account.balance += 1

    kit = corral(app, Base.metadata, database=database, time_skipping=True)
    open_accounts(kit, 3)
    kit.finish(old := add.using(dedupe_key="once").start())
    kit.advance(29 * DAY)
    young = kit.run(add)
    assert add.using(dedupe_key="once").start().id == old.id
    kit.advance(2 * DAY)
    until(lambda: [run.id for run in app.list_runs()] == [young.id])
    with pytest.raises(RunNotFound, match="pruned"):
        old.undo()
    kit.finish(add.using(dedupe_key="once").start())
    assert balances(kit) == [3] * 3
    until(lambda: old.id not in kit.scalars(select(app.binding.db.tables.old_values.c.run_id)))


@on_both
@pytest.mark.long
def test_what_live_work_needs_stays_until_that_has_ended(app, kit, pruner):
    @app.action
    def early(ctx: Context) -> str:
        return "early"

    @app.flow
    async def waiting(flow: Flow) -> str:
        started = flow.start(early)
        await flow.wait_for("go", int)
        return await flow.result(started)

    @app.action
    def report(ctx: Context, run: RunInfo) -> None:
        pass

    @app.action(on_finish=report)
    def reported(ctx: Context) -> None:
        pass

    @app.queue("line", on_failure="hold").task
    def holding(ctx: Context) -> None:
        raise ValueError("It holds its line.")

    @app.bulk(over=select(Account), undoable=True)
    def add(ctx: Context, account: Account) -> None:
        account.balance += 1

    @app.action
    def plain(ctx: Context) -> None:
        pass

    open_accounts(kit, 2)
    reported.start().cancel()
    (finisher := app.get_run(app.list_runs(task=report)[0].id)).pause()
    plain.start()
    flow, job, bulk = waiting.start(), holding.start(), add.start()
    kit.settle()
    with kit.session() as session:
        (undo := bulk.undo(session=session)).pause(session=session)
    worker = pruner()
    needed = {"early", "waiting", "report", "reported", "holding", "add", "corral.undo"}
    assert worker.prune(2 * DAY) == needed
    flow.send("go", 1)
    job.cancel()
    for run in (undo, finisher):
        run.resume()
    kit.settle()
    assert (flow.result(0), balances(kit)) == ("early", [0, 0])
    for run in (flow, undo, finisher):
        kit.finish(run)
    worker.prune(HOUR)  # It comes to the runs that have ended, and next time to those they free.
    assert worker.prune(HOUR) == set()
    for name in ("old_values", "pages", "lanes", "journal", "started", "messages", "holds"):
        assert worker.count(getattr(worker.tables, name)) == 0, name


@on_both
def test_a_caller_has_time_to_see_an_end_however_short_keep_is(pruner):
    worker = pruner(keep=0.001)
    (parent,) = worker.add_runs("reported", ended=-HOUR)
    worker.add_runs("report", parent=parent, ended=HOUR)
    worker.add_runs("lone", ended=HOUR)
    with worker.db.read() as connection:
        ended = connection.scalar(select(func.max(worker.tables.runs.c.finished_at)))
    worker.app.clock.now = lambda: ended + timedelta(seconds=5)
    assert worker.prune() == {"reported", "report", "lone"}
    worker.app.clock.now = lambda: ended + timedelta(seconds=16)
    assert worker.prune() == set()


@on_both
def test_a_failed_flow_that_stays_keeps_its_runs(pruner):
    worker, failed = pruner(), {"kind": "flow", "status": "failed"}
    (outer,) = worker.add_runs("outer", ended=DAY, **failed)
    (inner,) = worker.add_runs("inner", parent=outer, **failed)
    (step,) = worker.add_runs("step", parent=inner)
    links = [{"run_id": outer, "child": inner}, {"run_id": inner, "child": step}]
    worker.write(worker.tables.started, [each | {"owned": True, "retry": True} for each in links])
    assert worker.prune(DAY + HOUR) == {"outer", "inner", "step"}
    assert "outer" not in worker.prune(DAY)
    assert worker.prune(timedelta(minutes=1)) == set()


@on_both
def test_a_schedule_keeps_its_last_run_and_that_its_undo(pruner):
    worker, undoable = pruner(), json.dumps({"undoable": True})
    times = dict.fromkeys(("changed_at", "declared_at", "cursor"), in_(-DAY))
    texts = {"definition": "{}", "versions": "[]", "beside": "[]"}
    worker.write(worker.tables.schedules, [{"name": "yearly", **texts, **times}])
    worker.add_runs("earlier", 2, schedule="yearly")
    worker.add_runs("of a schedule that is gone", schedule="monthly")
    (last,) = worker.add_runs(
        "last", 1, "bulk", schedule="yearly", status="failed", options=undoable
    )
    worker.add_runs("corral.undo", 1, "bulk", parent=last)
    assert worker.prune(2 * DAY) == {"last", "corral.undo"}
    with pytest.raises(WrongState, match="has been undone"):
        worker.app.get_run(last).retry()
    worker.add_runs("next", schedule="yearly", ended=2 * DAY)
    assert worker.prune(HOUR) == {"next"}


@on_postgres
@pytest.mark.parametrize("taker", ["undo", "flow"])
def test_a_run_stays_that_is_being_taken_up_at_that_moment(pruner, taker):
    worker, options = pruner(), json.dumps({"undoable": True})
    (source,) = worker.add_runs("source", 1, "bulk", options=options)
    (flow,) = worker.add_runs("flow", 1, "flow", status="pending", stage="head", finished_at=None)
    with worker.db.engine.begin() as connection:
        if taker == "undo":
            worker.app.get_run(source).undo(session=connection)
        else:  # A dedupe key has given the flow somebody else's run.
            flow_runs.add(worker.db, connection, flow, [source])
        assert "source" in worker.prune(2 * DAY)
    assert "source" in worker.prune(HOUR)


@on_both
def test_one_worker_prunes_and_the_longest_keep_holds(pruner):
    without, first, second = pruner(None, "a"), pruner(DAY, "b"), pruner(3 * DAY, "c")
    first.prune()
    first.add_runs("old", ended=-4 * DAY)
    first.add_runs("young", ended=-2 * DAY)
    assert without.prune() == second.prune() == {"old", "young"}
    assert first.prune(HOUR) == {"young"}
    with first.db.write() as connection:
        connection.execute(delete(first.tables.workers).filter_by(id="b"))
    assert second.prune(2 * DAY) == set()


@on_both
@pytest.mark.long
def test_runs_that_must_stay_are_not_read_again_until_something_has_ended(pruner):
    worker, live = pruner(), {"status": "pending", "stage": "ready", "finished_at": None}
    (flow,) = worker.add_runs("flow", 1, "flow", **live)
    links = [{"child": each} for each in worker.add_runs("needed", 1100, parent=flow)]
    links = [each | {"run_id": flow, "owned": True, "retry": False} for each in links]
    worker.write(worker.tables.started, links)
    worker.add_runs("plain", 600)
    worker.prune(2 * DAY)
    assert worker.count(worker.tables.runs) == 1101
    with statements(worker.db) as sent:
        for _ in range(3):
            worker.prune(timedelta(minutes=10))
    assert sent and not [sql for sql in sent if "CASE" in sql or sql.split()[0] != "SELECT"]
    with worker.db.write() as connection:
        ended = {"status": "complete", "stage": None, "finished_at": worker.app.now()}
        connection.execute(worker.tables.runs.update().filter_by(id=flow).values(ended))
    assert worker.prune(timedelta(minutes=1)) == {"flow"}


@on_both
@pytest.mark.long
def test_a_large_run_goes_in_short_transactions_and_the_next_worker_finishes_it(pruner):
    worker = pruner()
    failures, old_values = worker.tables.failures, worker.tables.old_values
    (large,), small = worker.add_runs("large", 1, "bulk"), worker.add_runs("small", 20, "bulk")
    (young,) = worker.add_runs("young", 1, "bulk", ended=3 * DAY)
    texts = dict.fromkeys(("item", "error", "traceback"), "")
    sizes = {large: 7000, young: 3} | dict.fromkeys(small, 2)
    rows = [{"run_id": run, "position": n, **texts} for run in sizes for n in range(sizes[run])]
    worker.write(failures, rows)
    record = {"run_id": large, "size": 1, "remaining": 1, "shapes": "", "content": bytes(3 << 20)}
    worker.write(old_values, [record] * 5)
    with statements(
        worker.db, lambda sql: "DELETE" in sql and "failures" in sql and worker.stopping.set()
    ):
        assert worker.prune(2 * DAY) == {"young"}
    assert len(rows) - 2000 <= worker.count(failures) < len(rows)
    following = pruner(name="0")
    with statements(following.db) as sent:
        following.prune()
    assert (worker.count(failures), worker.count(old_values)) == (3, 0)
    assert sum("DELETE" in sql and "old_values" in sql for sql in sent) == 3


@on_both
def test_a_short_keep_leaves_the_charts_and_a_lines_events(pruner):
    worker = pruner(HOUR)
    (run,) = worker.add_runs("old", ended=-DAY)
    said = dict.fromkeys(("who", "via", "action", "detail"), "") | {"at": in_(-DAY)}
    worker.write(worker.tables.events, [{"target": each, **said} for each in (run, "line a")])
    worker.write(worker.tables.events, [{"target": "filter a", **said}])
    counts = {tallies.Tally("old", tenant, "done"): 1 for tenant in ("acme", "globex")}
    with worker.db.write() as connection:
        for age in (DAY, 31 * DAY):
            tallies.add(worker.db, connection, counts, in_(-age))
    assert worker.prune() == set()
    tables = worker.tables.events, worker.tables.tallies, worker.tables.tenant_tallies
    assert list(map(worker.count, tables)) == [2, 1, 2]
    pruning.prune(worker.db, Pruning(in_(-HOUR), in_(-HOUR)))
    assert list(map(worker.count, tables)) == [1, 0, 0]
