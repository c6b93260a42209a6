"""Statements and undo on what only PostgreSQL 18 has. With an older server, none is collected."""

import os
import re
import subprocess

from sqlalchemy import delete, func, insert, literal_column, select, text, update
from sqlalchemy.dialects import postgresql

from tests.bulk.statements.single import as_single, fails_unchanged, refused
from tests.bulk.worlds import unordered
from tests.drivers import sql, url_for
from tests.servers import Postgres
from tests.support import on_postgres


def major_version():
    if url := os.environ.get("CORRAL_TEST_POSTGRES_URL"):
        return int(sql(url_for(url, "psycopg"), "SHOW server_version_num")[0]) // 10_000
    if not (folder := Postgres.binaries()):
        return 0
    said = subprocess.check_output([folder / "postgres", "--version"], text=True)
    return int(re.search(r"\d+", said)[0])


__test__ = major_version() >= 18
pytestmark = on_postgres


def there_and_back(shop, statement, **options):
    before = unordered(shop.dump())
    run = shop.apply(statement, commit_every=7, **options)
    assert unordered(shop.dump()) != before
    shop.undo(run)
    assert unordered(shop.dump()) == before


def test_a_foreign_key_that_is_not_enforced_forbids_nothing(shop):
    shop.sql(
        "CREATE TABLE t (id int PRIMARY KEY, up int REFERENCES t NOT ENFORCED)",
        "INSERT INTO t SELECT n, n - 1 FROM generate_series(1, 30) AS n",
    )
    t = shop.table("t")
    there_and_back(shop, delete(t).where(t.c.id <= 20))
    as_single(shop, delete(t).where(t.c.id <= 20))


def test_a_virtual_column_follows_its_source_and_may_be_read(shop):
    shop.sql(
        """CREATE TABLE t (id int PRIMARY KEY, v int NOT NULL CHECK (v < 0) NOT ENFORCED,
                           twice int GENERATED ALWAYS AS (v * 2) VIRTUAL)""",
        "INSERT INTO t SELECT n, n FROM generate_series(1, 30) AS n",
    )
    t = shop.table("t")
    there_and_back(shop, update(t).values(v=t.c.twice))
    there_and_back(shop, delete(t).where(t.c.twice > 20))
    as_single(shop, update(t).where(t.c.twice < 40).values(v=t.c.twice + 1))


def test_a_null_that_an_unvalidated_constraint_would_refuse_is_not_overwritten_for_good(shop):
    shop.sql(
        "CREATE TABLE t (id int PRIMARY KEY, v int)",
        "INSERT INTO t VALUES (1, NULL)",
        "ALTER TABLE t ADD NOT NULL v NOT VALID",
    )
    shop.apply(update(shop.table("t")).values(v=1), expect="failed")
    assert shop.sql("SELECT v FROM t") == [(None,)]


def test_periods_that_overlap_conflict_though_they_differ(shop):
    shop.sql(
        "CREATE TABLE wish (id int PRIMARY KEY)",
        "INSERT INTO wish SELECT generate_series(1, 30)",
        """CREATE TABLE stay (room int4range, days int4range,
                              PRIMARY KEY (room, days WITHOUT OVERLAPS))""",
    )
    wish, stay = shop.table("wish"), shop.table("stay")

    def booking(nights):
        wishes = select(func.int4range(1, 2), func.int4range(wish.c.id, wish.c.id + nights))
        return postgresql.insert(stay).from_select(["room", "days"], wishes)

    fails_unchanged(shop, booking(2).on_conflict_do_nothing(), "order of the ranges")
    there_and_back(shop, booking(1))


def test_a_period_that_was_split_is_made_whole_again(shop):
    shop.sql(
        """CREATE TABLE stay (room int4range, days int4range, price int,
                              PRIMARY KEY (room, days WITHOUT OVERLAPS))""",
        "INSERT INTO stay VALUES ('[1,2)', '[1,10)', 5), ('[2,3)', '[1,10)', 5)",
    )
    stay, before = shop.table("stay"), unordered(shop.dump())
    room = literal_column("'[1,2)'::int4range")

    def split(session, item):
        session.execute(delete(stay).where(stay.c.room == room))
        for days in ("'[1,5)'", "'[5,10)'"):
            session.execute(insert(stay).values(room=room, days=text(days), price=6))

    shop.undo(shop.handle(split))
    assert unordered(shop.dump()) == before
    there_and_back(shop, update(stay).values(price=stay.c.price + 1))


def test_uuidv7_is_drawn_for_each_row_and_never_once_for_each_range(shop):
    shop.sql(
        "CREATE TABLE t (id uuid PRIMARY KEY DEFAULT uuidv7(), tag uuid)",
        "INSERT INTO t (tag) SELECT NULL FROM generate_series(1, 30)",
    )
    t = shop.table("t")
    refused(shop, update(t).values(tag=select(func.uuidv7()).scalar_subquery()), "run it once")
    there_and_back(shop, insert(t).from_select(["tag"], select(t.c.id)))
    shop.apply(update(t).values(tag=func.uuidv7()), commit_every=7)
    assert shop.sql("SELECT count(DISTINCT tag) FROM t") == [(30,)]
