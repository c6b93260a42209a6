"""What the catalog says of a table, and what follows for items that share a transaction."""

import pytest
from sqlalchemy import NullPool, create_engine

from corral.bulk import together
from corral.db.postgres.catalog import PostgresCatalog
from corral.db.sqlite.catalog import SQLiteCatalog
from corral.engine import sharing
from tests.support import on_both, on_postgres

TABLES = [
    "CREATE TABLE plain (id int PRIMARY KEY, n int, code int UNIQUE)",
    "CREATE TABLE child (id int PRIMARY KEY, n int, plain_id int REFERENCES plain)",
    "CREATE TABLE tree (id int PRIMARY KEY, n int, up int REFERENCES tree)",
    "CREATE TABLE owner (id int PRIMARY KEY, n int)",
    "CREATE TABLE pet (id int PRIMARY KEY, owner_id int REFERENCES owner ON DELETE CASCADE)",
    "CREATE TABLE tag (id int PRIMARY KEY, n int)",
    """CREATE TABLE late (id int PRIMARY KEY, pet_id int REFERENCES pet
       DEFERRABLE INITIALLY DEFERRED)""",
    "CREATE TABLE partial (id int PRIMARY KEY, n int, code int)",
    "CREATE UNIQUE INDEX one_code ON partial (code) WHERE n > 0",
    """CREATE TABLE derived (id int PRIMARY KEY, n int,
       twice int GENERATED ALWAYS AS (2 * n) STORED UNIQUE)""",
    'CREATE TABLE "Odd Name" (id int PRIMARY KEY, "Its Code" int UNIQUE, n int)',
    "CREATE VIEW seen AS SELECT * FROM tag",
]


@pytest.fixture
def schema(database):
    """`schema(ddl, ...)` runs the statements, and gives the catalog as it then is."""
    engine = create_engine(database, poolclass=NullPool)
    catalog = SQLiteCatalog() if engine.name == "sqlite" else PostgresCatalog()
    with engine.connect() as connection:

        def after(*statements):
            for each in statements:
                connection.exec_driver_sql(each)
            return catalog.open(connection)

        after(*TABLES)
        yield after


def change(table, column="n"):
    return f"UPDATE {table} SET {column}=? WHERE {table}.id = ?"


def insert(table):
    return f"INSERT INTO {table} (id) VALUES (?)"


def delete(table):
    return f"DELETE FROM {table} WHERE {table}.id = ?"


def independent(schema, *sent, missed=()):
    return together.why_order_matters(schema, sent, missed) is None


@on_both
def test_only_writes_whose_order_cannot_matter_are_flushed_together(schema):
    now = schema()
    for sent in (
        [change("plain"), insert("child")],
        [change("tree")],
        [change('"Odd Name"')],
        [delete("tag")],
        [delete("plain")],
        [insert("late")],
    ):
        assert independent(now, *sent), sent
    for sent in (
        [change("plain", "code")],
        [change("plain", "id")],
        [change('"Odd Name"', '"Its Code"')],
        [change("partial")],
        [change("derived")],
        [change("seen")],
        [change("unknown")],
        [insert("tree")],
        [insert("plain"), change("child", "plain_id")],
        [delete("plain"), delete("child")],
        [delete("owner")],
        [delete("tag"), insert("tag")],
        ["UPDATE tag SET n=(SELECT max(n) FROM tag) WHERE tag.id = ?"],
        ["SELECT 1"],
    ):
        assert not independent(now, *sent), sent
    assert not independent(now, insert("tag"), missed=["tag"])


@on_both
def test_a_deferred_check_is_found_however_it_is_reached(schema):
    now = schema("ALTER TABLE late ADD n int")
    for sql in (insert("late"), change("late", "pet_id"), delete("pet"), delete("owner")):
        assert sharing.deferring(now, [sql]), sql
    harmless = [change("late"), "select n from late", "select n from seen", insert("tree")]
    assert not sharing.deferring(now, harmless)
    assert not sharing.leftover(now, harmless)
    assert sharing.leftover(now, ["CREATE TEMP TABLE t (n int)"])


def test_a_trigger_that_is_added_later_is_noticed_at_once(schema):
    assert independent(schema(), change("tag"))
    now = schema("CREATE TRIGGER t AFTER UPDATE ON tag BEGIN DELETE FROM late; END")
    assert not independent(now, change("tag"))
    assert sharing.deferring(now, [change("tag")]) == "late"
    now = schema("CREATE TABLE last_wins (id int PRIMARY KEY ON CONFLICT REPLACE)")
    assert not independent(now, insert("last_wins"))


def function(name, body, returns="trigger"):
    return f"CREATE FUNCTION {name}() RETURNS {returns} LANGUAGE plpgsql AS $$BEGIN {body}; END$$"


def trigger(table, runs):
    return f"CREATE TRIGGER t AFTER UPDATE ON {table} FOR EACH ROW EXECUTE FUNCTION {runs}()"


@on_postgres
def test_code_in_the_database_is_followed(schema):
    assert independent(schema(), change("tag"))
    now = schema(
        function("adds", "UPDATE tree AS t SET n = 1; RETURN NULL"),
        function("inner_one", "SET LOCAL app.busy = 1; RETURN 1", "int"),
        function("outer_one", "PERFORM inner_one(); RETURN NULL"),
        function("counts", "RETURN (SELECT count(*) FROM tree)", "int"),
        trigger("tag", "adds"),
        trigger("child", "outer_one"),
        "CREATE TABLE numbered (id int PRIMARY KEY, n int DEFAULT counts())",
        "CREATE TABLE usual (id serial PRIMARY KEY, at timestamptz DEFAULT now(), n int)",
        "CREATE POLICY own ON usual USING (n = current_setting('app.tenant')::int)",
        "CREATE TABLE guarded (id int PRIMARY KEY, n int)",
        "CREATE POLICY few ON guarded USING (n IN (SELECT n FROM tree))",
        "CREATE TABLE ruled (id int PRIMARY KEY, n int)",
        "CREATE RULE also AS ON UPDATE TO ruled DO ALSO DELETE FROM tree",
        "CREATE TABLE split (id int PRIMARY KEY, n int) PARTITION BY RANGE (id)",
        "CREATE TABLE part PARTITION OF split DEFAULT",
    )
    assert independent(now, insert("usual"), change("split"))
    for sql in (change("tag"), insert("numbered"), change("guarded"), change("ruled")):
        assert not independent(now, sql), sql
        assert not sharing.leftover(now, [sql]), sql
    for sql in (change("child"), "SELECT set_config('a.b', '1', true)", "SELECT txid_current()"):
        assert sharing.leftover(now, [sql]), sql
    assert not independent(schema(trigger("part", "adds")), change("split"))
