"""Writes that share a round trip do what they would do one by one."""

from datetime import UTC, datetime
from decimal import Decimal

import psycopg
import pytest
from sqlalchemy import text

from corral.db.internals import libpq
from corral.model import timing
from tests.bulk.production import execute
from tests.shop import Account, balances, open_accounts
from tests.support import on_postgres

TABLE = "CREATE TABLE thing (id int PRIMARY KEY, n numeric, t text, at timestamptz, b bytea)"
INSERT = "INSERT INTO thing VALUES (%(id)s, %(n)s, %(t)s, %(at)s, %(b)s) ON CONFLICT DO NOTHING"
# The driver gives these values different types from row to row.
NUMBERS = [1, 70_000, None, 2**40, Decimal("0.10"), 1.5, 2]
ROWS = [
    {
        "id": at % 6,
        "n": n,
        "t": f"'%s\\ é {n}",
        "at": n and datetime(2027, 1, 1, tzinfo=UTC),
        "b": b"\0",
    }
    for at, n in enumerate(NUMBERS)
]


@on_postgres
def test_many_rows_are_stored_and_counted_as_by_the_driver(app, kit, database, monkeypatch):
    sent, send = [], libpq.Writes.send
    monkeypatch.setattr(libpq.Writes, "send", lambda writes: sent.append(1) or send(writes))

    def write(cursor):
        cursor.executemany(INSERT, ROWS)
        count = cursor.rowcount
        return [count, *cursor.execute("SELECT thing::text FROM thing ORDER BY id").fetchall()]

    @app.action
    def piped(ctx) -> str:
        return repr(write(ctx.session.connection().connection.cursor()))

    execute(kit, TABLE)
    with psycopg.connect(database.replace("+psycopg", "")) as connection:
        expected = repr(write(connection.cursor()))
        connection.rollback()
    kit.finish(run := piped.start())
    assert (run.result(), sent) == (expected, [1])


@on_postgres
def test_an_error_in_a_pipeline_is_the_drivers_own(app, kit):
    @app.action
    def clash(ctx):
        rows = [{"id": n} for n in (1, 2, 1, 3)]
        ctx.session.execute(text("INSERT INTO thing (id) VALUES (:id)"), rows)

    execute(kit, TABLE)
    assert kit.finish(clash.start(), "failed").error.startswith("IntegrityError: duplicate key")


@on_postgres
@pytest.mark.parametrize("bad", [30, 39])
def test_a_shared_jobs_refused_update_fails_only_that_job(app, kit, monkeypatch, bad):
    """By then the driver has prepared the statements, so an UPDATE goes with the next select."""
    for name in ("SHARED_TRANSACTION", "SLOW_SHARED_JOB", "ACTIVITY"):
        monkeypatch.setattr(timing, name, 300)
    companions, as_call_for = [], libpq.as_call_for

    def noting(*given):
        companions.append(as_call_for(*given))
        return companions[-1]

    monkeypatch.setattr(libpq, "as_call_for", noting)

    @app.queue("line").task(database_only=True)
    def post(ctx, n: int):
        account = ctx.session.get_one(Account, 1)
        account.balance = -1 if n == bad else account.balance + 1

    open_accounts(kit, 1)
    execute(kit, "ALTER TABLE account ADD CHECK (balance >= 0)")
    runs = post.start_many({"n": n} for n in range(40))
    kit.settle()
    errors = {n: error.split(":")[0] for n, run in enumerate(runs) if (error := run.info().error)}
    assert (errors, balances(kit)) == ({bad: "IntegrityError"}, [39])
    assert any(companions)
