"""Ordinary forms of `corral modify` and `corral copy`."""

from sqlalchemy import text

from corral.bulk.statements.no_code import NoCode
from tests.bulk.statements.single import as_single
from tests.bulk.workshop import numbered
from tests.support import on_both, on_postgres


@on_both
def test_a_column_can_be_set_to_its_default(shop):
    shop.sql(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, a INT DEFAULT (3 + 4), b TEXT DEFAULT 'x', c INT)",
        f"INSERT INTO t SELECT n, 0, '', 0 FROM {numbered(9)}",
    )
    change = NoCode("modify", "t", None, ("a = DEFAULT, b = default", "c = DEFAULT"))
    run = shop.apply(change)
    assert shop.sql("SELECT DISTINCT a, b, c FROM t") == [(7, "x", None)]
    shop.undo(run)
    assert shop.sql("SELECT DISTINCT a, b, c FROM t") == [(0, "", 0)]
    sample = shop.apply(change, dry_run=True).info().changes["t"].sample
    assert (str(sample[0]["after"]["a"]), sample[0]["after"]["b"]) == ("7", "x")


@on_postgres
def test_a_copy_keeps_the_values_of_an_identity_column_unless_it_is_set_to_its_default(shop):
    shop.sql(
        "CREATE TABLE t (id INT GENERATED ALWAYS AS IDENTITY (START 50) PRIMARY KEY, v INT)",
        "CREATE TABLE archive (LIKE t INCLUDING ALL)",
        f"INSERT INTO t (v) SELECT n FROM {numbered(9)}",
    )
    single = text("INSERT INTO archive OVERRIDING SYSTEM VALUE SELECT * FROM t WHERE v > 1")
    as_single(shop, NoCode("copy", "t", "v > 1", into="archive"), single, undoable=True)
    shop.apply(NoCode("copy", "t", None, ("id = DEFAULT",), "t"), undoable=False)
    assert shop.sql("SELECT count(*), max(id) FROM t") == [(18, 67)]


@on_both
def test_a_tables_name_may_be_in_quotes(shop):
    shop.sql("CREATE TABLE t (id INTEGER PRIMARY KEY)", "INSERT INTO t VALUES (1)")
    db, schema = shop.app.binding.db, "public" if shop.on_postgres else "main"
    for written in ['"Old"', f'{schema}."a.""b"""']:
        change = NoCode("copy", '"t"', into=written)
        with db.write() as connection:
            change.create_target(db.rows(connection))
        shop.apply(change)
    assert shop.sql('SELECT * FROM "Old", "a.""b"""') == [(1, 1)]
