"""A flush that is sent as one statement must leave what a plain flush leaves."""

import collections
import enum
import uuid
from datetime import UTC, date, datetime
from decimal import Decimal

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sqlalchemy import (
    JSON,
    DateTime,
    ForeignKey,
    Numeric,
    String,
    TypeDecorator,
    create_engine,
    event,
    func,
    literal_column,
    select,
    text,
)
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column, relationship

from corral.db.database import Entry
from corral.db.opening import open_database
from corral.db.shortcuts import set_based
from corral.engine.session import open_session
from tests.support import on_postgres

ROWS = 20


class Reversed(TypeDecorator):
    impl, cache_ok = String, True

    def process_bind_param(self, value, dialect):
        return value and value[::-1]


class Mood(enum.Enum):
    GLAD = 1
    SAD = 2


class Base(DeclarativeBase):
    pass


class Thing(Base):
    __tablename__ = "Thing"
    id: Mapped[int] = mapped_column(primary_key=True)
    number: Mapped[int | None]
    ratio: Mapped[float | None]
    price: Mapped[Decimal | None] = mapped_column(Numeric(8, 2))
    short: Mapped[str | None] = mapped_column(String(4))
    words: Mapped[str | None] = mapped_column("Odd Name")
    flag: Mapped[bool | None]
    day: Mapped[date | None]
    naive: Mapped[datetime | None]
    aware: Mapped[datetime | None] = mapped_column(DateTime(timezone=True))
    token: Mapped[uuid.UUID | None]
    custom: Mapped[str | None] = mapped_column(Reversed)
    mood: Mapped[Mood | None]
    document: Mapped[dict | None] = mapped_column(JSON)
    rank: Mapped[int] = mapped_column(unique=True)
    touched: Mapped[str | None] = mapped_column(onupdate="yes")
    stamped: Mapped[datetime | None] = mapped_column(onupdate=func.now())
    parts: Mapped[list["Part"]] = relationship(cascade="all, delete")


class Part(Base):
    __tablename__ = "part"
    thing_id: Mapped[int] = mapped_column(ForeignKey("Thing.id"), primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    number: Mapped[int | None]


class Versioned(Base):
    __tablename__ = "versioned"
    id: Mapped[int] = mapped_column(primary_key=True)
    number: Mapped[int | None]
    version: Mapped[int] = mapped_column()
    __mapper_args__ = {"version_id_col": version}  # noqa: RUF012


class Audited(Base):
    __tablename__ = "audited"
    id: Mapped[int] = mapped_column(primary_key=True)
    number: Mapped[int | None]


@event.listens_for(Base, "after_insert", propagate=True)
@event.listens_for(Base, "after_update", propagate=True)
@event.listens_for(Base, "after_delete", propagate=True)
def _note(mapper, connection, row):
    EVENTS.append((type(row).__name__, mapper.primary_key_from_instance(row)))


EVENTS = []
AUDIT = """CREATE TABLE audit (id serial, total bigint);
    CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS
    'BEGIN INSERT INTO audit (total) SELECT sum(number) FROM audited; RETURN NULL; END';
    CREATE TRIGGER audit AFTER INSERT OR UPDATE OR DELETE ON audited
    FOR EACH ROW EXECUTE FUNCTION audit()"""

TEXT = st.text(st.characters(codec="utf-8") | st.sampled_from('"\\{},% '), max_size=5)
VALUES = {
    "number": st.integers(-(2**31), 2**31),
    "ratio": st.floats(),
    "price": st.decimals(-(10**6), 10**6, places=3),
    "short": TEXT | st.just("NULL"),
    "words": TEXT,
    "flag": st.booleans(),
    "day": st.dates(),
    "naive": st.datetimes(),
    "aware": st.datetimes(datetime(1900, 1, 1), datetime(2100, 1, 1), timezones=st.timezones()),
    "token": st.uuids(),
    "custom": TEXT,
    "mood": st.sampled_from(Mood),
    "document": st.dictionaries(st.just("k"), st.integers()),
    "rank": st.integers(-3, 3),
}


@st.composite
def changes(draw):
    model = draw(st.sampled_from([Thing] * 5 + [Part, Versioned, Audited]))
    names = draw(st.sets(st.sampled_from([n for n in VALUES if hasattr(model, n)]), max_size=3))
    cycles = {
        n: draw(st.lists(VALUES[n] | st.none(), min_size=1, max_size=3)) for n in sorted(names)
    }
    return model, cycles, draw(st.sampled_from(["change"] * 4 + ["insert"] * 2 + ["one vanishes"]))


def outcome(session, model, cycles, how):
    """What the change leaves, or the error that it ends in. No columns mean a delete."""
    EVENTS.clear()
    key = model.__mapper__.primary_key
    rows = session.scalars(select(model).order_by(*key)).all()
    if how == "one vanishes" and cycles and model is not Thing:
        session.connection().execute(model.__table__.delete().where(key[0] == 7))
    if how == "insert":
        own = {
            Thing: lambda n: {"id": n, "rank": n},
            Part: lambda n: {"thing_id": 1, "name": f"{n}"},
        }
        rows = [model(**own.get(model, lambda n: {"id": n})(100 + n)) for n in range(ROWS)]
        session.add_all(rows)
    with session.no_autoflush:
        for place, row in enumerate(rows):
            for name, cycle in cycles.items():
                value = cycle[place % len(cycle)]
                setattr(row, name, place + value if name == "rank" and value else value)
            if not cycles and how != "insert":
                session.delete(row)
    try:
        session.flush()
    except Exception as error:
        return type(error)
    dump = """SELECT r - 'stamped', r ->> 'stamped' IS NULL
              FROM "{}" AS t, to_jsonb(t) AS r ORDER BY 1"""
    tables = [session.execute(text(dump.format(name))).all() for name in Base.metadata.tables]
    return tables, list(EVENTS), session.scalars(text("SELECT total FROM audit ORDER BY id")).all()


@on_postgres
def test_it_leaves_the_same_rows_events_and_errors(database, monkeypatch):
    engine, used = create_engine(database), collections.Counter()
    Base.metadata.create_all(engine)
    with Session(engine) as session, session.begin():
        session.connection().exec_driver_sql(AUDIT)
        for n in range(ROWS):
            session.add(Thing(id=n, rank=n, parts=[Part(name="a")], aware=datetime.now(UTC)))
            session.add_all([Versioned(id=n), Audited(id=n, number=n)])
    db, execute = open_database(engine), set_based.execute

    def spy(raw, cursor, sql, rows):
        taken = execute(raw, cursor, sql, rows)
        used[sql.split()[0], taken] += 1
        return taken

    monkeypatch.setattr(set_based, "execute", spy)

    @settings(max_examples=200, suppress_health_check=list(HealthCheck))
    @given(changes())
    def compare(change):
        with Session(engine) as plain:
            expected = outcome(plain, *change)
        link, _ = db.enter(Entry("repeatable read", 60, "test", select(literal_column("1")), {}))
        try:
            assert outcome(open_session(db, link), *change) == expected
        finally:
            db.handlers.give_back(link)

    compare()
    assert len(used) == 6, used  # each verb was both taken and declined
    db.close()
    engine.dispose()


@on_postgres
def test_it_declines_as_soon_as_a_migration_has_added_a_trigger(database):
    engine = create_engine(database)
    db, rows = open_database(engine), [{"id": n} for n in range(ROWS)]

    def migrate(sql):
        with engine.begin() as connection:
            connection.exec_driver_sql(sql)

    def insert_all():
        link, _ = db.enter(Entry("repeatable read", 60, "test", select(literal_column("1")), {}))
        try:
            session = open_session(db, link)
            session.execute(text("INSERT INTO late (id) VALUES (:id)"), rows)
            return session.scalar(text("SELECT count(*) FROM statements"))
        finally:
            db.handlers.give_back(link)

    migrate("CREATE TABLE late (id int PRIMARY KEY); CREATE TABLE statements ()")
    assert insert_all() == 0
    migrate("""CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
               AS 'BEGIN INSERT INTO statements DEFAULT VALUES; RETURN NULL; END';
               CREATE TRIGGER note AFTER INSERT ON late EXECUTE FUNCTION note()""")
    assert insert_all() == ROWS
    db.close()
    engine.dispose()
