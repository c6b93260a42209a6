"""Fails loudly if SQLAlchemy changes the private names that corral/db/internals/dml.py reads."""

from sqlalchemy import create_engine, delete, insert, literal, select, update
from sqlalchemy.dialects import postgresql
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from corral.db.internals import dml, select_parts


class Base(DeclarativeBase):
    pass


class Person(Base):
    __tablename__ = "person"
    __mapper_args__ = {"polymorphic_on": "kind"}  # noqa: RUF012
    id: Mapped[int] = mapped_column(primary_key=True)
    kind: Mapped[str] = mapped_column("type", default="")


class Boss(Person):
    __mapper_args__ = {"polymorphic_identity": "boss"}  # noqa: RUF012


def test_the_parts_of_an_update_or_delete():
    for change in (update(Person).values(kind="a"), update(Person).ordered_values(("kind", "a"))):
        assert [(column.name, value.value) for column, value in dml.assignments(change)] == [
            ("type", "a")
        ]
    narrow = delete(Person).where(Person.id > 1, Person.id < 5)
    assert str(dml.with_conditions(narrow, dml.conditions(narrow)[1:])).endswith(
        "WHERE person.id < :id_1"
    )
    assert (len(dml.subclass_condition(delete(Boss))), dml.subclass_condition(narrow)) == (1, [])
    assert dml.plain_table(narrow) is Person.__table__
    assert str(select(dml.column_of(Person.__table__, "age"))) == "SELECT person.age \nFROM person"
    assert dml.has_added_ctes(narrow.add_cte(select(literal(1)).cte())) > dml.has_added_ctes(narrow)


def test_the_parts_of_an_insert():
    plain = postgresql.insert(Person)
    copy = plain.from_select(["id"], select(Person.id))
    upsert = plain.on_conflict_do_update(index_elements=["id"], set_={"id": 1})
    for asks, yes in [
        (dml.returned_columns, plain.returning(Person.id)),
        (dml.returns_defaults, plain.return_defaults()),
        (dml.has_many_rows, plain.values([{"id": 1}, {"id": 2}])),
        (dml.has_many_rows, copy),
        (dml.has_on_conflict, plain.on_conflict_do_nothing()),
        (dml.updates_on_conflict, upsert),
    ]:
        assert asks(yes) and not asks(plain)
    assert dml.filled_columns(copy) == ["id"]
    assert "WHERE" in str(dml.with_select(copy, select(Person.id).where(Person.id > 1)))


def test_the_clauses_of_a_select():
    query = select(Person.id)
    shapes = [query, query.group_by(Person.id), query.distinct(), query.offset(1)]
    assert list(map(dml.clause_across_rows, shapes)) == [None, "GROUP BY", "DISTINCT", "LIMIT"]
    assert select_parts.order(query.order_by(Person.id)) and not select_parts.order(query)


def test_returned_rows_can_be_read_twice():
    engine = create_engine("sqlite://")
    Base.metadata.create_all(engine)
    with engine.connect() as connection:
        result = connection.execute(insert(Person.__table__).values(id=7).returning(Person.id))
        assert (dml.peek(result), result.all()) == ([(7,)], [(7,)])
    engine.dispose()
