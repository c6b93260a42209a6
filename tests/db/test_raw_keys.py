"""Keys that are read without objects are those of the objects."""

import pytest
from sqlalchemy import create_engine, event, inspect, select, text
from sqlalchemy.orm import Session, aliased, with_loader_criteria

from corral.db.internals.raw_keys import raw_keys
from tests.shop import Account, Base, Entry

OTHER = aliased(Account)
ALL = select(Account).order_by(Account.id.desc())


def criteria(state):
    state.statement = state.statement.options(with_loader_criteria(Account, Account.id != 2))


def cached(state):
    return state.invoke_statement().freeze()()


def buffered(state):
    state.update_execution_options(prebuffer_rows=True)


def as_text(state):
    state.statement = select(Account).from_statement(text("SELECT * FROM account WHERE id = 3"))


@pytest.mark.parametrize(
    ("query", "hook", "is_short"),
    [
        (ALL, criteria, True),
        (ALL.join(OTHER, OTHER.id < Account.id), criteria, True),
        (select(Account).select_from(Entry).outerjoin(Account, Account.id == Entry.id), None, True),
        (select(OTHER).join(Account, OTHER.id < Account.id), None, False),
        (ALL, buffered, False),
        (ALL, cached, False),
        (ALL, as_text, False),
    ],
)
def test_it_gives_the_identities_or_leaves_the_result_alone(query, hook, is_short):
    engine = create_engine("sqlite://")
    Base.metadata.create_all(engine)
    with Session(engine) as session:
        session.add_all([*(Account(id=n) for n in range(1, 6)), Entry(id=4), Entry(id=9)])
        session.flush()
        if hook:
            event.listen(session, "do_orm_execute", hook)
        expected = [inspect(each).identity for each in session.scalars(query) if each]
        parts = raw_keys(result := session.execute(query), inspect(Account), 3)
        assert (parts is not None) == is_short
        parts = parts or [[inspect(each).identity for each in result.scalars()]]
        assert [key for part in parts for key in part] == expected != []
    engine.dispose()
