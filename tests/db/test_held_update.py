"""An UPDATE that travels with the commit must do, and fail, just as one in the flush does."""

import enum
import itertools
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from sqlalchemy import JSON, CheckConstraint, DateTime, String, create_engine, event, select, text
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from corral.db.postgres.held_update import HeldUpdate
from corral.db.postgres.link import PostgresLink
from tests.drivers import backends, role, sql
from tests.support import on_postgres, until

pytestmark = on_postgres

Side = enum.Enum("Side", "LEFT RIGHT")


class Base(DeclarativeBase):
    pass


class Thing(Base):
    __tablename__ = "thing"
    __table_args__ = (CheckConstraint("100 / number > 0"),)
    id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    number: Mapped[int] = mapped_column(default=1)
    word: Mapped[str | None] = mapped_column(String(8), unique=True)
    price: Mapped[Decimal | None]
    at: Mapped[datetime | None] = mapped_column(DateTime(timezone=True))
    side: Mapped[Side | None]
    document: Mapped[dict | None] = mapped_column(JSON)


CHANGES = [
    *[("number", each) for each in (2, 3, 4, -1, 0, None, 2**40, 5)],
    *[("word", each) for each in ("a", "b", "c", "c", "it's %s\\", "too long a word", "\0", "é")],
    *[("price", Decimal(each)) for each in ("1.10", "2", "NaN", "-0.001")],
    *[("at", datetime(2030, 1, day, tzinfo=UTC)) for day in (1, 2, 3)],
    *[("side", each) for each in (Side.LEFT, Side.RIGHT, Side.LEFT, "UP", 5)],
    *[("document", {"k": each}) for each in (1, "ü", [None], {1})],
    ("vanish", None),
]


@pytest.fixture
def held(monkeypatch):
    """For each held UPDATE, whether it shared a round trip."""
    shared, send = [], HeldUpdate.send_before

    def noting(self, script, *rest):
        shared.append(bool(script and self._call))
        return send(self, script, *rest)

    monkeypatch.setattr(HeldUpdate, "send_before", noting)
    return shared


@pytest.mark.parametrize("keep_results", [False, True])  # Results are written before the commit.
def test_rows_and_errors_are_those_of_the_plain_way(
    app, corral, database, monkeypatch, held, keep_results
):
    kit = corral(app, Base.metadata, database=database)

    @app.bulk(over=select(Thing).order_by(Thing.id), keep_results=keep_results)
    def change(ctx, thing):
        name, value = CHANGES[thing.id]
        if name == "vanish":
            ctx.session.execute(text("DELETE FROM thing WHERE id = :id"), {"id": thing.id})
            name, value = "number", 7
        setattr(thing, name, value)

    def outcome():
        sql(database, "DELETE FROM thing")
        kit.add(*(Thing(id=n) for n in range(len(CHANGES))))
        run = change.using(concurrency=1).start()
        kit.finish(run, expect="failed")
        errors = [(each.item, each.error) for each in run.failures()]
        return errors, sql(database, "SELECT thing::text FROM thing ORDER BY id")

    short = outcome()
    assert (len(held) > 12, held.count(True) > 8) == (True, not keep_results)
    monkeypatch.setattr(PostgresLink, "hold_back", lambda *_: False)
    assert short == outcome()


def define_add(app):
    @app.bulk(over=select(Thing).order_by(Thing.id), in_order=True)
    def add(ctx, thing):
        thing.number += 1

    return add


def test_a_listener_of_the_engine_sees_every_update(app, corral, database, held):
    engine, seen = create_engine(database), []
    event.listen(engine, "after_cursor_execute", lambda *given: seen.append(given[2][:12]))
    kit = corral(app, Base.metadata, database=engine)
    kit.add(*(Thing(id=n) for n in range(6)))
    kit.run(define_add(app))
    assert (seen.count("UPDATE thing"), held) == (6, [])


@pytest.mark.parametrize(
    "migration",
    [
        "CREATE RULE r AS ON UPDATE TO thing DO ALSO NOTIFY things",
        "ALTER TABLE thing ALTER number TYPE bigint",
    ],
)
def test_a_migration_in_mid_run_fails_no_item(app, corral, database, held, migration):
    kit, calls = corral(app, Base.metadata, database=database), itertools.count()

    @app.bulk(over=range(12), in_order=True)
    def add(ctx, item: int):
        if next(calls) == 8:
            sql(database, migration)
        ctx.session.get(Thing, item).number += 1

    kit.add(*(Thing(id=n) for n in range(12)))
    kit.run(add)
    assert (set(sql(database, "SELECT number FROM thing")), any(held)) == ({2}, True)


@pytest.mark.parametrize("then", ["the app commits", "the run is cancelled"])
def test_one_that_waits_for_the_apps_lock(app, corral, database, held, then):
    kit = corral(app, Base.metadata, database=database)
    kit.add(*(Thing(id=n) for n in range(6)))
    add = define_add(app)
    with kit.engine.begin() as connection:
        connection.execute(text("UPDATE thing SET number = 10 WHERE id = 5"))
        run = add.start()
        kit.work()
        until(lambda: backends(database, "wait_event_type = 'Lock' AND query LIKE 'WITH hit%'"))
        if is_cancelled := then == "the run is cancelled":
            run.cancel()
    kit.finish(run, expect="cancelled" if is_cancelled else "complete")
    assert sql(database, "SELECT number FROM thing ORDER BY id") == [2] * 5 + [11 - is_cancelled]


def test_a_row_that_a_policy_refuses_fails_its_item_at_the_first_call(app, corral, database, held):
    with role(database) as url:
        kit, calls = corral(app, Base.metadata, database=url), []
        kit.add(*(Thing(id=n) for n in range(12)))
        sql(
            database,
            "ALTER TABLE thing ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY",
            "CREATE POLICY small ON thing USING (true) WITH CHECK (number < 10)",
        )

        @app.bulk(over=select(Thing).order_by(Thing.id), concurrency=1)
        def change(ctx, thing):
            calls.append(thing.id)
            thing.number = thing.id + 2 if thing.id == 10 else 2

        assert kit.finish(change.start(), expect="failed").failed == 1
        assert (calls, any(held)) == (list(range(12)), True)
        kit.close()
