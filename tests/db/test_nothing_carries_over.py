"""No setting, option, lock or temporary table of one call reaches another."""

import pytest
from sqlalchemy import text
from sqlalchemy.exc import DBAPIError

from tests.drivers import engine_for, on_drivers, sql
from tests.shop import Base, Entry
from tests.support import on_postgres, until

LOCKS = """SELECT count(*) FROM pg_locks JOIN pg_database ON pg_database.oid = database
           WHERE locktype = 'advisory' AND objid = 42 AND datname = current_database()"""
# What a call does, and the query that would show it to a later one.
POSTGRES = {
    "SET search_path = pg_catalog, public": "SHOW search_path",
    "SET LOCAL work_mem = '77MB'": "SHOW work_mem",
    "SELECT set_config('a.t', 'x', false)": "SELECT coalesce(current_setting('a.t', true), '')",
    "SELECT set_config('a.u', 'x', true)": "SELECT coalesce(current_setting('a.u', true), '')",
    "SET ROLE pg_monitor": "SELECT current_user",
    "SET default_transaction_read_only = on": "SHOW default_transaction_read_only",
    "CREATE TEMP TABLE scratch (n int)": "SELECT to_regclass('pg_temp.scratch')",
    "SELECT 1 INTO TEMP made": "SELECT to_regclass('pg_temp.made')",
    "SELECT pg_advisory_lock(42)": LOCKS,
    "PREPARE mine AS SELECT 1": "SELECT count(*) FROM pg_prepared_statements WHERE name = 'mine'",
    "DECLARE kept CURSOR WITH HOLD FOR SELECT 1": "SELECT name FROM pg_cursors WHERE name = 'kept'",
    "LISTEN news": "SELECT count(*) FROM pg_listening_channels()",
    "SELECT hidden()": "SHOW lc_monetary",
}
HIDDEN = """CREATE FUNCTION hidden() RETURNS text LANGUAGE sql
            AS $$ SELECT set_config('lc_monetary', 'POSIX', false) $$"""
SQLITE = {
    "PRAGMA recursive_triggers = ON": "PRAGMA recursive_triggers",
    "PRAGMA case_sensitive_like = ON": "SELECT 'a' LIKE 'A'",
    "PRAGMA ignore_check_constraints = ON": "PRAGMA ignore_check_constraints",
    "PRAGMA defer_foreign_keys = ON": "PRAGMA defer_foreign_keys",
    "CREATE TEMP TABLE scratch (n)": "SELECT name FROM sqlite_temp_master WHERE name = 'scratch'",
    "ATTACH ':memory:' AS other": "SELECT count(*) FROM pragma_database_list WHERE name = 'other'",
}


@pytest.mark.long
@on_drivers("pysqlite", "psycopg", "psycopg2", "asyncpg")
def test_what_a_call_sets_is_gone_for_the_next(app, corral, database, driver):
    assert_nothing_is_left(app, corral, database, driver, database_only=False)


@on_drivers("pysqlite", "psycopg")
def test_it_is_gone_also_where_calls_may_share_a_transaction(app, corral, database, driver):
    assert_nothing_is_left(app, corral, database, driver, database_only=True)


def assert_nothing_is_left(app, corral, database, driver, database_only):
    engine, seen = engine_for(database, driver), {}
    changes = SQLITE if driver == "pysqlite" else POSTGRES
    if changes is POSTGRES:
        sql(database, HIDDEN)
    kit = corral(app, database=engine)

    @app.bulk(over=range(4), in_order=True, database_only=database_only)
    def meddle(ctx, item: int, change: str):
        seen.setdefault(change, set()).add(ctx.session.scalar(text(changes[change])))
        ctx.session.execute(text(change))
        assert item != 1, "some settings and locks outlive a rollback"

    failed = {}
    for change in changes:
        run = meddle.start(change)
        kit.finish(run, expect="failed")
        failed[change] = [(each.item, each.error) for each in run.failures() if each.item != 1]
    assert {change: found for change, found in seen.items() if len(found) > 1} == {}
    assert {change: errors for change, errors in failed.items() if errors} == {}


@on_postgres
def test_an_advisory_lock_is_freed_when_its_call_ends_though_no_other_follows(app, kit, database):
    @app.action
    def lock(ctx):
        ctx.session.execute(text("SELECT pg_advisory_lock(42)"))

    kit.run(lock)
    until(lambda: sql(database, LOCKS) == [0], 10)


@on_postgres
@pytest.mark.parametrize("way", ["execution option", "search_path"])
def test_one_tenants_schema_does_not_reach_other_runs(app, kit, database, way):
    sql(database, "CREATE SCHEMA acme")
    with kit.engine.begin() as connection:
        Base.metadata.create_all(connection.execution_options(schema_translate_map={None: "acme"}))

    @app.action
    def for_tenant(ctx):
        if way == "search_path":
            ctx.session.execute(text("SET search_path = acme"))
        else:
            ctx.session.connection(execution_options={"schema_translate_map": {None: "acme"}})
        ctx.session.add(Entry(text="tenant"))

    for_all = app.action(name="for_all")(lambda ctx: ctx.session.add(Entry(text="public")))
    for _ in range(5):
        kit.run(for_tenant)
        kit.run(for_all)
    assert sql(database, "SELECT text FROM public.entry") == ["public"] * 5
    assert sql(database, "SELECT text FROM acme.entry") == ["tenant"] * 5


def test_a_function_that_a_call_gives_sqlite_is_not_there_for_the_next(app, kit):
    found = []

    @app.bulk(over=range(3), in_order=True)
    def define(ctx, item: int):
        try:
            with ctx.session.begin_nested():
                found.append(ctx.session.scalar(text("SELECT mine()")))
        except DBAPIError:
            ctx.session.connection().connection.create_function("mine", 0, lambda: item)

    assert (kit.run(define).done, found) == (3, [])
