"""A server connection goes back as it was found, directly and behind a pooler."""

import contextlib
from datetime import date

import pytest
from sqlalchemy import NullPool, create_engine, event, func, make_url, select, text
from sqlalchemy.orm import Session, sessionmaker

from tests.chaos.proxy import Proxy
from tests.drivers import engine_for, on_drivers, role, sql, url_for
from tests.pooler import pooler, server_states
from tests.shop import Account, Base, Entry, balances, open_accounts
from tests.support import on_postgres, until

SIZE = 3
CONNECT = "SET work_mem = '9MB'; SET statement_timeout = '1h'; SET pool.name = 'shop'"
ROUTINES = [
    "CREATE TABLE loud (n int)",
    "CREATE TABLE late (n int UNIQUE DEFERRABLE INITIALLY DEFERRED)",
    """CREATE FUNCTION hidden() RETURNS trigger LANGUAGE plpgsql
       AS $$ BEGIN IF NEW.n > 0 THEN SET a.hidden = 'x'; END IF; RETURN NEW; END $$""",
    "CREATE TRIGGER hidden AFTER INSERT ON loud FOR EACH ROW EXECUTE FUNCTION hidden()",
    """CREATE FUNCTION worked_out(name text, is_local bool) RETURNS text LANGUAGE sql
       AS $$ SELECT set_config('a.' || name, 'x', is_local) $$""",
    """CREATE FUNCTION for_now(name text) RETURNS text LANGUAGE sql
       AS $$ SELECT set_config('a.' || name, 'for now', true) $$""",
    """CREATE FUNCTION become(name text) RETURNS void LANGUAGE plpgsql
       AS $$ BEGIN EXECUTE format('SET LOCAL ROLE %I', name); END $$""",
    """CREATE FUNCTION marked(int, int) RETURNS text LANGUAGE sql
       AS $$ SELECT set_config('a.operator', 'x', false) $$""",
]
CUSTOM = ["pool.name", "a.t", "a.u", "a.v", "a.w", "a.hidden", "a.operator", "a.block"]
# These are taken back by name, and cost no connection.
NAMED = [
    ["SET work_mem = '77MB'", "SET TIME ZONE 'Asia/Tokyo'", "SET search_path = pg_catalog"],
    ["RESET work_mem", "SET pool.name = 'other'", "SET statement_timeout = '2h'"],
    ["SET LOCAL a.t = 'for now'", "SET a.t = 'x'"],
    [select(func.set_config("a.u", "x", False))],
    ["SET ROLE pg_monitor"],
    ["SELECT become('pg_monitor')"],
    ["SET idle_in_transaction_session_timeout = '1h'"],
    ["SET SESSION CHARACTERISTICS AS TRANSACTION READ ONLY"],
    ["INSERT INTO loud VALUES (1)"],
    ["DO $$ BEGIN SET a.block = 'x'; END $$"],
    ["CREATE TEMP TABLE brief (n int) ON COMMIT DROP"],
]
UNNAMED = [
    ["RESET ALL"],
    ["SELECT worked_out('v', false)"],
    ["SELECT for_now('w')", "SET a.w = 'x'"],
    ["CREATE TEMP TABLE scratch (n int)"],
    ["SELECT pg_advisory_lock(42)"],
    ["SELECT pg_advisory_lock(42)", "INSERT INTO late VALUES (1), (1)"],
    ["PREPARE mine AS SELECT 1"],
    ["LISTEN news"],
]


def contents(states):
    """One of the states, which must all be alike."""
    first, *others = states.values()
    assert others == [first] * (SIZE - 1)
    return first


@pytest.mark.long
@on_drivers("psycopg", "psycopg2", "asyncpg")
def test_a_poolers_servers_are_as_they_were_after_any_call(app, corral, database, driver):
    sql(database, *ROUTINES)
    every = [*NAMED, *UNNAMED, ["SELECT 1 @@@ 1"]]

    @app.bulk(over=[True, False], in_order=True, max_failures=9)
    def meddle(ctx, fails: bool, number: int):
        for each in every[number]:
            ctx.session.execute(text(each) if isinstance(each, str) else each)
        assert not fails

    with pooler(database, connect_query=CONNECT, size=SIZE) as pooled:
        found = server_states(pooled, SIZE, CUSTOM)
        assert contents(found)["custom"]["pool.name"] == "shop"
        with contextlib.closing(
            corral(app, database=engine_for(pooled, driver, is_pooled=True))
        ) as kit:
            for number, statements in enumerate(every):
                if "@@@" in str(statements):
                    operator = "(LEFTARG = int, RIGHTARG = int, FUNCTION = marked)"
                    sql(database, f"CREATE OPERATOR @@@ {operator}", "CREATE INDEX ON loud (n)")
                info = kit.finish(meddle.start(number), expect="failed")
                assert info.done == ("INTO late" not in str(statements)), statements
                now = server_states(pooled, SIZE, CUSTOM)
                assert contents(now) == contents(found), statements
                assert now.keys() == found.keys() or number >= len(NAMED), statements


@on_postgres
def test_a_run_keeps_the_search_path_of_the_pooler_for_itself_and_the_app(app, corral, database):
    sql(database, "CREATE SCHEMA shop")

    @app.bulk(over=select(Account))
    def add(ctx, account):
        account.balance += 1

    with pooler(database, connect_query="SET search_path TO shop") as pooled:
        with contextlib.closing(corral(app, Base.metadata, database=pooled)) as kit:
            open_accounts(kit, 40)
            assert kit.run(add).done == 40
        assert balances(kit) == [1] * 40


@on_postgres
def test_the_clients_time_zone_holds_behind_a_pooler(app, corral, database, monkeypatch):
    monkeypatch.setenv("PGTZ", "America/New_York")
    sql(database, "CREATE TABLE day (day date)")

    @app.bulk(over=range(30))
    def store(ctx, item: int):
        ctx.session.execute(text("INSERT INTO day SELECT timestamptz '2027-01-01 02:00Z'"))

    with pooler(database) as pooled, contextlib.closing(corral(app, database=pooled)) as kit:
        kit.run(store)
    assert sql(database, "SELECT day FROM day") == [date(2026, 12, 31)] * 30


@on_postgres
def test_a_setting_that_the_worker_may_not_restore_costs_the_server_connection(
    app, corral, database
):
    sql(
        database,
        "CREATE TABLE marks (n int)",
        "GRANT ALL ON marks TO PUBLIC",
        """CREATE FUNCTION unlogged() RETURNS void LANGUAGE plpgsql SECURITY DEFINER
           AS $$ BEGIN SET log_statement = 'ddl'; INSERT INTO marks VALUES (1); END $$""",
    )
    call = app.action(name="call")(
        lambda ctx: ctx.session.execute(text("SELECT unlogged()")).close()
    )
    with role(database) as url, pooler(url, size=SIZE) as pooled:
        found = contents(server_states(pooled, SIZE))
        with contextlib.closing(corral(app, database=pooled)) as kit:
            kit.run(call)
        assert contents(server_states(pooled, SIZE)) == found
    assert sql(database, "SELECT n FROM marks") == [1]


@on_postgres
def test_a_reset_keeps_what_the_driver_had_set(app, corral, database):
    sql(database, f"ALTER DATABASE {make_url(database).database} SET DateStyle = 'SQL, DMY'")
    engine, seen = create_engine(url_for(database, "psycopg2"), poolclass=NullPool), set()

    @app.bulk(over=range(4), in_order=True)
    def look(ctx, item: int):
        seen.add(ctx.session.scalar(text("SHOW DateStyle")))
        ctx.session.execute(text("CREATE TEMP TABLE scratch (n int)"))

    with Session(engine) as session:
        usual = session.scalar(text("SHOW DateStyle"))
    corral(app, database=engine).run(look)
    assert seen == {usual} == {"ISO, DMY"}


@on_postgres
def test_a_function_that_is_replaced_to_make_a_setting_is_noticed_at_once(app, kit, database):
    define, seen = "CREATE OR REPLACE FUNCTION f() RETURNS text LANGUAGE sql AS $$ {} $$", set()

    @app.bulk(over=range(5), in_order=True)
    def call(ctx, item: int):
        if item == 2:
            sql(database, define.format("SELECT set_config('work_mem', '77MB', false)"))
        seen.add(ctx.session.scalar(text("SHOW work_mem")))
        ctx.session.execute(text("SELECT f()"))

    sql(database, define.format("SELECT 'a'"))
    kit.run(call)
    assert seen == {"4MB"}


@on_postgres
@pytest.mark.parametrize(
    ("statement", "resets"), [("SET LOCAL a.t = 'x'", False), ("CREATE TEMP TABLE t ()", True)]
)
def test_only_a_call_that_changed_something_pays_for_a_reset(
    app, corral, database, statement, resets
):
    @app.bulk(over=range(6), in_order=True)
    def write(ctx, item: int):
        ctx.session.execute(text(statement))
        ctx.session.add(Entry(text="create temp table"))
        ctx.session.flush()
        assert item != 5

    with contextlib.closing(Proxy(make_url(database).port)) as proxy:
        url = make_url(database).set(port=proxy.port, query={"sslmode": "disable"})
        engine, heard = create_engine(url, poolclass=NullPool), []
        event.listen(engine, "connect", lambda raw, record: heard.append(raw))
        with contextlib.closing(corral(app, Base.metadata, database=engine)) as kit:
            sql(
                database,
                """CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql
                   AS $$ BEGIN NEW.number = 1; RETURN NEW; END $$""",
                "CREATE TRIGGER t BEFORE INSERT ON entry FOR EACH ROW EXECUTE FUNCTION stamp()",
            )
            proxy.requests = sent = bytearray()
            assert kit.finish(write.start(), expect="failed").done == 5
    words = (b"RESET", b"DISCARD", b"unlock_all", b"json_each_text")
    assert any(each in sent for each in words) is resets
    assert (len(heard) > len(set(heard))) is resets


@on_postgres
def test_a_call_does_not_wait_for_a_migration_of_a_table_that_only_shares_a_name(
    app, kit, database
):
    other = "CREATE TABLE other.entry (n int DEFAULT 1 CHECK (n > 0))"
    sql(database, "CREATE SCHEMA other", other)
    with kit.engine.begin() as migration:
        migration.execute(text("LOCK TABLE other.entry"))
        kit.patience = 30
        kit.run(app.action(name="write")(lambda ctx: ctx.session.add(Entry(text="a"))))
    assert kit.scalars("SELECT text FROM entry") == ["a"]


@on_drivers("psycopg", "asyncpg")
def test_settings_that_are_named_by_many_parameters_are_taken_back(app, corral, database, driver):
    @app.action
    def meddle(ctx):
        many = [{"name": name} for name in ("a.t", "a.u")]
        ctx.session.execute(text("SELECT set_config(:name, 'x', false)"), many)

    with pooler(database, size=SIZE) as pooled:
        found, engine = (
            server_states(pooled, SIZE, CUSTOM),
            engine_for(pooled, driver, is_pooled=True),
        )
        with contextlib.closing(corral(app, database=engine)) as kit:
            kit.run(meddle)
        assert server_states(pooled, SIZE, CUSTOM) == found


@on_postgres
def test_the_apps_hooks_hear_of_a_commit_after_which_a_setting_is_restored(app, corral, database):
    sessions, heard = sessionmaker(create_engine(database)), []
    kit = corral(app, database=sessions)

    @app.action
    def travel(ctx):
        event.listen(ctx.session, "after_commit", heard.append)
        ctx.session.execute(text("SET TIME ZONE 'Asia/Tokyo'"))

    kit.run(travel)
    assert until(lambda: len(heard), 30) == 1
