"""Upgrades of the tables beside an app that goes on, and Corrals of two versions side by side."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import NullPool, create_engine, select, text

from benchmarks import upgrade
from corral import App, Context, Unavailable
from corral.model import timing
from corral.ops import health
from corral.store import schema
from corral.store.migrations import v3
from corral.store.migrations.builder import Builder
from corral.store.schema import VERSION, Stored
from tests import bank as tasks
from tests.drivers import on_drivers, sql, url_for
from tests.shop import balances, open_accounts
from tests.support import on_both, on_postgres, until


def add_a_step(fleet, oldest):
    process = fleet.spawn("-m", "tests.store.later_corral", str(oldest), program=[sys.executable])
    assert process.wait(180) == 0, process.said()


@pytest.mark.long
@on_drivers("pysqlite", "psycopg")
def test_workers_and_callers_go_on_through_a_step_that_only_adds(bank, fleet, database, driver):
    url = url_for(database, driver).render_as_string(hide_password=False)
    open_accounts(bank, 4)
    worker, flow, jobs = fleet.worker(CORRAL_DATABASE_URL=url), tasks.approve.start(), []
    tasks.add.using(undoable=True).start().result(90)
    for _ in range(6):  # Each side has prepared its statements by the end of this.
        jobs.append(tasks.post.start(1, 1))
        jobs[-1].result(90)
    with ThreadPoolExecutor() as threads:
        step = threads.submit(add_a_step, fleet, VERSION)
        while not step.done():
            jobs.append(tasks.post.start(1, 1))
            jobs[-1].result(90)
        step.result()
    flow.send("approved", True)
    assert flow.result(90) == "yes"
    (bulk := tasks.add.using(undoable=True).start(amount=5)).result(90)
    bulk.undo().result(90)
    tasks.count.start(3).result(90)
    assert balances(bank) == [1 + len(jobs) + 3, 1, 1, 1]
    assert fleet.json("migrate") == {"version": str(VERSION + 1)}
    assert fleet.json("prune", "--older-than", "0s")["runs"] > len(jobs)
    assert schema.check(tasks.app.binding.db) == Stored(VERSION + 1, VERSION)
    assert "may still use" in next(health.checks(tasks.app, ["tables"])).says
    assert "Worker" not in worker.said().partition("Workers are ready")[2], worker.said()


@pytest.mark.long
@on_both
def test_a_worker_stops_when_a_step_excludes_it(bank, fleet):
    open_accounts(bank, 1)
    worker = fleet.worker()
    add_a_step(fleet, VERSION + 1)
    until(lambda: "and is replaced" in worker.said())
    assert "This worker takes no more work" in worker.said()
    assert bank.scalars(select(tasks.app.binding.unprepared.tables.workers)) == []
    assert "Upgrade Corral here" in fleet.run("worker", status=2).stderr


@on_both
def test_first_use_refuses_only_the_tables_that_exclude_it(database):
    db = App(database).binding.db
    table = f"{db.tables.schema}.version" if db.tables.schema else "corral_version"
    sql(database, f"UPDATE {table} SET version_num = '{VERSION + 2}', is_finished = false")
    app = App(database)
    assert app.list_runs() == []
    schema.finish(app.binding.db)
    assert schema.check(db) == Stored(VERSION + 2, VERSION, is_finished=False)
    sql(database, f"UPDATE {table} SET oldest = {VERSION + 1}")
    with pytest.raises(Unavailable, match=f"knows version {VERSION + 1} or later.*Upgrade Corral"):
        App(database).list_runs()


class Former:
    """An app whose tables are at version 2, with a backlog."""

    def __init__(self, database):
        self.app, self.engine = App(database), create_engine(database, poolclass=NullPool)
        self.db = self.app.binding.unprepared
        self.names = upgrade.make_version_2(self.db)
        upgrade.fill(self.engine, self.names, "backlog", 25)

        @self.app.action
        def send(ctx: Context) -> None:
            pass

        self.send = send

    def write(self, connection, table):
        connection.execute(text(f"UPDATE {self.names[table]} SET kind = kind WHERE seq = 0"))

    def await_a_try(self):
        """Returns once the upgrade waits for a table."""
        waits = (
            "SELECT 1 FROM pg_locks JOIN pg_stat_activity USING (pid) WHERE NOT granted "
            "AND mode = 'AccessExclusiveLock' AND datname = current_database()"
        )
        with self.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            until(lambda: connection.scalar(text(waits)))


@pytest.fixture
def former(database):
    yield (made := Former(database))
    made.db.close()


@on_both
def test_the_slow_part_is_left_by_callers_and_goes_on_after_a_crash(former, monkeypatch):
    monkeypatch.setattr(v3, "_ROWS", 4)
    db, tables, add_index = former.db, former.db.tables, Builder.add_index
    waiting = {"holder": "", "run_id": "", "state": "parked", "at": former.app.now(), "name": "api"}
    with db.write() as connection:
        connection.execute(
            tables.permits.insert(), [waiting | {"task": each} for each in "abaabaab"]
        )
    with former.engine.begin() as connection:  # as in the app's own migration
        connection.execute(text("INSERT INTO visit VALUES ('home')"))
        former.send.using(session=connection).start()
    assert schema.check(db) == Stored(3, 3, is_finished=False)
    assert "not finished" in next(health.checks(former.app, ["tables"])).says

    def crash(build, table, *more):
        if table == "outbox":
            raise KeyboardInterrupt
        add_index(build, table, *more)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Builder, "add_index", crash)
        schema.finish(db)
    with ThreadPoolExecutor() as threads:
        list(threads.map(schema.finish, [db] * 3))
    assert schema.check(db) == Stored(3, 3)
    with db.read() as connection:
        assert list(connection.scalars(select(tables.outbox.c.share))) == ["send"] * 26
        rounds = connection.scalars(select(tables.permits.c.round).order_by(tables.permits.c.seq))
        assert list(rounds) == [1, 1, 2, 3, 2, 4, 5, 3]
        options = {"include_schemas": True, "version_table": f"{tables.prefix}version"}
        options["version_table_schema"] = tables.schema
        found = compare_metadata(
            MigrationContext.configure(connection, opts=options), tables.metadata
        )
    assert [(change, table.name) for change, table in found] == [("remove_table", "visit")]


@on_postgres
def test_the_app_goes_on_while_the_upgrade_waits_for_a_long_transaction(former):
    with ThreadPoolExecutor() as threads, former.engine.begin() as long:
        former.write(long, "outbox")
        first_use = threads.submit(former.send.start)
        former.await_a_try()
        with former.engine.begin() as other:
            other.execute(text("SET LOCAL lock_timeout = '30s'"))
            former.write(other, "runs")
        former.await_a_try()
        former.write(long, "runs")  # The upgrade has this table and waits for the other.
        assert not first_use.done()
    assert first_use.result().info().status == "pending"


@on_postgres
def test_an_upgrade_that_never_gets_its_tables_names_who_has_them(former, monkeypatch):
    monkeypatch.setattr(timing, "MIGRATION_PATIENCE", 0.3)
    with former.engine.begin() as own:  # The app's migration waits for Corral's, and blocks it.
        former.write(own, "runs")
        pid = own.scalar(text("SELECT pg_backend_pid()"))
        with pytest.raises(Unavailable, match=f"The oldest is in the backend {pid}"):
            former.send.using(session=own).start()
    assert schema.check(former.db) == Stored(2, 2)
    monkeypatch.undo()
    assert former.send.start().info().status == "pending"


@pytest.mark.long
@on_both
def test_the_benchmark_measures_an_upgrade(database):
    total, first, *waits = upgrade.measure(database, "events", 100)
    assert total >= first > 0 and all(waits)
