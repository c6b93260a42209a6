"""After `before_flush` listeners, the short cut sends what the unit of work would."""

import pytest
from sqlalchemy import create_engine, event, select
from sqlalchemy.orm import Session

from corral.db.internals.hooked_flush import flush_after_hooks
from tests.shop import Account, Base, Entry


def stamp(session, *_):
    for account in session.dirty:
        account.done = account.balance > 1


def log(session, *_):
    session.add_all(Entry(number=each.id) for each in sorted(session.dirty, key=lambda a: a.id))


def take_back(session, *_):
    for account in session.dirty:
        account.balance -= account.id


def flushed(listeners, flush):
    """The SQL of a flush, the listeners' calls, and whether the short cut was taken."""
    engine, sent, calls = create_engine("sqlite://"), [], []
    Base.metadata.create_all(engine)
    with Session(engine) as session:
        session.add_all(Account(id=n) for n in range(1, 5))
        session.commit()
        accounts = session.scalars(select(Account)).all()
        event.listen(session, "before_flush", lambda *_: calls.append(len(session.dirty)))
        for name, listener in listeners:
            event.listen(session, name, listener)
        event.listen(engine, "before_cursor_execute", lambda *given: sent.append(given[2:4]))
        for account in accounts:
            account.balance += account.id
        flush(session)
        is_short = accounts[0] not in session
        session.commit()
    engine.dispose()
    return (sent, calls), is_short


@pytest.mark.parametrize(
    ("listeners", "is_short"),
    [
        ([("before_flush", stamp)], True),
        ([("before_flush", take_back)], True),
        ([("before_flush", stamp), ("before_flush", log)], False),
        ([("after_flush", lambda *_: None)], False),
    ],
)
def test_the_sql_and_the_listeners_calls_are_the_same(listeners, is_short):
    plain, _ = flushed(listeners, Session.flush)
    assert flushed(listeners, flush_after_hooks) == (plain, is_short)
