"""The short flush must send the very statements of a plain one, or decline."""

import collections
import enum

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from sqlalchemy import JSON, ForeignKey, String, TypeDecorator, create_engine, event, func, select
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column, relationship
from sqlalchemy.orm.attributes import flag_modified

from corral.db.internals.column_flush import flush_columns
from tests.shop import Account, balances, open_accounts
from tests.support import on_both

ROWS = 4


class Lower(TypeDecorator):
    impl, cache_ok = String, True

    def process_bind_param(self, value, dialect):
        return value and value.lower()

    def compare_values(self, one, other):
        return str(one).lower() == str(other).lower()


Side = enum.Enum("Side", "LEFT RIGHT")


class Base(DeclarativeBase):
    pass


class Numbered:
    id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    number: Mapped[int | None]


class Owner(Numbered, Base):
    __tablename__ = "owner"
    code: Mapped[str | None] = mapped_column("Odd Name", Lower)
    document: Mapped[dict] = mapped_column(JSON, default={})
    touched: Mapped[str | None] = mapped_column(onupdate="yes")
    stamped: Mapped[str | None] = mapped_column(onupdate=func.upper("yes"))
    pets: Mapped[list["Pet"]] = relationship(cascade="all, delete-orphan")


class Pet(Base):
    __tablename__ = "pet"
    side: Mapped[Side] = mapped_column(primary_key=True)
    id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    number: Mapped[int | None]
    owner_id: Mapped[int] = mapped_column(ForeignKey("owner.id"))


class Label(Numbered, Base):
    """The ORM, not the database, carries a new number over to its users."""

    __tablename__ = "label"
    users: Mapped[list["Versioned"]] = relationship(
        primaryjoin="Label.number == foreign(Versioned.number)", passive_updates=False
    )


class Post(Numbered, Base):
    """Likewise, but declared from the other side."""

    __tablename__ = "post"


class Versioned(Numbered, Base):
    __tablename__ = "versioned"
    version: Mapped[int] = mapped_column()
    __mapper_args__ = {"version_id_col": version}  # noqa: RUF012


class Hooked(Numbered, Base):
    __tablename__ = "hooked"
    post: Mapped[Post] = relationship(
        primaryjoin="Post.number == foreign(Hooked.number)", passive_updates=False, lazy="selectin"
    )


class Animal(Numbered, Base):
    __tablename__ = "animal"


class Dog(Animal):
    __tablename__ = "dog"
    id: Mapped[int] = mapped_column(ForeignKey("animal.id"), primary_key=True)
    code: Mapped[str | None]


@event.listens_for(Hooked, "before_update")
def _overrule(mapper, connection, row):
    row.number = 99


def orphan(session, row):
    if isinstance(row, Pet) and row in (owner := session.get(Owner, row.id % 100)).pets:
        owner.pets.remove(row)
        session.expire(owner)
        row.number = 50


def vanish(session, row):
    if isinstance(row, Pet):
        session.connection().execute(Pet.__table__.delete().where(Pet.id == row.id))
        row.number = 50


def setting(name, value):
    return lambda session, row: hasattr(row, name) and setattr(row, name, value(row))


PLAIN = {
    "number": setting("number", lambda row: 7),
    "null": setting("number", lambda row: None),
    "same": setting("number", lambda row: row.number),
    "code": setting("code", lambda row: "New"),
    "equal code": setting("code", lambda row: "A"),
    "own stamp": setting("touched", lambda row: "mine"),
    "document": setting("document", lambda row: {"k": [row.id]}),
    "flagged": lambda session, row: flag_modified(row, "number") if row.number == 1 else None,
}
STEPS = PLAIN | {
    "expired": lambda session, row: (session.expire(row), setattr(row, "number", 1)),
    "expression": setting("number", lambda row: type(row).number + 1),
    "attribute": setting("number", lambda row: type(row).number),
    "key": setting("id", lambda row: row.id + 100),
    "collection": setting("pets", lambda row: []),
    "broken": setting("owner_id", lambda row: None),
    "delete": lambda session, row: session.delete(row),
    "add": lambda session, row: session.add(Hooked(id=100 + len(session.new))),
    "orphan": orphan,
    "vanish": vanish,
}
MODELS = [Owner, Pet, Label, Post, Versioned, Hooked, Dog]


@st.composite
def scripts(draw):
    models = draw(st.lists(st.sampled_from([Owner, Pet] * 2 + MODELS), min_size=1, max_size=2))
    names = st.sampled_from(sorted(draw(st.sampled_from([PLAIN, STEPS]))))
    step = st.tuples(st.sampled_from(models), st.integers(0, ROWS - 1), names)
    return draw(st.lists(step, min_size=1, max_size=6))


def sent(engine, script, flush):
    """The statements of the flush with their values, and its answer or its kind of error."""
    statements = []

    def note(connection, cursor, sql, values, context, many):
        statements.append((sql, context.compiled_parameters))

    with Session(engine, autoflush=False) as session:
        rows = {each: session.scalars(select(each).order_by(each.id)).all() for each in MODELS}
        for model, place, step in script:
            STEPS[step](session, rows[model][place])
        event.listen(session.connection(), "before_cursor_execute", note)
        try:
            answer = flush(session)
        except Exception as error:
            return statements, type(error)
        return statements, answer


@on_both
def test_it_sends_what_a_plain_flush_sends(database):
    engine, taken = create_engine(database), collections.Counter()
    Base.metadata.create_all(engine)
    with Session(engine) as session, session.begin():
        for n in range(ROWS):
            pet = Pet(side=Side(2 - n % 2), id=n, number=n)
            session.add(Owner(id=n, number=n, code="a", pets=[pet]))
            session.add_all(model(id=n, number=n) for model in MODELS[2:])

    @settings(max_examples=300, suppress_health_check=list(HealthCheck))
    @given(scripts())
    def compare(script):
        short = sent(engine, script, flush_columns)
        declined = short == ([], False)
        taken[not declined] += 1
        assert declined or short == sent(engine, script, lambda session: session.flush() or True)

    for model in MODELS:
        for step in STEPS:
            compare = example([(model, 0, step), (model, 1, "number")])(compare)
    compare()
    assert min(taken[True], taken[False]) > 50
    engine.dispose()


@pytest.mark.parametrize("hook", ["before_flush", "after_flush", "before_commit", "after_commit"])
def test_a_sessions_hook_still_sees_the_changed_object(app, kit, hook):
    seen = []

    @app.bulk(over=select(Account))
    def add(ctx, account):
        account.balance += 1
        event.listen(ctx.session, hook, lambda session, *_: seen.append(account in session))

    open_accounts(kit, 1)
    kit.run(add)
    assert (seen, balances(kit)) == ([True], [1])
