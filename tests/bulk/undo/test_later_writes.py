"""An undo removes and changes nothing that the app wrote after the run."""

import pytest
from sqlalchemy import insert, select, update

from tests.bulk.workshop import errors
from tests.support import on_both, on_postgres


def in_turn(shop, *items, **options):
    """Runs a handler whose nth item executes the nth list of statements."""

    def work(session, item):
        for statement in items[item]:
            session.execute(statement)

    return shop.handle(work, range(len(items)), concurrency=1, **options)


@on_postgres
def test_a_row_copied_into_a_partition_keeps_a_child_whose_key_names_the_root(shop):
    shop.sql(
        "CREATE TABLE draft (id INT PRIMARY KEY)",
        "CREATE TABLE sale (id INT PRIMARY KEY) PARTITION BY RANGE (id)",
        "CREATE TABLE early_sale PARTITION OF sale FOR VALUES FROM (0) TO (100)",
        "CREATE TABLE line (id INT PRIMARY KEY, sale INT REFERENCES sale ON DELETE CASCADE)",
        "INSERT INTO draft VALUES (1), (2)",
    )
    copy = insert(shop.table("early_sale")).from_select(["id"], select(shop.table("draft")))
    run = shop.apply(copy)
    shop.sql("INSERT INTO line VALUES (7, 1)")
    undo = shop.undo(run, expect=None)
    assert shop.sql("SELECT * FROM line") == [(7, 1)]
    assert (list(errors(undo)), shop.sql("SELECT id FROM sale")) == (["1"], [(1,)])


@on_postgres
@pytest.mark.parametrize("force", [False, True])
def test_a_row_keeps_a_child_that_row_security_hides_from_the_run(shop, force):
    shop.work_as("pg_monitor")
    shop.sql(
        "CREATE TABLE sale (id INT PRIMARY KEY)",
        "CREATE TABLE line (id INT PRIMARY KEY, sale INT REFERENCES sale ON DELETE CASCADE)",
        "ALTER TABLE line ENABLE ROW LEVEL SECURITY",
        "CREATE POLICY few ON line USING (id < 5)",
        "GRANT ALL ON sale, line TO pg_monitor",
    )
    adding = insert(shop.table("sale"))
    run = shop.handle(lambda session, item: session.execute(adding.values(id=item)), [1, 2])
    shop.sql("INSERT INTO line VALUES (7, 1)")
    undo = shop.undo(run, expect=None, force=force)
    assert shop.sql("SELECT * FROM line") == [(7, 1)]
    assert (list(errors(undo)), shop.sql("SELECT id FROM sale")) == (["1"], [(1,)])


def test_a_parent_keeps_an_edited_child_that_spells_its_key_in_another_case(shop):
    shop.sql(
        "CREATE TABLE tag (name TEXT COLLATE NOCASE PRIMARY KEY)",
        "CREATE TABLE post (id INT PRIMARY KEY, tag TEXT REFERENCES tag ON DELETE CASCADE, body)",
    )
    run = in_turn(
        shop,
        [insert(shop.table("tag")).values(name="sql")],
        [insert(shop.table("post")).values(id=1, tag="SQL")],
    )
    shop.sql("UPDATE post SET body = 'edited'")
    before, undo = shop.dump(), shop.undo(run, expect="failed")
    assert shop.dump() == before
    assert sorted(errors(undo)) == ["0", "1"]


@on_both
@pytest.mark.parametrize("between", [0, 1200], ids=["one transaction", "several transactions"])
def test_a_row_that_one_item_leaves_is_left_by_the_older_items_too(shop, between):
    shop.sql(
        "CREATE TABLE page (id INT PRIMARY KEY, state TEXT)", "INSERT INTO page VALUES (0, 'draft')"
    )
    page = shop.table("page")
    first = update(page).where(page.c.id == 0)
    others = [[insert(page).values(id=1 + number)] for number in range(between)]
    run = in_turn(
        shop,
        [first.values(state="review")],
        *others,
        [first.values(state="published")],
        commit_every=100,
    )
    shop.sql("UPDATE page SET state = 'review' WHERE id = 0")
    undo = shop.undo(run, expect="failed")
    assert shop.sql("SELECT * FROM page") == [(0, "review")]
    assert sorted(errors(undo)) == ["0", str(between + 1)]
    assert not between or undo.info().workload.transactions > 1


@on_both
@pytest.mark.parametrize("items", [1, 3])
def test_children_stay_with_their_parents_when_two_unique_values_are_swapped_back(shop, items):
    shop.sql(
        "CREATE TABLE team (id INT PRIMARY KEY, code TEXT UNIQUE)",
        "CREATE TABLE player (id INT PRIMARY KEY, team TEXT REFERENCES team (code)"
        " ON UPDATE CASCADE)",
        "INSERT INTO team VALUES (1, 'a'), (2, 'b')",
        "INSERT INTO player VALUES (1, 'a'), (2, 'b')",
    )
    team, before = shop.table("team"), shop.dump()
    moves = [(1, "spare"), (2, "a"), (1, "b")]
    swap = [update(team).where(team.c.id == key).values(code=code) for key, code in moves]
    run = in_turn(shop, *([swap] if items == 1 else [[each] for each in swap]))
    swapped = shop.dump()
    assert shop.sql("SELECT * FROM player ORDER BY id") == [(1, "b"), (2, "a")]
    undo = shop.undo(run)
    assert shop.dump() == before
    shop.undo(undo)
    assert shop.dump() == swapped


@pytest.mark.parametrize("email", ["TEXT UNIQUE", "TEXT"])
def test_a_new_row_that_sqlite_gave_a_deleted_rows_id_is_left_unless_forced(shop, email):
    shop.sql(
        f"CREATE TABLE member (id INTEGER PRIMARY KEY, plan TEXT, name TEXT, email {email})",
        "INSERT INTO member VALUES (1, 'pro', 'Ann', 'ann@example.com')",
    )
    run = shop.apply(update(shop.table("member")).values(plan="free"))
    shop.sql(
        "DELETE FROM member",
        "INSERT INTO member (plan, name, email) VALUES ('free', 'Bob', 'bob@example.com')",
    )
    undo = shop.undo(run, expect=None)
    assert shop.sql("SELECT id, name, plan FROM member") == [(1, "Bob", "free")]
    assert list(errors(undo)) == ["1"]
    shop.undo(run, force=True)
    assert shop.sql("SELECT name, plan FROM member") == [("Bob", "pro")]
