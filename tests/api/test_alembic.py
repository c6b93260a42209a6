"""An app's Alembic migrations start runs, and its autogenerate leaves Corral's tables alone."""

import sys

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from corral import include_name
from tests.drivers import on_drivers, sql, url_for
from tests.shop import Base, balances
from tests.support import on_both

ENV = """
import os
from alembic import context
from sqlalchemy import create_engine

def migrate(connection):
    context.configure(connection=connection, transactional_ddl=True)
    with context.begin_transaction():
        context.run_migrations()

if "+a" not in os.environ["URL"]:
    with create_engine(os.environ["URL"]).connect() as connection:
        migrate(connection)
else:
    import asyncio
    from sqlalchemy import NullPool
    from sqlalchemy.ext.asyncio import create_async_engine

    async def main():
        async with create_async_engine(os.environ["URL"], poolclass=NullPool).connect() as each:
            await each.run_sync(migrate)

    asyncio.run(main())
"""
MIGRATION = """
import os
from alembic import op
from tests.bank import add
from tests.shop import Base

revision, down_revision = "1", None

def upgrade():
    Base.metadata.create_all(op.get_bind())
    op.execute("INSERT INTO account VALUES (1, 0, false), (2, 0, false)")
    add.using(session=op.get_bind(), dedupe_key="backfill").start(amount=5)
    op.create_index("by_balance", "account", ["balance"])
    assert not os.environ["FAILS"]
"""


@on_drivers("pysqlite", "psycopg2", "asyncpg")
def test_a_migration_starts_a_backfill_on_a_database_that_is_new_to_corral(
    request, fleet, database, driver
):
    (fleet.folder / "versions").mkdir()
    (fleet.folder / "versions" / "first.py").write_text(MIGRATION)
    (fleet.folder / "env.py").write_text(ENV)
    (fleet.folder / "alembic.ini").write_text("[alembic]\nscript_location = .\n")
    url = url_for(database, driver).render_as_string(hide_password=False)
    for fails in ("yes", ""):
        arguments = ("-m", "alembic", "upgrade", "head")
        process = fleet.spawn(*arguments, program=[sys.executable], URL=url, FAILS=fails)
        assert process.wait(90) == bool(fails), process.said()
        assert ("AssertionError" in process.said()) == bool(fails)
    assert sql(database, "SELECT version_num FROM alembic_version") == ["1"]
    kit = request.getfixturevalue("bank")
    (run,) = kit.app.list_runs()
    kit.finish(kit.app.get_run(run.id))
    assert balances(kit) == [5, 5]


@on_both
@pytest.mark.parametrize("include_schemas", [False, True])
def test_autogenerate_drops_none_of_corrals_tables(app, kit, database, include_schemas):
    app.list_runs()
    sql(database, "CREATE TABLE corral_of_the_apps_own (id int)")
    with kit.engine.connect() as connection:
        options = {"include_name": include_name, "include_schemas": include_schemas}
        found = compare_metadata(
            MigrationContext.configure(connection, opts=options), Base.metadata
        )
    assert [(change, table.name) for change, table in found] == [
        ("remove_table", "corral_of_the_apps_own")
    ]
