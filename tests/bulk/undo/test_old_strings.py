from sqlalchemy import make_url, update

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
