"""Where SQLite refuses at once instead of waiting for its write lock, Corral waits its turn."""

import contextlib
import sqlite3
import threading

from sqlalchemy import event, make_url, select
from sqlalchemy.orm import sessionmaker

from corral import App, Context
from tests.drivers import engine_for, sql
from tests.shop import Account, Base, balances, open_accounts


def connect(database, **options):
    path = make_url(database).database
    return contextlib.closing(sqlite3.connect(path, isolation_level=None, **options))


def test_the_first_use_waits_for_the_apps_write(database):
    engine = engine_for(database, "pysqlite")
    sql(database, "CREATE TABLE visit (at)")
    with connect(database, check_same_thread=False) as writer:
        writer.execute("BEGIN IMMEDIATE")
        writer.execute("INSERT INTO visit VALUES (1)")
        commit = threading.Timer(0.3, writer.commit)

        def commit_soon(statement):
            if "journal_mode" in statement and commit.ident is None:
                commit.start()

        event.listen(engine, "connect", lambda raw, _: raw.set_trace_callback(commit_soon))
        app = App(engine)
        with contextlib.closing(app.binding.unprepared):
            assert app.list_runs() == []
        commit.join()
    assert sql(database, "PRAGMA journal_mode") == ["wal"]


def test_a_listener_may_write_as_a_list_or_a_throttle_begins(database, corral):
    sessions, checks = sessionmaker(engine_for(database, "pysqlite")), []
    app = App(sessions, throttle=[lambda session: checks.append(session.scalar(select(1)))])

    @app.bulk(over=select(Account).with_for_update())
    def add(ctx: Context, account: Account) -> None:
        account.balance += 1

    kit = corral(app, Base.metadata, database=database)
    open_accounts(kit, 3)
    sql(database, "CREATE TABLE visit (at)")
    run = add.start()

    @event.listens_for(sessions, "after_begin")
    def write_after_another_has(session, transaction, connection):
        with connect(database, timeout=0) as other, contextlib.suppress(sqlite3.OperationalError):
            other.execute("INSERT INTO visit VALUES ('other')")
        connection.exec_driver_sql("INSERT INTO visit VALUES ('listener')")

    kit.finish(run)
    event.remove(sessions, "after_begin", write_after_another_has)
    assert balances(kit) == [1, 1, 1] and checks
