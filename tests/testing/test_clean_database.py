"""Tests that share a PostgreSQL database do not see each other."""

import sys

from tests.drivers import role, sql
from tests.support import on_postgres

TESTS = """
import os
import pytest
from corral import App
from tests.shop import Base, Entry

app = App()
write = app.action(name="write")(lambda ctx: ctx.session.add(Entry()))


@pytest.mark.parametrize("turn", [1, 2])
def test_alone(corral, turn):
    kit = corral(app, Base.metadata, database=os.environ["SHARED"])
    assert app.list_runs() == []
    write.using(dedupe_key="once").start()
    kit.call(write)
    assert kit.scalars("SELECT id FROM entry") == [1]
    assert kit.scalars("INSERT INTO owner VALUES (1) RETURNING id") == [1]
"""


@on_postgres
def test_each_test_begins_clean_and_rows_from_before_are_kept(database, fleet):
    (fleet.folder / "test_shared.py").write_text(TESTS)
    with role(database) as url:
        sql(
            url,
            "CREATE TABLE owner (id int PRIMARY KEY)",
            """CREATE TABLE "odd %: name" AS SELECT 1 AS id, NULL::int AS owner""",
            """ALTER TABLE "odd %: name" ADD FOREIGN KEY (owner) REFERENCES owner""",
            "CREATE TABLE hidden AS SELECT 2 AS id",
            "ALTER TABLE hidden ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY",
        )
        shared = url.render_as_string(hide_password=False)
        process = fleet.spawn("-m", "pytest", "-Werror", program=[sys.executable], SHARED=shared)
        assert process.wait(120) == 0, process.said()
        assert sql(database, 'SELECT id FROM "odd %: name" UNION ALL TABLE hidden') == [1, 2]
