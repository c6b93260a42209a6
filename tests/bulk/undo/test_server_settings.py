"""Undo works under the settings that a server or a hosted service has, on every driver."""

import pytest
from sqlalchemy import Text, cast, delete, make_url, select, text, update
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.orm import registry

from tests.bulk.workshop import Workshop, numbered
from tests.bulk.worlds import engine_for
from tests.drivers import engine_for as apps_engine
from tests.drivers import on_drivers, sql

on_each_driver = on_drivers("psycopg", "psycopg2", "asyncpg")


@pytest.fixture
def shop_with(app, corral, database, driver):
    """Only the app has the settings, so that the test sees every digit."""
    plain = engine_for(f"{database}?options=-cextra_float_digits=1 -cIntervalStyle=postgres")

    def shop_with(*settings):
        sql(database, *(f"ALTER DATABASE {make_url(database).database} SET {e}" for e in settings))
        return Workshop(app, corral(app, None, database=apps_engine(database, driver)), plain)

    yield shop_with
    plain.dispose()


def changes_and_comes_back(shop, run):
    before = shop.dump()
    made = run()
    assert shop.dump() != before
    shop.undo(made)
    assert shop.dump() == before


@pytest.mark.long
@on_each_driver
def test_every_kind_of_run_is_undone_exactly_where_the_server_cuts_floats_short(shop_with):
    shop = shop_with("extra_float_digits = 0")
    shop.sql(
        "CREATE TABLE t (id INT PRIMARY KEY, x float8, r real, xs float8[])",
        f"""INSERT INTO t SELECT n, n / 7::float8, n / 7.0, ARRAY[n / 7::float8]
            FROM {numbered(5)}""",
    )
    t = shop.table("t")

    class Row:
        pass

    registry().map_imperatively(Row, t, include_properties=["id", "x"])

    def through_the_orm(session, item):
        session.get(Row, item).x /= 3
        session.delete(session.get(Row, item + 1))

    copy = insert(t).from_select(["id", "x"], select(t.c.id + 10, t.c.x))
    for statement in (update(t).values(x=t.c.x / 3, r=0), delete(t), copy):
        changes_and_comes_back(shop, lambda statement=statement: shop.apply(statement))
    changes_and_comes_back(shop, lambda: shop.handle(through_the_orm, [1, 3]))


@on_drivers("psycopg")
def test_a_later_write_to_a_floats_last_digit_is_kept_where_the_server_hides_that_digit(shop_with):
    shop = shop_with("extra_float_digits = 0")
    shop.sql("CREATE TABLE t (id INT PRIMARY KEY, x float8)", "INSERT INTO t VALUES (1, 1), (2, 1)")
    run = shop.apply(update(shop.table("t")).values(x=0.3))
    shop.sql("UPDATE t SET x = 0.30000000000000004 WHERE id = 2")
    shop.undo(run, expect="failed")
    assert shop.sql("SELECT x FROM t ORDER BY id") == [(1,), (0.30000000000000004,)]


@on_each_driver
def test_keys_that_a_driver_would_not_give_back_exactly_are_copied_and_undone(shop_with):
    shop = shop_with("extra_float_digits = 0")
    shop.sql(
        "CREATE TABLE t (x float8, until timestamptz, v INT, PRIMARY KEY (x, until))",
        "CREATE TABLE u (LIKE t INCLUDING ALL)",
        f"INSERT INTO t SELECT n / 7::float8, 'infinity', n FROM {numbered(5)}",
        "INSERT INTO u SELECT x, until, 0 FROM t WHERE v < 3",
    )
    t, u = shop.table("t"), shop.table("u")
    copy = insert(u).from_select(t.c.keys(), select(t))
    upsert = copy.on_conflict_do_update(index_elements=["x", "until"], set_={"v": 9})
    changes_and_comes_back(shop, lambda: shop.apply(upsert))


@on_each_driver
def test_a_where_that_depends_on_the_settings_finds_the_same_rows_in_an_undoable_run(shop_with):
    shop = shop_with("extra_float_digits = 0", "IntervalStyle = sql_standard")
    shop.sql(
        "CREATE TABLE t (id INT PRIMARY KEY, x float8, stay interval)",
        "INSERT INTO t VALUES (1, 0.1::float8 + 0.2, '-1 day -2 hours'), (2, 1, '-1 day +2 hours')",
    )
    t = shop.table("t")
    for where in (cast(t.c.x, Text) == "0.3", text("stay = '-1 2\\:00'")):
        changes_and_comes_back(shop, lambda where=where: shop.apply(delete(t).where(where)))
