"""What Corral suspects that some SQL leaves on its connection."""

import pytest

from corral.db.postgres.leftovers import Harm, of_routine, of_statement


@pytest.mark.parametrize(
    "sql",
    [
        "UPDATE a SET role = 1, work_mem = 2",
        "INSERT INTO a VALUES (1) ON CONFLICT (id) DO UPDATE SET n = 2",
        "SELECT '; SET a.b = 1', \"; reset all\" -- ; LISTEN news",
        "SELECT CASE WHEN a THEN load ELSE temp END FROM b",
        "SELECT set_config('a.b', lower('X'), true), pg_advisory_xact_lock(1)",
        "SET LOCAL ROLE a; SET CONSTRAINTS ALL DEFERRED; SET TRANSACTION READ ONLY",
        "CREATE TEMPORARY TABLE a ON COMMIT DROP AS SELECT 1",
    ],
)
def test_ordinary_work_leaves_nothing(sql):
    left, _ = of_statement(sql)
    assert (left.harm, left.settings, left.parameters) == (Harm.NONE, set(), set())


@pytest.mark.parametrize(
    ("sql", "setting"),
    [
        ("/* a /* b */ c */ set session App.Tenant to 1", "app.tenant"),
        ("SELECT 1; SET TIME  ZONE 'UTC'", "timezone"),
        ("SET SCHEMA 'a'", "search_path"),
        ("RESET ROLE", "role"),
        ("SELECT pg_catalog.set_config('a.b'::text, f(x, true), false)", "a.b"),
        ("DO $x$ BEGIN IF true THEN SET a.b = 1; END IF; END $x$", "a.b"),
    ],
)
def test_a_setting_is_named(sql, setting):
    left, _ = of_statement(sql)
    assert (left.harm, left.settings) == (Harm.NONE, {setting})


@pytest.mark.parametrize(
    ("body", "harm"),
    [
        ("BEGIN EXECUTE format('INSERT INTO %I VALUES (1)', name); END", Harm.UNREAD),
        ("BEGIN EXECUTE 'SELECT set_config(''a.b'', ''x'', false)'; END", Harm.UNNAMED),
        ("BEGIN RETURN QUERY EXECUTE given; END", Harm.UNNAMED),
        ("SELECT set_config($1, 'x', false)", Harm.UNNAMED),
        ('SET "a.b" = 1', Harm.UNNAMED),
        ('SET a."b" = 1', Harm.UNNAMED),
        ("SELECT 1 INTO TEMP made", Harm.UNNAMED),
        ("CREATE TABLE pg_temp.made (n int)", Harm.UNNAMED),
        ("UPDATE pg_settings SET setting = '1'", Harm.UNNAMED),
        ("CREATE FUNCTION f() RETURNS void LANGUAGE sql AS 'SET a.b = 1'", Harm.UNNAMED),
        ("BEGIN LISTEN news; END", Harm.PERMANENT),
        ("SET SESSION AUTHORIZATION a", Harm.PERMANENT),
    ],
)
def test_what_has_no_name_is_harm(body, harm):
    assert of_routine(body).harm == harm
