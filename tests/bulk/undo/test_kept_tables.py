"""Tables that a trigger keeps, such as an audit log or a search index."""

import pytest
from sqlalchemy import update

from tests.bulk.workshop import numbered
from tests.support import on_both, on_postgres


@pytest.fixture(autouse=True)
def products(shop):
    shop.sql(
        "CREATE TABLE product (id INT PRIMARY KEY, name TEXT, rev INT)",
        f"INSERT INTO product SELECT n, 'old', 0 FROM {numbered(20)}",
    )


def test_a_search_table_stays_in_step_when_its_trigger_also_stamps_the_recorded_table(shop):
    shop.sql("CREATE TABLE search AS SELECT id, name FROM product")
    shop.sql(
        """CREATE TRIGGER keep AFTER UPDATE OF name ON product BEGIN
             UPDATE product SET rev = rev + 1 WHERE id = new.id;
             UPDATE search SET name = new.name WHERE id = new.id;
           END"""
    )
    before = shop.dump()
    run = shop.apply(update(shop.table("product")).values(name="new"), undoable=["product"])
    assert shop.sql("SELECT DISTINCT name FROM search") == [("new",)]
    shop.undo(run)
    assert shop.dump() == before


@pytest.mark.long
@on_both
def test_an_audit_trigger_needs_no_flag_and_its_rows_stay(shop, fleet):
    key = "serial" if shop.on_postgres else "INTEGER"
    shop.sql(f"CREATE TABLE history (id {key} PRIMARY KEY, name TEXT)")
    shop.trigger("AFTER UPDATE", "product", "INSERT INTO history (name) VALUES (new.name)")
    before = shop.dump()
    fleet.environment["CORRAL_APP"] = "corral.starter.bare:app"
    fleet.worker()
    modify = ("modify", "product", "--set", "name = 'new'", "--all")
    preview = fleet.run(*modify, status=1).stdout
    assert shop.dump() == before
    run = fleet.run(*modify, "--yes").stdout.split()[-1]
    shown = fleet.run("show", run).stdout
    fleet.run("undo", run, "--yes")
    assert shop.dump()["product"] == before["product"]
    assert shop.sql("SELECT count(*) FROM history WHERE name = 'new'") == [(20,)]
    assert "history" in preview and "--record" not in preview
    assert "history" in shown


@on_postgres
def test_a_trigger_that_changes_other_rows_is_refused_once_with_the_flag_to_pass(shop):
    shop.sql("CREATE TABLE tally (id INT PRIMARY KEY, n INT)", "INSERT INTO tally VALUES (1, 0)")
    shop.trigger("AFTER UPDATE", "product", "UPDATE tally SET n = n + 1")
    before = shop.dump()
    run = shop.apply(update(shop.table("product")).values(name="new"), expect="failed")
    assert ([each.error for each in run.failures()], shop.dump()) == ([run.info().error], before)
    assert "--record" in run.info().error and "tally" in run.info().error


@on_both
def test_an_audit_table_may_refer_to_the_rows_that_it_logs(shop):
    shop.sql("CREATE TABLE history (product INT REFERENCES product ON DELETE CASCADE)")
    shop.trigger("AFTER UPDATE", "product", "INSERT INTO history VALUES (new.id)")
    shop.undo(shop.apply(update(shop.table("product")).values(name="new")))
    assert shop.sql("SELECT count(*), min(name) FROM history, product WHERE id = 1") == [
        (40, "old")
    ]


@on_postgres
def test_an_audit_table_may_be_in_a_schema_that_the_run_has_no_right_to(shop):
    shop.work_as("pg_monitor")
    shop.sql("CREATE SCHEMA audit", "CREATE TABLE audit.log (name TEXT)")
    shop.trigger("AFTER UPDATE", "product", "INSERT INTO audit.log VALUES (new.name)")
    shop.sql(
        "ALTER FUNCTION after_update_product SECURITY DEFINER", "GRANT ALL ON product TO pg_monitor"
    )
    shop.undo(shop.apply(update(shop.table("product")).values(name="new")))
    assert shop.sql("SELECT count(*) FROM audit.log") == [(40,)]
