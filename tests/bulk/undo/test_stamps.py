"""Columns that a trigger sets: which are excused as stamps, and which must come back."""

import pytest
from sqlalchemy import delete, insert, text, update

from tests.bulk.workshop import errors
from tests.support import on_both, on_postgres


@pytest.fixture
def page(shop):
    shop.sql(
        """CREATE TABLE page (id INT PRIMARY KEY, title TEXT, body TEXT, words TEXT, editor TEXT,
                              made timestamptz, touched timestamptz)""",
        "INSERT INTO page VALUES (1, 'a', 'b', 'a b', 'ann', '2020-01-01', '2020-01-01')",
    )
    return shop.table("page")


def derive_words(shop, when, words="new.title || ' ' || new.body"):
    if shop.on_postgres:
        shop.trigger(f"BEFORE {when}", "page", f"new.words = {words}")
    else:
        shop.trigger(f"AFTER {when}", "page", f"UPDATE page SET words = {words} WHERE id = new.id")


@on_postgres
def test_a_deleted_row_may_get_a_new_stamp_but_not_a_new_time_of_making(shop, page):
    shop.trigger("BEFORE INSERT OR UPDATE", "page", "new.touched = now()")
    shop.undo(shop.apply(delete(page)))
    shop.trigger("BEFORE INSERT", "page", "new.made = now()")
    shop.trigger("BEFORE UPDATE", "page", "new.made = old.made")
    assert "made can't be given its value" in shop.apply(delete(page), "failed").info().error
    assert shop.sql("SELECT made < '2021-01-01' FROM page") == [(True,)]


@on_postgres
def test_what_says_when_or_by_whom_a_row_was_written_is_a_stamp(shop, page):
    stamps = {
        "role text": "current_user",
        "setting text": "current_setting('shop.editor', true)",
        "tag uuid": "gen_random_uuid()",
        "transaction int8": "txid_current()",
        "minute timestamptz": "date_trunc('minute', now())",
        "local timestamp": "now() AT TIME ZONE 'Asia/Kolkata'",
    }
    shop.sql(*(f"ALTER TABLE page ADD {each}" for each in stamps), "UPDATE page SET setting = 'x'")
    body = "; ".join(f"new.{column.split()[0]} = {value}" for column, value in stamps.items())
    shop.trigger("BEFORE UPDATE", "page", body)
    shop.undo(shop.apply(update(page).values(title="new")))
    assert shop.sql("SELECT title FROM page") == [("a",)]


@on_postgres
def test_a_column_for_which_a_trigger_only_has_a_default_is_no_stamp(shop, page):
    shop.trigger("BEFORE UPDATE", "page", "new.editor = coalesce(new.editor, current_user)")
    run = shop.handle(lambda session, _: session.execute(insert(page).values(id=2)))
    shop.sql("UPDATE page SET editor = 'bob' WHERE id = 2")
    assert "editor has changed since" in errors(shop.undo(run, "failed"))["1"]


@on_postgres
def test_a_time_that_the_app_has_corrected_is_a_later_change(shop, page):
    body = "new.touched = CASE WHEN new.title = 'closed' THEN now() END"
    shop.trigger("BEFORE UPDATE OF title", "page", body)
    run = shop.apply(update(page).values(title="closed"))
    shop.sql("UPDATE page SET touched = '2020-05-01'")
    assert "touched has changed since" in errors(shop.undo(run, "failed"))["1"]


@on_both
def test_a_derived_value_is_not_restored_where_the_apps_change_has_made_it_wrong(shop, page):
    words = "CASE WHEN new.title < new.body THEN 'in order' ELSE 'reversed' END"
    shop.sql("UPDATE page SET words = 'in order'")
    derive_words(shop, "UPDATE OF title", words)
    run = shop.apply(update(page).values(title="z"))
    shop.sql("UPDATE page SET body = 'A'")
    shop.undo(run)
    assert shop.sql("SELECT title, body, words FROM page") == [("a", "A", "reversed")]


@on_postgres
def test_a_value_that_a_trigger_takes_from_the_row_is_no_stamp(shop, page):
    shop.trigger("BEFORE UPDATE", "page", "new.editor = old.title")
    before, run = shop.dump(), shop.apply(update(page).values(title="new"), "failed")
    assert "editor can't be given its value 'ann'" in run.info().error
    assert shop.dump() == before


@on_postgres
def test_a_time_that_is_set_only_by_some_changes_comes_back_exactly(shop, page):
    body = "IF new.title <> old.title THEN new.touched = now(); END IF"
    shop.trigger("BEFORE UPDATE", "page", body)
    before = shop.dump()
    shop.undo(shop.apply(update(page).values(title="new")))
    assert shop.dump() == before


@on_postgres
def test_a_row_that_the_run_inserted_and_then_changed_is_removed_despite_its_stamp(shop, page):
    shop.trigger("BEFORE UPDATE", "page", "new.touched = clock_timestamp()")
    work = [insert(page).values(id=2), update(page).where(page.c.id == 2).values(title="x")]
    run = shop.handle(lambda session, n: session.execute(work[n]), range(2), in_order=True)
    run = run.undo()
    run.adjust(commit_every=1)
    shop.finish(run, "complete")
    assert shop.sql("SELECT id FROM page") == [(1,)]


@on_both
def test_a_derived_column_follows_the_old_value_and_the_apps_later_change(shop, page):
    derive_words(shop, "UPDATE")
    run = shop.apply(update(page).values(title="new"))
    shop.sql("UPDATE page SET body = 'later'")
    shop.undo(run)
    assert shop.sql("SELECT title, body, words FROM page") == [("a", "later", "a later")]


@on_both
def test_a_derived_column_that_the_app_has_set_itself_is_a_later_change(shop, page):
    derive_words(shop, "UPDATE OF title")
    run = shop.apply(update(page).values(title="new"))
    shop.sql("UPDATE page SET words = 'chosen'")
    assert "words has changed since" in errors(shop.undo(run, "failed"))["1"]
    assert shop.sql("SELECT title, words FROM page") == [("new", "chosen")]


def test_a_stamp_on_sqlite_is_no_conflict_after_a_change_of_another_column(shop, page):
    stamp = "UPDATE page SET touched = strftime('%Y-%m-%d %H:%M:%f') WHERE id = new.id"
    shop.trigger("AFTER UPDATE", "page", stamp)
    run = shop.handle(lambda session, _: session.execute(text("UPDATE page SET title = 'new'")))
    shop.sql("UPDATE page SET body = 'later'")
    shop.undo(run)
    assert shop.sql("SELECT title, body FROM page") == [("a", "later")]


@on_postgres
def test_a_hash_with_a_random_salt_is_no_stamp(shop, page):
    shop.trigger("BEFORE UPDATE OF body", "page", "new.body = md5(new.body || random())")
    assert "body can't be given" in shop.apply(update(page).values(body="c"), "failed").info().error


@on_postgres
def test_a_time_that_only_the_undos_write_would_stamp_is_data(shop, page):
    shop.trigger("BEFORE UPDATE", "page", "IF new.title = 'a' THEN new.touched = now(); END IF")
    before, run = shop.dump(), shop.apply(update(page).values(title="held"), "failed")
    assert "touched can't be given its value" in run.info().error
    assert shop.dump() == before
