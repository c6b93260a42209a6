import pytest
from sqlalchemy import make_url, text, update

from corral import InvalidInput
from corral.bulk.statements.no_code import NoCode
from tests.bulk.workshop import Workshop
from tests.bulk.worlds import engine_for
from tests.drivers import sql
from tests.support import on_postgres


@on_postgres
def test_checks_and_rules_are_read_where_a_backslash_escapes_in_any_string(app, corral, database):
    name = make_url(database).database
    sql(
        database,
        "CREATE TABLE t (id int PRIMARY KEY, v int CHECK (v > 0))",
        "CREATE RULE announce AS ON DELETE TO t DO ALSO NOTIFY gone",
        "INSERT INTO t VALUES (1, 1)",
        f"ALTER DATABASE {name} SET standard_conforming_strings = off",
    )
    engine = engine_for(database)
    shop = Workshop(app, corral(app, None, database=engine), engine)
    with app.reading() as (db, connection):
        assert "NOTIFY gone" in db.rows(connection).catalog.find("t").triggers[0].source
    shop.undo(shop.apply(update(shop.table("t")).values(v=2)))
    assert shop.sql("SELECT v FROM t") == [(1,)]
    engine.dispose()


@pytest.fixture
def old_shop(app, corral, database):
    sql(
        database,
        "CREATE TABLE t (id int PRIMARY KEY, v text)",
        "INSERT INTO t VALUES (1, 'it''s'), (2, 'other')",
        f"ALTER DATABASE {make_url(database).database} SET standard_conforming_strings = off",
    )
    engine = engine_for(database)
    yield Workshop(app, corral(app, None, database=engine), engine)
    engine.dispose()


@on_postgres
def test_an_escaped_quote_hides_no_setting_and_no_rollback(app, old_shop):
    seen = []

    @app.bulk(over=[1, 2, 3], in_order=True)
    def sets(ctx, _: int):
        seen.append(ctx.session.scalar(text("SELECT current_setting('a.b', true)")))
        ctx.session.execute(text(r"SELECT '\''; SET a.b = 'x'"))

    @app.action
    def escapes(ctx):
        ctx.session.execute(text(r"SELECT '\''; ROLLBACK; DELETE FROM t WHERE v <> ''"))

    old_shop.kit.run(sets)
    assert "x" not in seen
    with pytest.raises(Exception, match="can't run ROLLBACK"):
        old_shop.kit.call(escapes)
    assert old_shop.sql("SELECT count(*) FROM t") == [(2,)]


@on_postgres
def test_a_where_is_read_as_the_server_reads_it(app, old_shop):
    hidden = NoCode("delete", "t", r"v = '\'') OR (v <> '\''")
    with app.reading() as (db, connection), pytest.raises(InvalidInput, match="closes paren"):
        hidden.statement(db.rows(connection))
    old_shop.apply(NoCode("delete", "t", r"v = 'it\'s'"))
    assert old_shop.sql("SELECT id FROM t") == [(2,)]
