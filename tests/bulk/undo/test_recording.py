import contextlib
import uuid
from contextvars import ContextVar

import pytest
from sqlalchemy import (
    ForeignKey,
    Integer,
    bindparam,
    create_engine,
    delete,
    event,
    insert,
    make_url,
    select,
    text,
    update,
)
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import IntegrityError
from sqlalchemy.ext.asyncio import create_async_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship

from corral import App
from tests.bulk.workshop import errors, numbered
from tests.bulk.worlds import dump
from tests.support import on_both, on_postgres


class Base(DeclarativeBase):
    pass


class Author(Base):
    __tablename__ = "author"
    id: Mapped[int] = mapped_column(primary_key=True)
    fee: Mapped[int] = mapped_column(default=0)
    books: Mapped[list["Book"]] = relationship(cascade="all, delete", passive_deletes=True)


class Book(Base):
    __tablename__ = "book"
    id: Mapped[uuid.UUID] = mapped_column(primary_key=True, default=uuid.uuid4)
    author_id: Mapped[int] = mapped_column(ForeignKey("author.id", ondelete="CASCADE"))


class Note(Base):
    __tablename__ = "note"
    id: Mapped[int] = mapped_column(primary_key=True)
    about: Mapped[int]


@pytest.fixture
def before(shop):
    Base.metadata.create_all(shop.engine)
    shop.sql(f"INSERT INTO author SELECT n, 0 FROM {numbered(60)}")
    shop.kit.add(*(Book(author_id=n) for n in range(1, 61)))
    return shop.dump()


def revise(ctx, author: Author):
    if author.id % 3 == 0:
        ctx.session.delete(author)
    else:
        author.fee += 5
        ctx.session.add_all([Note(about=author.id), Book(author_id=author.id)])


def annotate(ctx, author: Author):
    author.fee += 5
    ctx.session.add(Note(about=author.id))


@pytest.mark.long
@on_both
@pytest.mark.parametrize(("handler", "shares"), [(annotate, True), (revise, True), (revise, False)])
def test_each_row_of_a_flush_is_traced_to_its_item(app, shop, before, handler, shares):
    task = app.bulk(over=select(Author), undoable=True, database_only=shares, concurrency=1)(
        handler
    )
    run = shop.finish(task.start(), "complete")
    if handler is annotate:  # Its items were flushed together, and none had to be called again.
        assert run.info().workload.transactions < run.info().workload.calls == 60
    shop.sql("UPDATE note SET about = 0 WHERE about = 50")
    assert list(errors(shop.undo(run, expect="failed"))) == ["50"]
    assert shop.sql("SELECT id, fee FROM author WHERE fee > 0") == [(50, 5)]
    shop.undo(run, force=True)
    assert shop.dump() == before


@on_both
@pytest.mark.parametrize("hook", ["before_flush", "before_commit"])
def test_what_the_sessions_hooks_write_is_taken_back_too(app, shop, before, hook):
    @event.listens_for(app.binding.db.sessions, hook)
    def audit(session, *_):
        session.add(Note(about=0))

    task = app.bulk(over=select(Author).limit(9), undoable=True, database_only=True)(revise)
    runs = [shop.finish(task.start(), "complete"), shop.apply(update(Author).values(fee=1))]
    assert shop.sql("SELECT count(*) FROM note WHERE about = 0")[0][0] >= 9
    event.remove(app.binding.db.sessions, hook, audit)
    for run in reversed(runs):
        shop.undo(run)
    assert shop.dump() == before


@on_both
def test_every_way_to_write_through_sqlalchemy_is_recorded_and_still_answers(shop, before):
    notes, authors = Note.__table__, Author.__table__
    upsert = (postgresql if shop.on_postgres else sqlite).insert(Author)

    def write(session, _):
        core = session.connection().execute
        assert core(insert(notes).values(about=1)).inserted_primary_key == (1,)
        assert core(insert(notes), [{"about": 2}, {"about": 3}]).rowcount == 2
        assert core(insert(notes).values(about=4).returning(notes)).one() == (4, 4)
        assert session.scalars(insert(Note).returning(Note), [{"about": 5}]).one().id == 5
        session.execute(insert(Note).values([{"about": 6}, {"about": 7}]))
        session.execute(insert(Note).from_select(["about"], select(Author.id).limit(3)))
        both = upsert.values([{"id": 1, "fee": 3}, {"id": 99, "fee": 3}])
        session.execute(both.on_conflict_do_update(index_elements=["id"], set_={"fee": 8}))
        session.execute(upsert.values(id=2).on_conflict_do_nothing())
        session.execute(upsert.on_conflict_do_nothing(), [{"id": 2}, {"id": 98}])
        session.execute(update(Author), [{"id": 3, "fee": 1}, {"id": 3, "fee": 2}])
        core(update(authors).where(authors.c.id > bindparam("n")).values(fee=4), [{"n": 58}] * 2)
        assert session.scalar(delete(Author).where(Author.id == 4).returning(Author.fee)) == 0

    shop.undo(shop.handle(write))
    assert shop.dump() == before


@on_both
def test_what_a_handler_rolls_back_is_not_recorded_and_what_follows_is(shop, before):
    def write(session, item):
        with contextlib.suppress(IntegrityError), session.begin_nested():
            session.execute(update(Author).where(Author.id == item).values(fee=1))
            session.execute(insert(Author).values(id=1))
        session.execute(update(Author).where(Author.id == 10 + item).values(fee=2))
        session.commit()
        session.execute(delete(Book).where(Book.author_id == item))
        session.rollback()
        session.execute(delete(Book).where(Book.author_id == 10 + item))

    run = shop.handle(write, [1, 2])
    assert shop.sql("SELECT sum(fee), (SELECT count(*) FROM book) FROM author") == [(4, 58)]
    shop.undo(run)
    assert shop.dump() == before


@on_both
def test_a_change_that_cannot_be_recorded_fails_its_item_even_if_swallowed(shop, before):
    shop.sql("CREATE TABLE keyless (n INT)")
    before = shop.dump()
    changes = {
        "keyless could not be undone, because the table has no primary key": insert(
            shop.table("keyless")
        ).values(n=1),
        "changes a row's primary key": update(Book)
        .where(Book.author_id == 1)
        .values(id=uuid.uuid4()),
        "DROP": text("DROP TABLE note"),
    }
    if shop.on_postgres:
        changes["author could not be undone, because it was made by raw SQL"] = text(
            "UPDATE author SET fee = 9 WHERE id = 1"
        )
        changes["book could not be undone, because it was made by TRUNCATE"] = text("TRUNCATE book")
    else:
        shop.sql("CREATE VIRTUAL TABLE words USING fts5 (word)")
        before = shop.dump()
        changes["words could not be undone"] = text("INSERT INTO words VALUES ('a')")

    def write(session, item):
        session.execute(update(Author).where(Author.id == 1).values(fee=1))
        with contextlib.suppress(Exception):
            session.execute(list(changes.values())[item])

    said = errors(shop.handle(write, range(len(changes)), expect="failed", concurrency=1))
    assert [cause in said[str(at)] for at, cause in enumerate(changes)] == [True] * len(changes)
    assert shop.dump() == before


def test_sqlite_records_raw_sql_and_the_rows_that_replace_deletes(shop, before):
    def write(session, _):
        session.connection().connection.cursor().execute('update "AUTHOR" set fee = 1 where id < 3')
        session.execute(text("REPLACE INTO main.author VALUES (5, 50)"))

    run = shop.handle(write)
    assert shop.sql("SELECT sum(fee), (SELECT count(*) FROM book) FROM author") == [(52, 59)]
    shop.undo(run)
    assert shop.dump() == before
    assert shop.sql("SELECT count(*) FROM sqlite_master WHERE type = 'trigger'") == [(0,)]


def test_a_comment_hides_no_replace_on_sqlite(shop):
    replacing = text("UPDATE OR /* if it is taken */ REPLACE tag SET n = 1 WHERE id = 6")
    shop.sql(
        "CREATE TABLE tag (id INTEGER PRIMARY KEY, n INT UNIQUE)",
        "INSERT INTO tag VALUES (5, 1), (6, 2)",
    )
    shop.undo(shop.handle(lambda session, _: session.execute(replacing)))
    assert shop.sql("SELECT * FROM tag ORDER BY id") == [(5, 1), (6, 2)]


@on_both
def test_a_table_that_a_trigger_keeps_is_restored_or_can_be_left_to_the_trigger(shop, before):
    shop.sql("INSERT INTO note VALUES (1, 0)")
    shop.trigger("AFTER UPDATE", "author", "UPDATE note SET about = about + new.fee - old.fee")
    before, raising = shop.dump(), update(Author).where(Author.id < 6).values(fee=Author.fee + 2)
    if shop.on_postgres:
        said = shop.apply(raising, expect="failed").info().error
        assert "writes rows of note" in said and "undoable=[" in said
    else:
        shop.undo(shop.apply(raising))
    assert shop.dump() == before
    run = shop.apply(raising, undoable=[Author])
    assert shop.sql("SELECT about FROM note") == [(10,)]
    shop.undo(run)
    assert shop.dump() == before


@on_postgres
def test_a_triggers_stamps_neither_replace_old_values_nor_count_as_conflicts(shop):
    shop.sql("CREATE TABLE page (id INT PRIMARY KEY, n INT, made timestamptz, version INT)")
    shop.sql("INSERT INTO page VALUES (1, 0, '2020-01-01', 0), (2, 0, '2020-01-01', 0)")
    shop.trigger("BEFORE INSERT", "page", "new.made = now()")
    shop.trigger("BEFORE UPDATE", "page", "new.version = old.version + 1")
    page = shop.table("page")
    add_one = update(page).where(page.c.id == 1).values(n=page.c.n + 1)
    shop.undo(shop.handle(lambda session, _: session.execute(add_one), range(40), concurrency=1))
    shop.undo(shop.apply(delete(page).where(page.c.id == 2)))
    assert shop.sql("SELECT n, made < '2021-01-01' FROM page") == [(0, True)] * 2


@on_postgres
@pytest.mark.parametrize("driver", ["psycopg2", "asyncpg"])
def test_other_drivers_isolation_levels_and_time_zones_give_the_same(corral, database, driver):
    plain, url = create_engine(database), make_url(database).set(drivername=f"postgresql+{driver}")
    zone = ContextVar("zone")
    app = App(carry=[zone])
    Base.metadata.create_all(plain)
    with plain.begin() as connection:
        connection.execute(text("ALTER TABLE book ADD printed timestamptz DEFAULT now()"))
        connection.execute(text(f"INSERT INTO author SELECT n, 0 FROM {numbered(20)}"))
        connection.execute(insert(Book), [{"author_id": n} for n in range(1, 21)])
        before = dump(connection)

    @app.around
    def in_a_zone(work):
        name = "Asia/Tokyo" if work.task == "corral.undo" else zone.get()
        assert zone.get() == "America/Lima"
        work.session.execute(text("SELECT set_config('TimeZone', :name, true)"), {"name": name})
        yield

    options = {"undoable": True, "isolation": "read committed", "context": {"zone": "America/Lima"}}
    handler = app.bulk(over=select(Author), database_only=True, **options)(revise)
    statement = app.statement(name="clear", **options)(
        lambda: delete(Book).where(Book.author_id < 9)
    )
    kit = corral(
        app, None, database=(create_async_engine if driver == "asyncpg" else create_engine)(url)
    )
    runs = []
    for task in (handler, statement):
        runs.append(task.start())
        kit.finish(runs[-1])
    for run in reversed(runs):
        kit.finish(run.undo())
    with plain.connect() as connection:
        assert dump(connection) == before
    plain.dispose()


@on_postgres
def test_an_async_handler_under_another_role_is_undone_under_that_role(app, shop, before):
    @app.around
    def as_a_clerk(work):
        work.session.execute(text("SET LOCAL ROLE pg_monitor"))  # It can't use Corral's tables.
        yield

    @app.bulk(over=select(Author).limit(3), undoable=True)
    async def pay(ctx, author: Author):
        author.fee += 1
        await ctx.session.execute(delete(Book).where(Book.author_id == author.id))

    shop.sql("GRANT ALL ON author, book TO pg_monitor")
    run = shop.finish(pay.start(), "complete")
    assert shop.dump() != before
    shop.sql("REVOKE INSERT ON book FROM pg_monitor")
    undo = shop.undo(run, expect="failed")
    assert "permission denied for table book" in errors(undo)["1"]
    shop.sql("GRANT INSERT ON book TO pg_monitor")
    undo.retry()
    shop.finish(undo, "complete")
    assert shop.dump() == before


@on_both
def test_what_a_hook_writes_as_an_undo_commits_is_taken_back_by_its_undo(app, shop, before):
    def audit(session):
        session.add(Note(about=0))

    run = shop.apply(update(Author).values(fee=1))
    changed = shop.dump()
    event.listen(app.binding.db.sessions, "before_commit", audit)
    undo = shop.undo(run)
    event.remove(app.binding.db.sessions, "before_commit", audit)
    assert shop.sql("SELECT count(*) FROM note WHERE about = 0") != [(0,)]
    shop.undo(undo)
    assert shop.dump() == changed


@on_both
def test_a_table_may_be_named_with_its_schema_or_by_a_class_that_inherits_it(shop):
    class Base(DeclarativeBase):
        pass

    class Employee(Base):
        __tablename__ = "employee"
        id = mapped_column(Integer, primary_key=True)
        pay = mapped_column(Integer)

    class Manager(Employee):
        __tablename__ = "manager"
        id = mapped_column(ForeignKey(Employee.id), primary_key=True)

    Base.metadata.create_all(shop.engine)
    shop.sql("INSERT INTO employee VALUES (1, 10)")
    for named in (Manager, "public.employee" if shop.on_postgres else "main.employee"):
        shop.undo(shop.apply(update(Employee).values(pay=20), undoable=[named]))
        assert shop.sql("SELECT pay FROM employee") == [(10,)]
