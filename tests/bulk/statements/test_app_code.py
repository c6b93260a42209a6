"""Functions, policies, triggers and rules, which the database must show to be harmless."""

import pytest
from sqlalchemy import NullPool, create_engine, delete, event, insert, select, text, update
from sqlalchemy import literal_column as sql

from tests.bulk.statements.single import as_single, fails_unchanged, refused
from tests.bulk.workshop import Workshop, errors, numbered
from tests.drivers import engine_for, on_drivers
from tests.support import on_both, on_postgres


def make(shop, rows=20):
    shop.sql(
        "CREATE TABLE total (id INTEGER PRIMARY KEY, n INT, v INT)",
        "CREATE TABLE t (id INTEGER PRIMARY KEY, v INT CHECK (v < 5000), stamp TEXT, up INT)",
        f"CREATE TABLE log (id {'SERIAL' if shop.on_postgres else 'INTEGER'} PRIMARY KEY, v INT)",
        f"INSERT INTO t SELECT n, n, NULL, n % 2 FROM {numbered(rows)}",
        "INSERT INTO total SELECT up, count(*), sum(v) FROM t GROUP BY up",
    )
    return shop.table("t")


@pytest.fixture
def t(shop):
    return make(shop)


def function(name, body, options="", returns="int"):
    return f"""CREATE FUNCTION {name} RETURNS {returns} LANGUAGE plpgsql {options}
               AS $$ BEGIN {body}; END $$"""


@on_postgres
def test_a_function_that_reads_the_table_is_found_however_it_is_reached(shop, t):
    shop.sql(
        "CREATE VIEW highest AS SELECT max(v) AS v FROM t",
        "CREATE TYPE box_of AS (n int)",
        function("top(a int, b int)", "RETURN (SELECT v FROM highest)", "STABLE"),
        function("nested()", "RETURN top(0, 0)"),
        function("folded()", "RETURN top(0, 0)", "IMMUTABLE"),
        function("built()", "EXECUTE 'SELECT max(v) FROM ' || chr(116); RETURN 1"),
        function("boxed(int)", "RETURN ROW(top(0, 0))", "STABLE", "box_of"),
        function("plain(t int)", "RETURN t + (SELECT count(*) FROM total)"),
        "CREATE OPERATOR ### (LEFTARG = int, RIGHTARG = int, FUNCTION = top)",
        "CREATE CAST (int AS box_of) WITH FUNCTION boxed(int)",
        "CREATE VIEW called AS SELECT nested() AS v",
    )
    by_text = "length(query_to_xml('TABLE t', true, true, '')::text)"
    ways = ["nested()", "folded()", "built()", "v ### 1", "(v::box_of).n", by_text]
    for value in [*ways, "(SELECT v FROM called WHERE t.v > 0)"]:
        refused(shop, update(t).values(v=sql(value)), "other rows of t")
    shop.sql(function("wrapped()", "RETURN nested()", "STABLE"))
    for call in ("nested()", "wrapped()"):
        refused(shop, delete(t).where(text(f"v = {call}")), "declare it STABLE")
    as_single(shop, update(t).values(v=sql("plain(v)")))
    as_single(shop, update(t).where(text("v > top(0, 0) - 15")).values(v=t.c.v + 100))
    shop.sql("ALTER TABLE t ALTER up SET DEFAULT top(0, 0)")
    refused(shop, update(t).values(up=text("DEFAULT")), "other rows of t")
    copy = insert(t).from_select(["id", "v"], select(t.c.id + 100, t.c.v))
    fails_unchanged(shop, copy, "other rows of t")


@on_postgres
def test_a_function_that_reads_the_table_for_one_row_of_many_is_found_before_any_change(shop):
    t = make(shop, 600)
    body = "IF n = 300 THEN RETURN (SELECT max(v) FROM t); END IF; RETURN n + 1"
    shop.sql(function("inner_step(n int)", body), function("step(n int)", "RETURN inner_step(n)"))
    fails_unchanged(shop, update(t).values(v=sql("step(v)")), "other rows of t")


@on_postgres
def test_a_policy_that_reads_the_table_is_refused(shop, t):
    shop.sql(
        "GRANT SELECT, UPDATE ON t TO pg_monitor",
        "ALTER TABLE t ENABLE ROW LEVEL SECURITY",
        "CREATE POLICY seen ON t FOR SELECT USING (true)",
        "CREATE POLICY low ON t FOR UPDATE USING (v < (SELECT avg(v) FROM t)) WITH CHECK (true)",
        function("mean()", "RETURN (SELECT avg(v) FROM t)", "STABLE SECURITY DEFINER"),
    )

    @event.listens_for(shop.app.binding.db.sessions, "after_begin")
    def confine(session, transaction, connection):
        connection.exec_driver_sql("SET LOCAL ROLE pg_monitor")

    raising = update(t).values(v=t.c.v + 100)
    fails_unchanged(shop, raising, "row-security policy reads other rows of t")
    shop.sql("ALTER POLICY low ON t USING (v < mean())")
    fails_unchanged(shop, raising, "other rows of t")
    shop.sql("ALTER POLICY low ON t USING (v < 6)")
    assert shop.apply(raising, undoable=False).info().done == 5


@on_both
def test_stamp_audit_and_counter_triggers_are_accepted_and_a_bad_row_fails_alone(shop, t):
    kept = "INSERT INTO log (v) VALUES (new.v); UPDATE total SET v = v + new.v - old.v"
    shop.trigger("AFTER UPDATE OF v", "t", f"{kept} WHERE id = new.up")
    if shop.on_postgres:
        shop.trigger("BEFORE UPDATE", "t", "new.stamp = clock_timestamp()")
    else:
        shop.trigger("AFTER UPDATE", "t", "UPDATE t SET stamp = random() WHERE id = new.id")
    raising = update(t).values(v=t.c.v * 250)
    run = shop.apply(raising, "failed", undoable=False, commit_every=7)
    assert (list(errors(run)), run.info().done) == (["20"], 19)
    assert shop.sql("SELECT count(stamp), (SELECT count(*) FROM log) FROM t") == [(19, 19)]
    assert shop.sql("SELECT sum(v) FROM t") == shop.sql("SELECT sum(v) FROM total")


@on_both
def test_a_trigger_that_counts_the_table_again_is_accepted(shop, t):
    counting = "UPDATE total SET n = (SELECT count(*) FROM t WHERE up = old.up) WHERE id = old.up"
    shop.trigger("AFTER DELETE", "t", counting)
    as_single(shop, delete(t).where(t.c.id > 3))


@on_both
@pytest.mark.parametrize(
    "body",
    [
        "INSERT INTO log (v) SELECT sum(v) FROM t",
        "UPDATE t SET up = up + new.v + v WHERE id = new.id + 1",
    ],
    ids=["reads", "writes"],
)
def test_a_trigger_by_which_rows_affect_each_other_fails_the_run_before_any_change(shop, t, body):
    shop.trigger("AFTER UPDATE OF v", "t", body)
    fails_unchanged(shop, update(t).values(v=t.c.v * 2), "tried the statement out")
    as_single(shop, update(t).values(stamp="the trigger does not fire"))


@on_postgres
@pytest.mark.parametrize("other", ["old.id + 1", "old.id - 1"])
def test_a_trigger_that_writes_a_row_which_the_delete_takes_too_fails_no_row(shop, t, other):
    writing = f"IF old.id = 7 OR old.id = 8 THEN UPDATE t SET v = 0 WHERE id = {other}; END IF"
    shop.trigger("AFTER DELETE", "t", writing)
    as_single(shop, delete(t), commit_every=7)


@on_both
def test_what_a_trigger_writes_decides_neither_the_values_nor_the_rows_of_later_ranges(shop, t):
    shop.trigger("AFTER UPDATE", "t", "UPDATE total SET n = n + 1")
    counted = "(SELECT max(n) FROM total)"
    fails_unchanged(shop, update(t).values(v=sql(f"{counted} + 0 * v")), "tried the statement out")
    as_single(shop, update(t).where(text(f"{counted} = 10")).values(v=0))


@on_postgres
def test_statement_triggers_and_rules_must_do_the_same_in_ranges(shop, t):
    shop.sql(
        function(
            "each_row()", "INSERT INTO total SELECT -id FROM gone; RETURN NULL", "", "trigger"
        ),
        function("once()", "INSERT INTO log (v) VALUES (0); RETURN NULL", "", "trigger"),
        """CREATE TRIGGER audit AFTER DELETE ON t REFERENCING OLD TABLE AS gone
           EXECUTE FUNCTION each_row()""",
        "CREATE TRIGGER once AFTER UPDATE OF v ON t EXECUTE FUNCTION once()",
    )
    as_single(shop, delete(t).where(t.c.id > 10))
    fails_unchanged(shop, update(t).values(v=0), "other rows in log")
    shop.sql(
        function("sums()", "UPDATE total SET v = v; RETURN NULL", "", "trigger"),
        "CREATE TRIGGER sums AFTER UPDATE OF stamp ON t EXECUTE FUNCTION sums()",
    )
    assert shop.apply(update(t).where(t.c.v < 0).values(stamp=""), undoable=False).info().total == 0
    shop.sql("CREATE RULE kept AS ON UPDATE TO t DO ALSO INSERT INTO total VALUES (old.id + 100)")
    as_single(shop, update(t).values(up=5))
    shop.sql("CREATE OR REPLACE RULE kept AS ON UPDATE TO t DO UPDATE total SET n = n + 1")
    fails_unchanged(shop, update(t).values(up=6), "other rows in total")


@on_postgres
@pytest.mark.parametrize("undoable", [False, ["t"]])
def test_a_row_beyond_the_trial_whose_trigger_reads_the_table_fails_alone(shop, undoable):
    t = make(shop, 600)
    body = "IF new.id = 300 THEN PERFORM sum(v) FROM t; END IF"
    shop.trigger("BEFORE UPDATE", "t", body)
    run = shop.apply(update(t).values(v=t.c.v + 1), "failed", undoable=undoable)
    assert (list(errors(run)), run.info().done) == (["300"], 599)
    assert "uses other rows of t" in errors(run)["300"]


@on_postgres
def test_a_foreign_keys_own_reads_of_the_table_are_not_held_against_a_trigger(shop, t):
    shop.sql("ALTER TABLE log ADD FOREIGN KEY (v) REFERENCES t")
    shop.trigger("AFTER UPDATE", "t", "INSERT INTO log VALUES (100 * new.v + new.id, new.id)")
    raising = update(t).where(t.c.id != 5).values(v=0)
    changes = shop.apply(raising, undoable=False, dry_run=True, commit_every=7).info().changes
    assert (changes["t"].changed, changes["log"].inserted) == (19, 19)
    as_single(shop, raising, undoable=True)


@pytest.mark.long
@on_drivers("psycopg2", "asyncpg", "aiosqlite")
def test_triggers_are_tried_and_watched_on_the_other_drivers(app, corral, database, driver):
    kit = corral(app, None, database=engine_for(database, driver))
    shop = Workshop(app, kit, create_engine(database, poolclass=NullPool))
    t = make(shop)
    shop.trigger("AFTER UPDATE OF v", "t", "UPDATE total SET v = (SELECT sum(v) FROM t)")
    shop.trigger("AFTER UPDATE OF up", "t", "INSERT INTO log (v) SELECT sum(up) FROM t")
    shop.trigger("AFTER DELETE", "t", "UPDATE total SET n = n - 1")
    as_single(shop, update(t).where(t.c.id != 5).values(v=t.c.v * 250 - 1, stamp="100%"))
    fails_unchanged(shop, update(t).values(up=t.c.v), "tried the statement out")
    as_single(shop, delete(t).where(t.c.id % 3 == 0))


def test_a_trigger_that_ends_the_transaction_leaves_nothing_of_the_trial(shop, t):
    stop = "SELECT RAISE(ROLLBACK, 'too high') WHERE new.v > 110"
    shop.trigger("AFTER UPDATE", "t", f"UPDATE t SET up = 7 WHERE id = new.id; {stop}")
    fails_unchanged(shop, update(t).values(v=t.c.v + 100), "too high")
