"""The list is what the app's own session gets from the select, whatever that is built from."""

import gc
from datetime import datetime

import pytest
from sqlalchemy import (
    ForeignKey,
    String,
    bindparam,
    create_engine,
    delete,
    event,
    func,
    insert,
    select,
    text,
    update,
)
from sqlalchemy.orm import (
    DeclarativeBase,
    Mapped,
    aliased,
    contains_eager,
    joinedload,
    mapped_column,
    relationship,
    sessionmaker,
    subqueryload,
    with_loader_criteria,
)

from corral import App, InvalidInput
from corral.sources import selects
from tests.shop import Account, balances, open_accounts
from tests.support import Gate, on_both, on_postgres


class Base(DeclarativeBase):
    pass


class Team(Base):
    __tablename__ = "team"
    id: Mapped[int] = mapped_column(primary_key=True)
    closed: Mapped[bool] = mapped_column(default=False)
    visits: Mapped[int] = mapped_column(default=0)
    people: Mapped[list["Person"]] = relationship(back_populates="team")


class Person(Base):
    __tablename__ = "person"
    id: Mapped[int] = mapped_column(primary_key=True)
    team_id: Mapped[int] = mapped_column(ForeignKey("team.id"))
    kind: Mapped[str]
    deleted: Mapped[bool] = mapped_column(default=False)
    visits: Mapped[int] = mapped_column(default=0)
    team: Mapped[Team] = relationship(back_populates="people")
    __mapper_args__ = {"polymorphic_on": "kind", "polymorphic_identity": "person"}  # noqa: RUF012


class Manager(Person):
    __tablename__ = "manager"
    id: Mapped[int] = mapped_column(ForeignKey("person.id"), primary_key=True)
    __mapper_args__ = {"polymorphic_identity": "manager"}  # noqa: RUF012


class Reading(Base):
    __tablename__ = "reading"
    at: Mapped[datetime] = mapped_column(primary_key=True, server_default=func.current_timestamp())
    place: Mapped[int] = mapped_column(primary_key=True)
    visits: Mapped[int] = mapped_column(default=0)


def hide_deleted(state):
    if state.is_select and not state.execution_options.get("include_deleted"):
        hidden = with_loader_criteria(Person, ~Person.deleted, include_aliases=True)
        state.statement = state.statement.options(hidden)


def visit(ctx, row):
    row.visits += 1


@pytest.fixture
def office(database, corral):
    """20 people in 4 teams. The odd teams are closed, and every second person is a manager."""
    sessions = sessionmaker(create_engine(database))
    kit = corral(App(), Base.metadata, database=sessions)
    kit.sessions = sessions
    kit.add(*(Team(id=n, closed=n % 2 == 1) for n in range(4)))
    kit.add(*((Manager if n % 2 else Person)(id=n, team_id=n // 5) for n in range(20)))
    yield kit
    kit.engine.dispose()


def visits_what_the_session_gets(kit, over, count, **options):
    with kit.sessions() as session:
        rows = session.scalars(over).unique().all()
        expected, model = (
            sorted(row.id for row in rows),
            Team if Team in map(type, rows) else Person,
        )
    info = kit.run(kit.app.bulk(name=f"visit-{id(over)}", over=over, **options)(visit))
    with kit.session() as session:
        found = session.execute(select(model.id, model.visits).where(model.visits > 0)).all()
        session.execute(update(model).values(visits=0))
    assert sorted(found) == [(each, 1) for each in expected], str(over)
    assert (info.total, info.skipped) == (count, 0)


@on_both
@pytest.mark.parametrize("database_only", [False, True])
def test_a_where_of_text_with_an_or_credits_each_row_once(app, kit, database_only):
    @app.bulk(over=select(Account).where(text("id <= 3 OR id = 6")), database_only=database_only)
    def add(ctx, account):
        account.balance += 10

    open_accounts(kit, 7)
    kit.run(add)
    assert balances(kit) == [10, 10, 10, 0, 0, 10, 0]


@on_both
@pytest.mark.parametrize(
    ("over", "recheck"),
    [
        (select(Person).join(Team).where(Team.closed), True),
        (select(Manager), True),
        (select(Person).where(Person.id < 10), False),
    ],
    ids=["join", "inheritance", "no recheck"],
)
def test_an_execution_option_opts_out_of_the_soft_delete_hook(office, over, recheck):
    event.listen(office.sessions, "do_orm_execute", hide_deleted)
    with office.session() as session:
        session.execute(update(Person).values(deleted=True))
    over = over.execution_options(include_deleted=True)
    visits_what_the_session_gets(office, over, 10, recheck=recheck)


@on_both
@pytest.mark.parametrize(("limit", "recheck"), [(6, True), (None, False)])
def test_loader_criteria_on_a_joined_table_narrow_the_list(office, limit, recheck):
    over = select(Person).join(Person.team).options(with_loader_criteria(Team, Team.closed))
    over = over.order_by(Person.id).limit(limit)
    visits_what_the_session_gets(office, over, limit or 10, recheck=recheck)


@on_both
def test_every_way_to_pick_rows_gives_the_sessions_rows(office):
    people = select(Person).order_by(Person.id.desc())
    inner = aliased(Person, people.limit(7).subquery())
    ways = [
        (people.offset(15), 5),
        (people.suffix_with("LIMIT 3 OFFSET 2"), 3),
        (select(inner).where(inner.id < 18), 5),
        (people.where(Person.id < bindparam("below")).params(below=4), 4),
        (select(Manager).where(text("person.id < 4 OR person.id = 9")), 3),
        (select(Team).join(Person).group_by(Team.id).having(func.max(Person.id) > 5), 3),
        (select(Team).options(joinedload(Team.people)).order_by(Team.id).limit(3), 3),
        (select(Team).options(subqueryload(Team.people)), 4),
        (select(Team).join(Team.people).options(contains_eager(Team.people)), 4),
    ]
    if office.engine.name == "postgresql":
        ways += [(select(Person).order_by(Person.team_id).fetch(6, with_ties=True), 10)]
    else:
        ways += [(select(Person).group_by(Person.team_id).having(func.count() > 1), 4)]
    for number, (over, count) in enumerate(ways):
        visits_what_the_session_gets(office, over, count, database_only=True, recheck=number != 8)


@on_both
def test_a_select_may_ask_to_be_streamed(app, kit):
    @app.bulk(over=select(Account).distinct().execution_options(yield_per=2))
    def add(ctx, account):
        account.balance += 1

    open_accounts(kit, 5)
    kit.run(add)
    assert balances(kit) == [1] * 5


@on_both
def test_a_long_list_with_eager_loads_is_taken_without_holding_its_rows(office):
    office.add(*(Team(id=n) for n in range(4, 3500)))
    over = select(Team).options(joinedload(Team.people)).order_by(Team.id)
    listed, held = [], []
    with office.sessions() as session:
        for page in selects.pages(over, session, Team, "visit", recheck=True):
            listed += page.items
            gc.collect()
            held.append(len(session.identity_map))
    assert listed == list(range(3500))
    assert max(held) <= 2100


@on_both
def test_criteria_that_a_hook_adds_after_a_text_or_bind_as_in_the_apps_session(office):
    event.listen(office.sessions, "do_orm_execute", hide_deleted)
    with office.session() as session:
        session.execute(update(Person).values(deleted=True))
    visits_what_the_session_gets(office, select(Person).where(text("id < 3 OR id = 6")), 3)


@on_both
def test_a_random_sample_is_not_drawn_again_for_each_row(app, kit):
    sample = select(Account.id).order_by(func.random()).limit(10)

    @app.bulk(over=select(Account).where(Account.id.in_(sample)))
    def add(ctx, account):
        account.balance += 1

    open_accounts(kit, 200)
    kit.run(add)
    assert sum(balances(kit)) == 10


def test_the_word_random_in_a_string_does_not_stop_the_recheck(app, kit):
    @app.bulk(over=select(Account).where(text("balance = 0 AND 'random' <> ''")), in_order=True)
    def add(ctx, account):
        ctx.session.execute(update(Account).values(balance=Account.balance + 1))

    open_accounts(kit, 3)
    assert kit.run(add).skipped == 2


def test_a_select_that_cannot_be_asked_for_one_row_fails_before_any_change(office):
    @event.listens_for(office.sessions, "do_orm_execute")
    def second_page(state):
        state.statement = state.statement.offset(10)

    run = office.app.bulk(over=select(Person))(visit).start()
    assert "asked for that row alone" in office.finish(run, expect="failed").error
    assert office.scalars(select(func.sum(Person.visits))) == [0]


@pytest.mark.parametrize(
    ("over", "cause"),
    [
        (select(Account).execution_options(schema_translate_map={None: "acme"}), "to the Engine"),
        (select(Account).suffix_with("UNION SELECT 1, 2, 3"), "has a suffix"),
        (select(Account, Account.id), "one whole mapped class"),
        (select(delete(Account).returning(Account.id).cte()), "must only read"),
        (update(Account), "needs a select"),
    ],
)
def test_what_cannot_be_reproduced_is_refused(app, over, cause):
    with pytest.raises(InvalidInput, match=cause):
        app.bulk(over=over)(visit)


def test_a_key_that_does_not_find_its_row_fails_and_says_why(office):
    with office.session() as session:
        session.execute(insert(Reading), [{"place": n} for n in range(3)])
        session.add(Reading(at=datetime(2027, 1, 1), place=3))
    run = office.app.bulk(over=select(Reading))(visit).start()
    info = office.finish(run, expect="failed")
    assert (info.done, info.failed, info.skipped) == (1, 3, 0)
    assert all("that key does not find it" in each.error for each in run.failures())


def test_a_key_that_the_database_spells_otherwise_finds_its_row(app, kit):
    class Own(DeclarativeBase):
        pass

    class Tag(Own):
        __tablename__ = "tag"
        name: Mapped[str] = mapped_column(String(collation="NOCASE"), primary_key=True)
        visits: Mapped[int] = mapped_column(default=0)

    Own.metadata.create_all(kit.engine)
    kit.add(Tag(name="red"), Tag(name="blue"))
    task = app.bulk(over=select(Tag), database_only=True)(visit)
    assert kit.run(task.using(over=["x", "RED", "Blue"])).skipped == 1
    assert kit.scalars(select(Tag.visits)) == [1, 1]


@on_postgres
@pytest.mark.parametrize("skip_locked", [False, True])
def test_the_list_is_taken_without_the_locks_and_each_load_takes_them(app, kit, skip_locked):
    over, gate = select(Account).with_for_update(skip_locked=skip_locked), Gate()

    @app.bulk(over=over, isolation="read committed", concurrency=1)
    def add(ctx, account):
        if account.id == 1:
            gate.hold()
        account.balance += 1

    open_accounts(kit, 3)
    with kit.session() as session:
        session.execute(update(Account).filter_by(id=3).values(balance=100))
        run = add.start()
        kit.work()
        gate.await_arrival()
        free = kit.scalars(select(Account.id).with_for_update(skip_locked=True))
        gate.open()
    kit.finish(run)
    assert (free, balances(kit)) == ([2], [1, 1, 101])
