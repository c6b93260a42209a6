"""Nothing that a handler does with its session parts its work from its receipt."""

import contextlib
import sys

import pytest
from sqlalchemy import create_engine, event, func, select, text
from sqlalchemy.exc import DBAPIError, IntegrityError
from sqlalchemy.orm import Session, sessionmaker

from corral.db.link import Ended
from tests.shop import Base, Entry, texts
from tests.support import on_both, on_postgres


def commits(session):
    session.commit()


def closes(session):
    session.close()


def uses_with(session):
    with session, session.begin():
        session.flush()


def commits_the_connection(session):
    session.flush()
    session.connection().connection.commit()


def recovers_in_a_savepoint(session):
    with contextlib.suppress(IntegrityError), session.begin_nested():
        session.add_all([Entry(code="same"), Entry(code="same")])


def rolls_back_to_its_commit(session):
    session.commit()
    session.add(Entry(text="regretted"))
    session.flush()
    session.rollback()


@on_both
@pytest.mark.parametrize(
    "habit",
    [
        commits,
        closes,
        uses_with,
        commits_the_connection,
        recovers_in_a_savepoint,
        rolls_back_to_its_commit,
    ],
)
def test_a_habit_neither_commits_early_nor_loses_work(app, kit, habit):
    @app.action
    def write(ctx, fail: bool):
        ctx.session.add(Entry(text="before"))
        habit(ctx.session)
        ctx.session.add(Entry(text="after"))
        assert not fail

    kit.finish(write.start(fail=True), expect="failed")
    assert texts(kit) == []
    kit.run(write, fail=False)
    assert texts(kit) == ["before", "after"]


def runs_commit(session):
    session.execute(text("/* really */ COMMIT"))


def swallows_a_flush_error(session):
    with contextlib.suppress(IntegrityError):
        session.add_all([Entry(code="same"), Entry(code="same")])
        session.flush()


def swallows_a_sql_error(session):
    with contextlib.suppress(DBAPIError):
        session.execute(text("INSERT INTO entry (id) VALUES (NULL)"))


def exits(session):
    sys.exit(3)


@on_both
@pytest.mark.parametrize(
    ("mistake", "said"),
    [
        (runs_commit, "can't run"),
        (swallows_a_flush_error, "unique"),
        (swallows_a_sql_error, "null"),
        (exits, "systemexit: 3"),
    ],
)
def test_a_mistake_fails_the_call_and_stores_nothing(app, kit, mistake, said):
    @app.action
    def write(ctx):
        ctx.session.add(Entry())
        ctx.session.flush()
        mistake(ctx.session)

    assert said in kit.finish(write.start(), expect="failed").error.lower()
    assert texts(kit) == []


@on_postgres
@pytest.mark.parametrize(("losses", "status", "stored"), [(2, "complete", 1), (99, "failed", 0)])
def test_a_handler_that_loses_its_connection_cannot_go_on_with_another(
    app, kit, losses, status, stored
):
    calls = []

    @app.action
    def write(ctx):
        calls.append(ctx.attempt)
        if len(calls) <= losses:
            with contextlib.suppress(DBAPIError):
                ctx.session.execute(select(func.pg_terminate_backend(func.pg_backend_pid())))
            ctx.session.rollback()
        ctx.session.add(Entry())
        ctx.session.commit()

    kit.finish(write.start(), expect=status)
    assert (len(texts(kit)), calls) == (stored, [1] * min(losses + 1, 10))


@on_both
def test_the_apps_session_class_and_hooks_apply_at_the_true_commit(app, corral, database):
    class Own(Session):
        pass

    engine, seen = create_engine(database), []
    sessions = sessionmaker(engine, class_=Own, info={"tenant": 7})
    kit = corral(app, Base.metadata, database=sessions)
    event.listen(sessions, "after_commit", lambda session: seen.append(texts(kit)))

    @app.action
    def write(ctx):
        assert isinstance(ctx.session, Own)
        ctx.session.add(Entry(text=str(ctx.session.info["tenant"])))
        ctx.session.commit()

    kit.run(write)
    kit.close()
    assert seen == [["7"]]
    engine.dispose()


def test_a_session_is_of_no_use_after_its_call(app, kit):
    kept = []
    kit.run(app.action(name="keep")(lambda ctx: kept.append(ctx.session)))
    with pytest.raises(Ended):
        kept[0].execute(select(Entry))


@on_postgres
@pytest.mark.parametrize("level", ["read committed", "repeatable read", "serializable"])
def test_isolation(app, kit, level):
    @app.action(isolation=level)
    def look(ctx) -> str:
        return ctx.session.scalar(text("SHOW transaction_isolation"))

    run = look.start()
    kit.finish(run)
    assert run.result() == level


@on_postgres
def test_an_engine_on_another_driver_lends_its_search_path(app, corral, database):
    url = database.replace("+psycopg", "+psycopg2")
    engine = create_engine(url, connect_args={"options": "-c search_path=shop"})
    with engine.begin() as connection:
        connection.exec_driver_sql("CREATE SCHEMA shop")
        Base.metadata.create_all(connection)
    kit = corral(app, database=engine)
    write = app.action(name="write")(lambda ctx: ctx.session.add(Entry(text="here")))
    with Session(engine) as session, session.begin():
        run = write.using(session=session).start()
    kit.finish(run)
    assert kit.scalars("SELECT text FROM shop.entry") == ["here"]
    engine.dispose()
