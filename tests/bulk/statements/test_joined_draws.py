"""A newer SQLite runs a joined subquery as a co-routine, and drops the columns that are unused."""

import pytest
from sqlalchemy import func, insert, select, true, update

from tests.bulk.statements.single import refused
from tests.bulk.workshop import numbered


@pytest.mark.filterwarnings("ignore:.*cartesian product")
def test_a_joined_subquery_that_draws_once_is_refused_and_a_draw_for_each_row_is_not(shop):
    shop.sql(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, v INTEGER)",
        "CREATE TABLE u (id INTEGER PRIMARY KEY, v INTEGER)",
        f"INSERT INTO t SELECT n, n FROM {numbered(20)}",
    )
    t, u = shop.table("t"), shop.table("u")
    drawn = select(func.random().label("n")).subquery()
    refused(shop, update(t).where(t.c.id > 0).values(v=drawn.c.n), "run it once")
    joined = select(t.c.id, drawn.c.n).join_from(t, drawn, true())
    refused(shop, insert(u).from_select(["id", "v"], joined), "run it once")
    shop.apply(insert(u).from_select(["id", "v"], select(t.c.id, func.random())))
    assert shop.sql("SELECT count(DISTINCT v) FROM u") == [(20,)]
