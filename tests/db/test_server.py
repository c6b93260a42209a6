"""Which servers Corral accepts, and what `doctor` says of their settings."""

import contextlib
import sqlite3
import tomllib
from pathlib import Path

import pytest
from sqlalchemy import make_url
from sqlalchemy.orm import Session

from corral import App, Context, Unavailable
from corral.model import versions
from corral.ops import health
from corral.store import workers
from tests.drivers import engine_for, on_drivers, role, sql
from tests.pooler import pooler
from tests.servers import Postgres, Replica
from tests.support import on_both, on_postgres

COCKROACH = "CockroachDB CCL v24.1.0 (x86_64-pc-linux-gnu, built 2024/05/15, go1.22.2)"
REDSHIFT = "PostgreSQL 8.0.2 on i686-pc-linux-gnu, compiled by GCC 3.4.2, Redshift 1.0.77467"
LACKS_A_FUNCTION = "ALTER FUNCTION pg_catalog.pg_backend_pid RENAME TO gone"


@contextlib.contextmanager
def opened(database):
    app = App(database)
    with contextlib.closing(app.binding.unprepared):
        yield app


def check(database, name):
    with opened(database) as app:
        (found,) = health.checks(app, [name])
    return found.ok, found.says


def pose_as(database, version):
    sql(
        database,
        f"""CREATE OR REPLACE FUNCTION pg_catalog.version() RETURNS text LANGUAGE sql
            AS $$ SELECT '{version}' $$""",
    )


def configure(database, setting):
    sql(database, f"ALTER DATABASE {make_url(database).database} SET {setting}")


@on_drivers("psycopg", "asyncpg")
@pytest.mark.parametrize(
    ("version", "changes", "refusal"),
    [
        ("PostgreSQL 12.22 on x86_64", [], r"needs PostgreSQL 1\d or later, .* PostgreSQL 12.22"),
        ("PostgreSQL 9.3.25 on x86_64", [LACKS_A_FUNCTION], "this is PostgreSQL 9.3.25"),
        ("PostgreSQL 15.2-YB-2.25.0.0-b0 on x86_64", [], "is YugabyteDB"),
        (COCKROACH, [], "is CockroachDB"),
        (REDSHIFT, [LACKS_A_FUNCTION], "is Redshift"),
    ],
    ids=["old", "ancient", "yugabyte", "cockroach", "redshift"],
)
def test_an_unsupported_server_is_refused_by_name(database, driver, version, changes, refusal):
    pose_as(database, version)
    for change in changes:
        sql(database, change)
    with opened(engine_for(database, driver)) as app:
        for _ in range(2):
            with pytest.raises(Unavailable, match=refusal):
                app.list_runs()
        assert [(each.name, each.ok) for each in health.checks(app)] == [("database", False)]


def test_an_old_sqlite_is_refused_even_within_the_callers_write(database, monkeypatch):
    newer = versions.Product("SQLite", (9, 1), (9, 1), "Mend it.")
    monkeypatch.setattr("corral.db.sqlite.server.SQLITE", newer)
    refusal = f"needs SQLite 9.1 or later, and this is SQLite {sqlite3.sqlite_version}"
    sql(database, "CREATE TABLE t (id)")
    with opened(engine := engine_for(database, "pysqlite")) as app:

        @app.action()
        def note(ctx: Context) -> None: ...

        with pytest.raises(Unavailable, match=refusal):
            note.start()
        with Session(engine) as session, pytest.raises(Unavailable, match=refusal):
            session.connection().exec_driver_sql("INSERT INTO t VALUES (1)")
            note.using(session=session).start()


@on_postgres
def test_a_newer_server_works_and_doctor_says_that_it_is_untested(database):
    (tested,) = versions.POSTGRESQL.newest_tested
    for major in (tested, tested + 1):
        pose_as(database, f"PostgreSQL {major}.3 on x86_64")
        with opened(database) as app:
            assert app.list_runs() == []
        ok, says = check(database, "database")
        assert ok and f"PostgreSQL {major}.3" in says
        assert (f"newer than {tested}," in says) == (major > tested)


def test_installers_refuse_an_older_python():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert project["requires-python"] == ">={}.{}".format(*versions.PYTHON.oldest)


@on_both
def test_default_settings_pass_before_the_tables_are_made(database):
    assert check(database, "settings")[0]
    assert not check(database, "tables")[0]


@on_postgres
@pytest.mark.parametrize(
    ("harmful", "harmless", "feature"),
    [
        ("track_counts = off", "track_counts = on", "dry runs"),
        ("track_activities = off", "track_activities = on", "silent connection"),
        ("statement_timeout = '900ms'", "statement_timeout = '8s'", "bulk run's list"),
    ],
)
def test_doctor_names_a_setting_and_its_feature(database, harmful, harmless, feature):
    configure(database, harmful)
    ok, says = check(database, "settings")
    assert not ok and says.startswith(harmful.split()[0]) and feature in says
    configure(database, harmless)
    assert check(database, "settings")[0]


@on_postgres
def test_doctor_compares_transaction_timeout_with_the_tasks_where_the_server_has_it(database):
    has_it = bool(sql(database, "SELECT 1 FROM pg_settings WHERE name = 'transaction_timeout'"))
    if has_it:
        configure(database, "transaction_timeout = '2min'")
    with opened(database) as app:
        for name, timeout, passes in (("quick", 120, True), ("slow", 121, not has_it)):
            app.action(name=name, timeout=timeout)(lambda ctx: None)
            (found,) = health.checks(app, ["settings"])
            assert (found.ok, "transaction_timeout = '121s'" in found.says) == (passes, not passes)


@on_postgres
def test_doctor_compares_the_workers_slots_with_each_limit_of_connections(database):
    def with_slots(slots):
        with opened(url) as app, app.binding.db.write() as connection:
            connection.execute(app.binding.db.tables.workers.delete())
            for worker in "ab":
                workers.sign_in(app.binding.db, connection, worker, [], {}, slots=slots)
        return check(url, "settings")

    sql(database, f"ALTER DATABASE {make_url(database).database} CONNECTION LIMIT 50")
    with role(database, "CONNECTION LIMIT 40") as url:
        assert with_slots(14)[0]
        ok, says = with_slots(15)
        assert not ok and "allows 40 connections, but the live workers may open 42" in says
        assert "database's" not in says and "max_connections" not in says
        assert "The database's CONNECTION LIMIT allows 50" in with_slots(22)[1]
        assert "max_connections allows" in with_slots(200_000)[1]
        with pooler(url) as pooled:
            assert check(pooled, "settings")[0]


def test_doctor_names_a_replica(cluster):
    with Postgres(fsync=False) as primary, Replica(primary) as replica:
        ok, says = check(replica.url(), "settings")
    assert not ok and "read-only replica" in says
