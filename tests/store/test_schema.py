from concurrent.futures import ThreadPoolExecutor

from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from corral import App
from corral.store import identities, schema
from corral.store.migrations.steps import STEPS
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


def test_each_step_declares_an_oldest_corral_that_exists():
    assert len(STEPS) == schema.VERSION
    oldest = [step.oldest for step in STEPS]
    assert oldest == sorted(oldest)
    assert all(each <= number for number, each in enumerate(oldest, 1))
