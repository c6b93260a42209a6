"""The private parts of selects, sessions and mappers still mean what Corral takes them to mean."""

from sqlalchemy import bindparam, create_engine, event, func, select
from sqlalchemy.dialects import postgresql
from sqlalchemy.orm import Session, contains_eager, joinedload

from corral.db.internals import dml, hooks
from corral.db.internals import select_parts as parts
from tests.shop import Account, Base, Entry
from tests.sources.test_selects import Team

ALL = select(Account)


def sql(query):
    return " ".join(str(query.compile(dialect=postgresql.dialect())).split())


def test_a_select_is_simple_only_with_the_known_parts():
    assert parts.is_simple(ALL.where(Account.id > bindparam("n", 1)).order_by("id").limit(1))
    for other in (
        ALL.distinct(),
        ALL.join(Entry, Entry.id == Account.id),
        ALL.select_from(Entry),
        ALL.group_by(Account.id),
        ALL.having(func.count() > 1),
        ALL.prefix_with("DISTINCT"),
        ALL.suffix_with("LIMIT 1"),
        ALL.with_statement_hint("LIMIT 1"),
        select(Team).options(joinedload(Team.people)),
    ):
        assert not parts.is_simple(other), other


def test_parts_can_be_taken_off_without_changing_the_original():
    for limited in (ALL.limit(1), ALL.offset(1), ALL.fetch(1, with_ties=True)):
        assert sql(parts.without_limits(limited)) == sql(ALL)
        assert parts.is_limited(limited)
    grouped = ALL.group_by(Account.id).having(func.count() > 1)
    assert sql(parts.without_groups(grouped)) == sql(ALL) != sql(grouped)
    assert sql(dml.with_conditions(ALL.where(Account.done), [])) == sql(ALL)
    inner = select(Account.id).with_for_update()
    locking = ALL.where(Account.id.in_(inner)).with_for_update(skip_locked=True)
    assert "FOR UPDATE" not in sql(parts.without_locks(locking))
    assert sql(parts.with_lock_of(ALL, locking)).endswith("FOR UPDATE")
    assert sql(locking).endswith("FOR UPDATE) FOR UPDATE SKIP LOCKED")


def test_an_option_that_reads_from_a_join_is_told_apart():
    assert parts.needs_its_select(contains_eager(Team.people))
    assert not parts.needs_its_select(joinedload(Team.people))


def test_listeners_overrides_and_pending_objects_are_seen():
    class Own(Session):
        def flush(self, objects=None): ...

    engine = create_engine("sqlite://")
    Base.metadata.create_all(engine)
    with Session(engine) as session:
        settings = hooks.Settings(session)
        session.add(Account(id=1))
        assert hooks.pending_mappers(session) == {Account.__mapper__}
        session.flush()
        assert not (settings.have_changed() or hooks.may_change_selects(session))
        session.autoflush = False
        assert settings.have_changed()
        event.listen(engine, "before_execute", lambda *_: None)
        event.listen(session, "before_flush", print)
        assert hooks.listeners(session) == {"before_flush": 1}
        assert hooks.may_change_selects(session)
        assert (hooks.is_customised(session), hooks.is_customised(Own())) == (False, True)
    engine.dispose()
