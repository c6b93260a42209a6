"""What the plans and the rows must show before a statement is cut into ranges."""

import itertools
import sqlite3

import pytest
from sqlalchemy import (
    Column,
    Integer,
    MetaData,
    Table,
    delete,
    event,
    insert,
    select,
    text,
    update,
)
from sqlalchemy import literal_column as sql
from sqlalchemy.dialects import postgresql, sqlite

from corral import InvalidInput
from tests.bulk.statements.single import as_single, fails_unchanged, refused
from tests.bulk.workshop import numbered
from tests.support import on_both, on_postgres


@pytest.fixture
def t(shop):
    shop.sql(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, v INT)",
        f"INSERT INTO t SELECT n, n FROM {numbered(20)}",
    )
    return shop.table("t")


def upsert(shop, table, query, **options):
    dialect = postgresql if shop.on_postgres else sqlite
    statement = dialect.insert(table).from_select(["id", "v"], query.where(sql("true")))
    options = options or {"set_": {"v": statement.excluded.v}}
    return statement.on_conflict_do_update(index_elements=["id"], **options)


@on_postgres
def test_rows_of_inheriting_tables_that_repeat_a_key_are_each_changed_once(shop, t):
    shop.sql(
        "CREATE TABLE heir () INHERITS (t)",
        "CREATE TABLE later () INHERITS (heir)",
        "INSERT INTO heir SELECT id, -v FROM ONLY t",
        "INSERT INTO later SELECT id, 100 FROM ONLY t WHERE id % 3 = 0",
    )
    info = as_single(shop, update(t).values(v=t.c.v + 1))
    assert (info.total, info.done, info.skipped) == (20, 20, 0)
    heir = shop.table("heir")
    as_single(shop, update(heir).where(heir.c.v < 0).values(v=heir.c.v - 1))
    refused(shop, update(t).values(v=sql("(SELECT max(v) FROM later)")), "other rows of later")
    refused(shop, update(heir).values(v=sql("(SELECT max(v) FROM t)")), "other rows of heir")
    fails_unchanged(shop, delete(t).where(text("v > (SELECT avg(v) FROM t)")), "the same key")
    shifted = select(t.c.id + 1, t.c.v)
    fails_unchanged(shop, insert(heir).from_select(["id", "v"], shifted), "copied in turn")


@on_postgres
def test_a_partition_and_its_root_are_the_same_rows_and_its_siblings_are_not(shop):
    shop.sql(
        "CREATE TABLE root (id INT PRIMARY KEY, v INT) PARTITION BY RANGE (id)",
        "CREATE TABLE low PARTITION OF root FOR VALUES FROM (0) TO (100)",
        "CREATE TABLE high PARTITION OF root DEFAULT",
        f"INSERT INTO root SELECT n, n FROM {numbered(20)}",
    )
    root, low = shop.table("root"), shop.table("low")
    for table, read in [(low, "low"), (low, "root"), (root, "low"), (root, "root WHERE id > 99")]:
        refused(shop, update(table).values(v=sql(f"v + (SELECT max(v) FROM {read})")), "other rows")
    as_single(shop, insert(root).from_select(["id", "v"], select(low.c.id + 100, low.c.v)))
    as_single(shop, update(low).values(v=sql("v + (SELECT max(v) FROM high)")))
    as_single(shop, delete(low).where(text("v > (SELECT avg(v) FROM low)")))
    other = root.alias()
    pruned = select(root.c.id + 1000, other.c.v).join(other, (root.c.id < 50) & (other.c.id > 99))
    refused(shop, insert(root).from_select(["id", "v"], pruned), "other rows of root")


@on_both
def test_an_upsert_runs_unless_its_rows_meet_each_other(shop, t):
    shop.sql("CREATE TABLE u (id INTEGER PRIMARY KEY, v INT)", "INSERT INTO u VALUES (1, 0)")
    u = shop.table("u")
    fails_unchanged(shop, upsert(shop, t, select(t.c.id + 1, t.c.v)), "order of the ranges")
    fails_unchanged(shop, upsert(shop, u, select(t.c.id % 3, t.c.v)), "wins the conflict")
    if shop.on_postgres:  # It is volatile only because nobody has said otherwise.
        shop.sql(
            "CREATE FUNCTION f(n int) RETURNS int AS 'BEGIN RETURN n / 2; END' LANGUAGE plpgsql"
        )
        fails_unchanged(shop, upsert(shop, u, select(sql("f(id)"), t.c.v)), "wins the conflict")
    highest = {"v": sql("(SELECT max(v) + 1 FROM u)")}
    refused(shop, upsert(shop, u, select(t), set_=highest), "ON CONFLICT clause")
    as_single(shop, upsert(shop, u, select(t)))
    later = select(t.c.id + 100, t.c.v).where(text("v > (SELECT avg(v) FROM t)"))
    as_single(shop, upsert(shop, t, later))
    as_single(shop, upsert(shop, t, select(t.c.id, t.c.v * 2)))


@on_both
def test_rows_that_meet_in_an_index_on_an_expression_must_be_equal_to_be_ignored(shop, t):
    shop.sql(
        "CREATE TABLE u (v INT, w INT, kind INT DEFAULT 1)",
        "CREATE UNIQUE INDEX by_size ON u (abs(v) DESC, kind) WHERE v <> 0 -- (a, b)",
    )
    u = Table("u", MetaData(), Column("v", Integer), Column("w", Integer))

    def copy(*values):
        statement = (postgresql if shop.on_postgres else sqlite).insert(u)
        query = select(*values).where(t.c.id > 0)
        return statement.from_select(["v", "w"], query).on_conflict_do_nothing()

    fails_unchanged(shop, copy(t.c.v - 10, t.c.id), "wins the conflict")
    as_single(shop, copy(t.c.v * 0, t.c.id))
    as_single(shop, copy(t.c.v % 3, t.c.v % 3))


def test_or_replace_may_not_let_one_row_remove_another_of_the_list(shop, t):
    shop.sql(
        "CREATE TABLE u (id INTEGER PRIMARY KEY, v INT UNIQUE ON CONFLICT REPLACE)",
        "INSERT INTO u SELECT * FROM t",
    )
    u, shifted = shop.table("u"), select(t.c.id + 1, t.c.v)
    replacing = insert(t).prefix_with("OR REPLACE").from_select(["id", "v"], shifted)
    fails_unchanged(shop, replacing, "order of the ranges")
    fails_unchanged(shop, update(u).values(v=100 + u.c.v % 2), "wins the conflict")
    as_single(shop, update(u).where(u.c.id < 10).values(v=u.c.v + 10))


@on_both
def test_a_volatile_subquery_that_would_run_once_is_refused(shop, t):
    draw = "nextval('q')" if shop.on_postgres else "random()"
    once = [f"(SELECT {draw})", f"CASE WHEN v IN (SELECT {draw} FROM u) THEN 1 END"]
    shop.sql("CREATE TABLE u AS SELECT * FROM t")
    if shop.on_postgres:
        shop.sql("CREATE SEQUENCE q")
        once.append("(SELECT max(v) FROM u TABLESAMPLE BERNOULLI (50) WHERE u.id < t.id)")
    for value in once:
        refused(shop, update(t).values(v=sql(value)), "run it once")
    drawn = select(sql(draw).label("n")).subquery()
    refused(shop, update(t).where(drawn.c.n != t.c.id).values(v=drawn.c.n), "run it once")
    shop.apply(update(t).values(v=sql(f"(SELECT {draw} FROM u WHERE u.id = t.id)")))
    assert shop.sql("SELECT count(DISTINCT v) FROM t") == [(20,)]


def test_a_function_of_the_apps_is_volatile_unless_it_is_declared_deterministic(shop, t):
    @event.listens_for(shop.engine, "connect")
    def register(raw, _):
        raw.create_function("twice", 1, lambda v: 2 * v)
        raw.create_function("surely_twice", 1, lambda v: 2 * v, deterministic=True)

    shop.engine.dispose()
    shop.app.binding.db.close()
    refused(shop, update(t).values(v=sql("(SELECT twice(2))")), "run it once")
    refused(shop, update(t).values(v=sql("changes()")), "run it once")
    as_single(shop, update(t).values(v=sql("twice(v) + (SELECT surely_twice(2))")))


def test_a_where_that_sqlite_would_let_see_the_statements_own_changes_is_refused(shop, t):
    follows = "EXISTS (SELECT 1 FROM t AS other WHERE other.id = t.id - 1 AND other.{} < 100)"
    raising = update(t).values(v=t.c.v + 100)
    try:
        as_single(shop, raising.where(text(follows.format("v"))))
    except InvalidInput as refusal:
        assert (sqlite3.sqlite_version_info < (3, 42), "version" in str(refusal)) == (True, True)
    as_single(shop, raising.where(text(follows.format("id"))))


def test_a_search_index_over_the_table_counts_as_a_read_of_it(shop, t):
    shop.sql("CREATE VIRTUAL TABLE found USING fts5 (v, content=t, content_rowid=id)")
    before = "(SELECT v FROM found WHERE rowid = t.id - 1)"
    refused(shop, update(t).values(v=sql(before)), "other rows of t")
    as_single(shop, update(t).values(v=sql("(SELECT sum(value) FROM json_each(json_array(v, 1)))")))


@on_both
def test_a_models_onupdate_and_default_may_not_read_the_table(shop, t):
    top = text("(SELECT max(v) + 1 FROM t)")
    shop.sql("ALTER TABLE t ADD COLUMN w INT")
    columns = Column("id", Integer), Column("w", Integer)
    model = Table("t", MetaData(), *columns, Column("v", Integer, onupdate=top, default=top))
    refused(shop, update(model).values(w=1), "other rows of t")
    refused(shop, insert(model).from_select(["id"], select(model.c.id + 100)), "other rows of t")


@on_postgres
def test_a_step_that_is_not_understood_or_that_writes_is_refused(shop, t):
    shop.sql(
        "CREATE TABLE u AS SELECT * FROM t",
        "CREATE EXTENSION file_fdw",
        "CREATE SERVER files FOREIGN DATA WRAPPER file_fdw",
        "CREATE FOREIGN TABLE far (v INT) SERVER files OPTIONS (filename 'none.csv')",
    )
    refused(shop, update(t).values(v=sql("(SELECT max(v) FROM far)")), "Foreign Scan")
    u = shop.table("u")
    gone = delete(u).returning(u.c.id).cte()
    refused(shop, delete(t).where(t.c.id.in_(select(gone.c.id))), "CTE that writes")


@on_both
def test_cascades_that_must_meet_to_satisfy_a_third_foreign_key_are_refused(shop, t):
    shop.sql(
        "CREATE TABLE a (id INTEGER PRIMARY KEY REFERENCES t ON DELETE CASCADE)",
        "CREATE TABLE b (id INTEGER PRIMARY KEY REFERENCES t ON DELETE CASCADE, a INT REFERENCES a"
        f"{' DEFERRABLE INITIALLY DEFERRED' * shop.on_postgres})",
        "INSERT INTO a VALUES (1)",
        "INSERT INTO b VALUES (20, 1)",
    )
    fails_unchanged(shop, delete(t), "tried the statement out")
    as_single(shop, delete(t).where(t.c.id > 1))


@pytest.mark.parametrize("key", ["id COLLATE BINARY", "id COLLATE BINARY, v2"])
def test_a_key_is_compared_by_the_collation_of_its_index(shop, key):
    shop.sql(
        f"CREATE TABLE t (id TEXT COLLATE NOCASE, v INT, v2 INT DEFAULT 0, PRIMARY KEY ({key}))",
        "INSERT INTO t (id, v) VALUES ('a', 0), ('A', 0), ('b', 0), ('B', 0)",
    )
    t = shop.table("t")
    assert as_single(shop, update(t).values(v=t.c.v + 1), commit_every=1).done == 4


@on_both
def test_rows_are_counted_in_a_statement_that_begins_with_a_cte(shop, t):
    few = select(sql("n")).select_from(text(numbered(3))).cte()
    info = as_single(shop, update(t).where(t.c.id.in_(select(few))).values(v=0))
    assert (info.total, info.done, info.skipped) == (3, 3, 0)


@on_both
def test_a_row_that_is_gone_is_skipped_though_another_is_copied_twice(shop, t):
    shop.sql("CREATE TABLE side AS SELECT 0 AS n UNION SELECT 1", "CREATE TABLE u (id INT, v INT)")
    side, u, transactions = shop.table("side"), shop.table("u"), itertools.count()

    @shop.app.around
    def delete_one_after_the_listing(work):
        if next(transactions):
            work.session.execute(delete(t).where(t.c.id == 3))
        yield

    pairs = select(t).join(side, side.c.n >= 0)
    copy = insert(u).from_select(["id", "v"], pairs)
    info = shop.apply(copy, undoable=False, concurrency=1).info()
    assert (info.done, info.skipped) == (19, 1)


@on_postgres
def test_keys_are_listed_exactly_whatever_the_sessions_settings(shop):
    shop.sql(
        "CREATE TABLE t (x float8, at timestamptz, c bpchar, v INT, PRIMARY KEY (x, at, c))",
        f"INSERT INTO t SELECT n / 3::float8, '2027-03-04Z', 'a  ', 0 FROM {numbered(9)}",
        "INSERT INTO t VALUES ('NaN', 'infinity', '', 0)",
        "CREATE TABLE u (x float8[] PRIMARY KEY, v INT)",
        "INSERT INTO u SELECT ARRAY[x], 0 FROM t",
    )

    @event.listens_for(shop.engine, "begin")
    def settings(connection):  # PostgreSQL reads this zone's IST as Israel's.
        for each in ("extra_float_digits = 0", "DateStyle = SQL, DMY", "TimeZone = 'Asia/Kolkata'"):
            connection.exec_driver_sql(f"SET LOCAL {each}")

    t, u = (Table(name, MetaData(), Column("v", Integer)) for name in "tu")
    assert as_single(shop, update(t).values(v=t.c.v + 1)).done == 10
    fails_unchanged(shop, update(u).values(v=1), "reads as another value")
