from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import create_engine, text

from corral import App, Unavailable
from corral.store import identities, schema
from tests.shop import Base
from tests.support import on_both, on_postgres


@on_both
def test_the_migrations_make_the_tables_that_the_code_describes(app, database):
    app.bind(database)
    with app.reading() as (db, connection):
        context = MigrationContext.configure(
            connection,
            opts={
                "include_schemas": True,
                "compare_server_default": True,
                "version_table": f"{db.tables.prefix}version",
                "version_table_schema": db.tables.schema,
            },
        )
        assert compare_metadata(context, db.tables.metadata) == []
    db.close()


@on_postgres
def test_the_apps_own_alembic_does_not_see_them(app, kit):
    app.list_runs()
    with kit.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []


@on_both
def test_many_first_uses_at_once_make_them_once(database):
    with ThreadPoolExecutor(4) as threads:
        found = threads.map(lambda _: identities.current(App(database).binding.db), range(4))
    assert len(set(found)) == 1


@on_both
def test_an_older_corral_refuses_a_newer_schema(app, kit, database):
    tables = app.binding.db.tables
    with create_engine(database).begin() as connection:
        name = "corral_data.version" if tables.schema else "corral_version"
        connection.execute(text(f"UPDATE {name} SET version_num = '{int(schema.VERSION) + 1}'"))
    with pytest.raises(Unavailable, match="Upgrade Corral here"):
        App(database).list_runs()
