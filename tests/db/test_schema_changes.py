"""A connection that no longer reads the catalog's version must still notice new code."""

import pytest
from sqlalchemy import text

from corral.db.postgres.schema_changes import SchemaChanges
from tests.drivers import sql
from tests.shop import numbers
from tests.support import on_postgres

pytestmark = on_postgres

SETS = "PERFORM set_config('work_mem', '77MB', false);"
AFTER = "TRIGGER t AFTER INSERT ON entry {} FOR EACH ROW EXECUTE FUNCTION f()"
TRIGGER = f"CREATE {AFTER.format('')}"
DEFERRED = f"CREATE CONSTRAINT {AFTER.format('INITIALLY DEFERRED')}"


def function(body, name="f()", gives="trigger", value="NULL"):
    return f"""CREATE OR REPLACE FUNCTION {name} RETURNS {gives} LANGUAGE plpgsql
               AS $$ BEGIN {body} RETURN {value}; END $$"""


CHECKER = function(SETS, "g()", "bool", "true")
CHANGES = {
    "a new trigger": ([function(SETS)], TRIGGER),
    "a replaced function": ([function(""), TRIGGER], function(SETS)),
    "a deferred trigger's function": ([function(""), DEFERRED], function(SETS)),
    "a new check": ([CHECKER], "ALTER TABLE entry ADD CHECK (g()) NOT VALID"),
    "a domain's new check": (
        [CHECKER, "CREATE DOMAIN d AS int", "ALTER TABLE entry ALTER number TYPE d"],
        "ALTER DOMAIN d ADD CHECK (g()) NOT VALID",
    ),
    "a trigger that takes a role": (
        [function("SET LOCAL ROLE pg_signal_backend;")],
        TRIGGER,
    ),
}


@pytest.mark.long
@pytest.mark.parametrize("may_assume", [True, False])
@pytest.mark.parametrize("change", CHANGES)
def test_new_code_leaves_nothing(app, kit, database, monkeypatch, change, may_assume):
    (before, migration), seen, assumed = CHANGES[change], set(), []
    if not may_assume:
        monkeypatch.setattr(SchemaChanges, "may_assume", False)

    @app.bulk(over=range(16), in_order=True)
    def write(ctx, item: int):
        if item == 12 and len(assumed) == 12:
            sql(database, migration)
        seen.add(ctx.session.scalar(text("SHOW work_mem")))
        assumed.append(ctx.session.link.changes.is_assumed)
        ctx.session.execute(text("INSERT INTO entry (text, number) VALUES ('', :n)"), {"n": item})

    sql(database, *before)
    kit.run(write)
    assert (seen, numbers(kit), any(assumed)) == ({"4MB"}, [*range(16)], may_assume)
