"""A handler's connection is the app's: the same server, role, settings and events."""

import contextlib

import pytest
from sqlalchemy import create_engine, event, make_url, select, text

from tests.drivers import on_drivers, on_plain_drivers, role, sql, url_for
from tests.shop import Account, Base, Entry, balances, open_accounts, texts
from tests.support import on_postgres

on_psycopgs = on_drivers("psycopg", "psycopg2")


@on_plain_drivers
def test_the_engines_and_the_pools_listeners_fire_for_a_handler(app, corral, database, driver):
    engine, heard, marks = create_engine(url_for(database, driver)), [], {}
    kit = corral(app, Base.metadata, database=engine)

    def hear(name):
        def listener(*arguments):
            heard.append(name)

        event.listen(engine, name, listener)

    for name in ("checkout", "begin", "commit", "checkin"):
        hear(name)

    @event.listens_for(engine, "before_cursor_execute", retval=True)
    def rewrite(connection, cursor, statement, parameters, context, many):
        return statement.replace("'as written'", "'rewritten'"), parameters

    @app.action
    def write(ctx):
        ctx.session.add(Entry(text=ctx.session.scalar(text("SELECT 'as written'"))))
        marks["inside"] = len(heard)

    run = write.start()
    heard.clear()
    kit.finish(run)
    kit.close()
    assert {"checkout", "begin"} <= set(heard[: marks["inside"]])
    assert {"commit", "checkin"} <= set(heard[marks["inside"] :])
    assert sql(database, "SELECT text FROM entry") == ["rewritten"]
    engine.dispose()


@on_psycopgs
@pytest.mark.parametrize("moment", ["begin", "checkout"])
def test_a_listener_sets_the_tenant_for_the_list_and_each_call(
    app, corral, database, driver, moment
):
    with role(database) as url:
        engine = create_engine(url_for(url, driver))
        kit = corral(app, Base.metadata, database=engine)
        open_accounts(kit, 6)
        sql(
            url,
            "ALTER TABLE account ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY",
            "CREATE POLICY own ON account USING (mod(id, 2)::text = current_setting('a.t', true))",
        )

        def at_begin(connection):
            connection.exec_driver_sql("SET LOCAL a.t = '1'")

        def at_checkout(raw, record, proxy):
            with contextlib.closing(raw.cursor()) as cursor:
                cursor.execute("SET a.t = '1'")

        event.listen(engine, moment, at_begin if moment == "begin" else at_checkout)

        @app.bulk(over=select(Account))
        def add(ctx, account):
            account.balance += 1

        assert kit.run(add).done == 3
        assert sql(database, "SELECT balance FROM account ORDER BY id") == [1, 0] * 3
        kit.close()
        engine.dispose()


@on_psycopgs
def test_connect_args_choose_the_user_the_database_and_the_settings(app, corral, database, driver):
    with role(database) as url:
        given = {
            "user": url.username,
            "password": url.password,
            "dbname": url.database,
            "sslmode": "disable",
            "options": "-c app.tenant=42",
        }
        elsewhere = url_for(database, driver).set(database="no_such_database")
        engine = create_engine(elsewhere, connect_args=given)
        kit = corral(app, database=engine)

        @app.action
        def look(ctx) -> list[str]:
            query = "SELECT current_user, current_database(), current_setting('app.tenant', true)"
            return list(ctx.session.execute(text(query)).one())

        run = look.start()
        kit.finish(run)
        assert run.result() == [url.username, url.database, "42"]
        kit.close()
        engine.dispose()


@on_psycopgs
def test_tls_that_the_app_demands_is_never_dropped(app, database, driver):
    demands = {"sslmode": "verify-full", "sslrootcert": "/no/such/authority.pem"}
    app.bind(create_engine(url_for(database, driver), connect_args=demands))
    with pytest.raises(Exception, match=r"SSL|certificate"):
        app.action(name="nothing")(lambda ctx: None).start()
    assert sql(database, "SELECT to_regnamespace('corral_data')") == [None]


@on_psycopgs
def test_what_a_connect_listener_sets_holds_for_every_call(app, corral, database, driver):
    engine, seen = create_engine(url_for(database, driver)), []

    @event.listens_for(engine, "connect")
    def set_up(raw, record):
        with contextlib.closing(raw.cursor()) as cursor:
            cursor.execute("SET TIME ZONE 'Asia/Tokyo'; SET app.tenant = '42'")
        raw.commit()

    kit = corral(app, database=engine)

    @app.bulk(over=range(4), in_order=True)
    def look(ctx, item: int):
        query = "SELECT current_setting('TimeZone'), current_setting('app.tenant', true)"
        seen.append(tuple(ctx.session.execute(text(query)).one()))
        ctx.session.execute(text("SET app.tenant = 'another'"))

    kit.run(look)
    assert seen == [("Asia/Tokyo", "42")] * 4
    engine.dispose()


@on_postgres
def test_the_engines_schema_translation_applies_to_the_apps_tables(app, corral, database):
    sql(database, "CREATE SCHEMA acme")
    engine = create_engine(database).execution_options(schema_translate_map={None: "acme"})
    kit = corral(app, Base.metadata, database=engine)
    kit.run(app.action(name="write")(lambda ctx: ctx.session.add(Entry(text="here"))))
    assert sql(database, "SELECT text FROM acme.entry") == ["here"]
    engine.dispose()


def test_sqlite_functions_and_pragmas_of_the_app_apply(app, corral, database):
    engine = create_engine(make_url(database))

    @event.listens_for(engine, "connect")
    def set_up(raw, record):
        raw.create_function("shout", 1, str.upper)
        raw.execute("PRAGMA foreign_keys = ON")

    kit = corral(app, Base.metadata, database=engine)

    @app.bulk(over=["a", "b"], in_order=True)
    def write(ctx, letter: str):
        query = text("SELECT shout(:letter) || foreign_keys FROM pragma_foreign_keys")
        ctx.session.add(Entry(text=ctx.session.scalar(query, {"letter": letter})))

    kit.run(write)
    assert texts(kit) == ["A1", "B1"]
    engine.dispose()


@pytest.mark.parametrize("begin", ["BEGIN", "BEGIN IMMEDIATE"])
def test_sqlalchemys_recipe_that_emits_begin_on_sqlite_works(app, corral, database, begin):
    engine = create_engine(database)
    event.listen(engine, "connect", lambda raw, record: setattr(raw, "isolation_level", None))
    event.listen(engine, "begin", lambda connection: connection.exec_driver_sql(begin))
    kit = corral(app, Base.metadata, database=engine)
    open_accounts(kit, 3)

    @app.bulk(over=select(Account))
    def add(ctx, account):
        with ctx.session.begin_nested():
            account.balance += 1
        assert account.id != 2

    with kit.session() as session:
        run = add.using(session=session).start()
    assert kit.finish(run, expect="failed").done == 2
    assert balances(kit) == [1, 0, 1]
    engine.dispose()
