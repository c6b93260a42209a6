"""One flush in the items' order must send what a flush after each item would, or decline."""

import collections

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from sqlalchemy import JSON, ForeignKey, create_engine, event, select
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column, relationship

from corral.db.internals.ordered_flush import OrderedFlush
from tests.support import on_both

ROWS = 4


class Base(DeclarativeBase):
    pass


class Numbered:
    id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    number: Mapped[int | None]


class Plain(Numbered, Base):
    __tablename__ = "plain"
    document: Mapped[dict | None] = mapped_column("Odd Name", JSON)
    made: Mapped[str] = mapped_column(default="here", onupdate="again")


class Serial(Base):
    __tablename__ = "serial"
    id: Mapped[int] = mapped_column(primary_key=True)
    number: Mapped[int | None]


class Filled(Numbered, Base):
    __tablename__ = "filled"
    made: Mapped[str] = mapped_column(server_default="there")


class Child(Numbered, Base):
    __tablename__ = "child"
    passive_id: Mapped[int | None] = mapped_column(ForeignKey("passive.id", ondelete="CASCADE"))
    active_id: Mapped[int | None] = mapped_column(ForeignKey("active.id"))
    plain_id: Mapped[int | None] = mapped_column(ForeignKey("plain.id", ondelete="SET NULL"))
    plain: Mapped[Plain] = relationship()


class Passive(Numbered, Base):
    __tablename__ = "passive"
    children: Mapped[list[Child]] = relationship(passive_deletes=True)


class Active(Numbered, Base):
    __tablename__ = "active"
    children: Mapped[list[Child]] = relationship()


class Hooked(Numbered, Base):
    __tablename__ = "hooked"


for name in ("before_insert", "before_delete"):
    event.listen(Hooked, name, lambda mapper, connection, row: connection.execute(select(1)))


def adding(model, **values):
    def step(session, row, place):
        key = {} if model is Serial else {"id": 100 + place}
        session.add(model(**key, **values))

    return step


STEPS = {
    "nothing": lambda session, row, place: None,
    "change": lambda session, row, place: setattr(row, "number", 50 + place),
    "same": lambda session, row, place: setattr(row, "number", row.number),
    "delete": lambda session, row, place: session.delete(row),
    "change and delete": lambda session, row, _: (setattr(row, "number", 9), session.delete(row)),
    "change and add": lambda *given: (STEPS["change"](*given), adding(Serial)(*given)),
    "add two": lambda *given: (adding(Serial)(*given), adding(Plain)(*given)),
    "add plain": adding(Plain, number=1),
    "add JSON null": adding(Plain, document=None, made=None),
    "add SQL": adding(Plain, number=select(7).scalar_subquery()),
    "add serial": adding(Serial, number=2),
    "add filled": adding(Filled),
    "add given": adding(Filled, made="mine"),
    "add hooked": adding(Hooked),
    "add related": lambda session, row, place: session.add(
        Child(id=100 + place, plain=row if isinstance(row, Plain) else None)
    ),
}
MODELS = [Plain, Child, Passive, Active, Hooked]


def sent(engine, model, steps, *, at_once):
    """Each execution's SQL and values, or None if the short cut has declined."""
    statements = []

    def note(connection, cursor, sql, values, context, many):
        if engine.name == "sqlite":  # For one row, the ORM asks the driver for the new key.
            sql = sql.removesuffix(" RETURNING id")
        statements.extend((sql, each) for each in context.compiled_parameters)

    with Session(engine) as session:
        rows = session.scalars(select(model).order_by(model.id.desc())).all()
        event.listen(session.connection(), "before_cursor_execute", note)
        flush = OrderedFlush(session)
        for place, (row, step) in enumerate(zip(rows, steps, strict=False)):
            STEPS[step](session, row, place)
            flush.after_call(row) if at_once else session.flush()
        if at_once and flush.plan() is None:
            return None
        if at_once:
            flush.send(apart=True)
    return statements


@on_both
@pytest.mark.filterwarnings("ignore::sqlalchemy.exc.SAWarning")
def test_it_sends_what_a_flush_after_each_item_sends(database):
    engine, taken = create_engine(database), collections.Counter()
    Base.metadata.create_all(engine)
    with Session(engine) as session, session.begin():
        session.add_all(each(id=n) for each in MODELS if each is not Child for n in range(ROWS))
        session.flush()
        session.add_all(Child(id=n, passive_id=n, active_id=n, plain_id=n) for n in range(ROWS))

    @settings(max_examples=100, suppress_health_check=list(HealthCheck))
    @given(st.sampled_from(MODELS), st.lists(st.sampled_from(sorted(STEPS)), max_size=ROWS))
    def compare(model, steps):
        short = sent(engine, model, steps, at_once=True)
        taken[short is not None] += 1
        assert short is None or short == sent(engine, model, steps, at_once=False)

    for model in MODELS:
        for step in STEPS:
            compare = example(model, [step, "change", step])(compare)
    compare()
    assert min(taken[True], taken[False]) > 30
    engine.dispose()
