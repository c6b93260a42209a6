"""An undo gives back exactly the old rows, or else the change is refused before it is made."""

import pytest
from sqlalchemy import delete, text, update

from corral import InvalidInput
from tests.bulk.workshop import errors
from tests.support import on_postgres


def assert_undone_or_refused(shop, statement, dump=None, **options):
    dump = dump or shop.dump
    before = dump()
    try:
        run = shop.apply(statement, expect=None, **options)
    except InvalidInput:
        run = None
    if run and run.info().done:
        assert dump() != before
        shop.undo(run)
    elif run:
        assert run.info().status == "failed"
        assert "undo" in f"{run.info().error} {errors(run)}"
    assert dump() == before


@on_postgres
@pytest.mark.parametrize("verb", ["modify", "delete"])
def test_a_password_that_a_trigger_hashes_is_never_hashed_again(shop, verb):
    shop.sql("CREATE TABLE login (id INT PRIMARY KEY, password TEXT)")
    hashing = "IF new.password IS DISTINCT FROM old.password THEN"
    hashing += " new.password = md5(new.password); END IF"
    shop.trigger("BEFORE INSERT OR UPDATE", "login", hashing)
    shop.sql("INSERT INTO login VALUES (1, 'secret')")
    login = shop.table("login")
    change = update(login).values(password="other") if verb == "modify" else delete(login)
    assert_undone_or_refused(shop, change)


@on_postgres
def test_old_values_do_not_depend_on_the_handlers_settings(shop):
    shop.sql(
        "CREATE TABLE visit (id INT PRIMARY KEY, day date, stay interval, share float8)",
        "INSERT INTO visit VALUES (1, '2026-03-04', '-1 day -02:00', 0.30000000000000004)",
    )
    visit, before = shop.table("visit"), shop.dump()

    def work(session, _):
        session.execute(text("SET LOCAL DateStyle = 'SQL, DMY'"))
        session.execute(text("SET LOCAL IntervalStyle = sql_standard"))
        session.execute(delete(visit))
        assert session.scalar(text("SHOW DateStyle")) == "SQL, DMY"

    shop.undo(shop.handle(work))
    assert shop.dump() == before


@on_postgres
def test_a_row_deleted_through_its_parent_goes_back_to_the_table_that_inherits(shop):
    shop.sql(
        "CREATE TABLE city (id INT PRIMARY KEY, name TEXT)",
        "CREATE TABLE capital (country TEXT, PRIMARY KEY (id)) INHERITS (city)",
        "INSERT INTO city VALUES (1, 'Bergen')",
        "INSERT INTO capital VALUES (2, 'Oslo', 'Norway')",
    )
    before = shop.dump()
    run = shop.apply(delete(shop.table("city")), undoable=["city"])
    assert shop.sql("SELECT * FROM city") == []
    shop.undo(run)
    assert shop.dump() == before


POST = ["CREATE TABLE post (id INT PRIMARY KEY, comments INT)", "INSERT INTO post VALUES (1, 0)"]
COMMENT = (
    "CREATE TABLE comment (id INT PRIMARY KEY, post INT REFERENCES post ON DELETE CASCADE, t bytea)"
)
HARD_TO_PUT_BACK = {
    "a rule": [
        *POST,
        "CREATE RULE tell AS ON INSERT TO post DO ALSO NOTIFY posts",
    ],
    "a generated key": [
        "CREATE TABLE post (n INT, id INT GENERATED ALWAYS AS (n * 2) STORED PRIMARY KEY)",
        "INSERT INTO post VALUES (1), (2)",
    ],
    "a cascade of 140 MB": [
        *POST,
        COMMENT,
        "INSERT INTO comment SELECT n, 1, repeat('x', 1000000)::bytea"
        " FROM generate_series(1, 140) AS n",
    ],
    "a counter of cascaded rows": [
        *POST,
        COMMENT,
        """CREATE FUNCTION tally() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
             UPDATE post SET comments = comments + CASE tg_op WHEN 'INSERT' THEN 1 ELSE -1 END
             WHERE id = coalesce(new.post, old.post);
             RETURN NULL;
           END $$""",
        "CREATE TRIGGER tally AFTER INSERT OR DELETE ON comment"
        " FOR EACH ROW EXECUTE FUNCTION tally()",
        "INSERT INTO comment VALUES (1, 1), (2, 1)",
    ],
}


@on_postgres
@pytest.mark.parametrize("schema", HARD_TO_PUT_BACK)
@pytest.mark.long
def test_a_delete_that_is_accepted_can_be_undone(shop, schema):
    def digest():
        return {name: list(map(hash, rows)) for name, rows in shop.dump().items()}

    shop.sql(*HARD_TO_PUT_BACK[schema])
    assert_undone_or_refused(shop, delete(shop.table("post")), digest)


@on_postgres
def test_trailing_spaces_of_a_bpchar_with_no_length_come_back(shop):
    shop.sql(
        "CREATE TABLE label (id INT PRIMARY KEY, words bpchar)",
        "INSERT INTO label VALUES (1, 'a  ')",
    )
    label, before = shop.table("label"), shop.dump()
    for change in (update(label).values(words="b "), delete(label)):
        shop.undo(shop.apply(change))
        assert shop.dump() == before


@on_postgres
def test_a_number_that_was_widened_since_is_no_conflict(shop):
    shop.sql(
        "CREATE TABLE product (id INT PRIMARY KEY, price numeric(8, 2))",
        "INSERT INTO product VALUES (1, 1.50)",
    )
    run = shop.apply(update(shop.table("product")).values(price=2))
    shop.sql("ALTER TABLE product ALTER price TYPE numeric(12, 4)")
    shop.undo(run)
    assert shop.sql("SELECT price::text FROM product") == [("1.5000",)]


def test_a_revision_that_a_sqlite_trigger_raises_before_the_update_is_taken_back(shop):
    shop.sql(
        "CREATE TABLE page (id INT PRIMARY KEY, words TEXT, rev INT)",
        "INSERT INTO page VALUES (1, 'old', 1)",
    )
    shop.trigger("BEFORE UPDATE", "page", "UPDATE page SET rev = rev + 1 WHERE id = old.id")
    run = shop.apply(update(shop.table("page")).values(words="new"))
    assert shop.sql("SELECT * FROM page") == [(1, "new", 2)]
    shop.undo(run)
    assert shop.sql("SELECT * FROM page") == [(1, "old", 1)]


@pytest.mark.parametrize(
    ("database", "stamps"),
    [("sqlite", False), ("sqlite", True), ("postgresql", False)],
    indirect=["database"],
)
def test_a_row_that_refers_to_its_own_unique_value_gets_that_value_back(shop, stamps):
    shop.sql(
        """CREATE TABLE node (id INT PRIMARY KEY, code INT UNIQUE, rev INT,
                              up INT REFERENCES node (code) ON UPDATE CASCADE)""",
        "INSERT INTO node VALUES (1, 6, 0, 6)",
    )
    if stamps:
        shop.trigger("BEFORE UPDATE", "node", "UPDATE node SET rev = rev + 1 WHERE id = new.id")
    before, node = shop.dump(), shop.table("node")

    def work(session, _):
        session.execute(update(node).values(code=node.c.code + 1000))
        session.execute(delete(node))

    shop.undo(shop.handle(work))
    assert shop.dump() == before
