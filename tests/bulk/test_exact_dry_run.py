"""A dry run of a list that fits one transaction reports what the real run then does."""

import threading

import pytest
from pydantic import BaseModel
from sqlalchemy import create_engine, event, make_url, select, text, update
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.orm import sessionmaker

from corral import Retry
from corral.model import limits
from corral.starter import reports
from tests.drivers import engine_for, on_drivers, sql
from tests.shop import Account, Base, Entry, balances, open_accounts, texts
from tests.support import on_both, on_postgres, time_out, until
from tests.web.test_security import client


@pytest.fixture(autouse=True)
def _with_time_for_a_busy_machine(monkeypatch):
    for name in ("ONE_WRITER_SECONDS", "CROWDED_SECONDS"):
        monkeypatch.setattr(limits, name, limits.DRY_RUN_SECONDS)


def counts(info):
    return {name: (c.inserted, c.changed, c.deleted) for name, c in info.changes.items()}


def moves(info):
    return [(row["key"], row["before"], row["after"]) for row in info.changes["account"].sample]


def compared(kit, task, expect="complete"):
    """The dry run's report, once its items have been seen to end as those of the real run do."""
    before = balances(kit), texts(kit)
    dry = kit.finish(trial := task.using(dry_run=True).start(), expect)
    assert (balances(kit), texts(kit)) == before
    real = kit.finish(run := task.using(concurrency=1).start(), expect)
    assert (dry.done, dry.skipped, dry.caveat) == (real.done, real.skipped, None)
    for tried, met in zip(trial.failures(), run.failures(), strict=True):
        assert tried.item == met.item
        # SQLite checks a deferred key only at a true commit, so Corral has words of its own there.
        assert tried.error == met.error or all(
            "foreign key" in e.error.lower() for e in (tried, met)
        )
    return dry


class Delivery(BaseModel):
    account: int
    amount: int


@on_both
def test_a_row_that_several_lines_change_shows_its_final_value(app, kit, tmp_path):
    @app.bulk(database_only=True)
    def deliver(ctx, line: Delivery):
        ctx.session.get_one(Account, line.account).balance += line.amount

    open_accounts(kit, 11, balance=10)
    lines = ["1,5", *(f"{n},1" for n in range(2, 11)), "11,many", "1,2"]
    (file := tmp_path / "stock.csv").write_text("\n".join(["account,amount", *lines]))
    info = compared(kit, deliver.using(over=file), "failed")
    assert moves(info)[0] == ([1], {"balance": 10}, {"balance": 17})
    assert (counts(info), info.workload.transactions) == ({"account": (0, 11, 0)}, 1)


@pytest.mark.long
@on_drivers("pysqlite", "psycopg", "psycopg2", "asyncpg")
def test_each_item_sees_those_before_it_but_not_the_failed_ones(app, corral, database, driver):
    @app.bulk(over=range(120), database_only=True)
    def spend(ctx, number: int):
        ctx.session.get_one(Account, 1).balance += 1
        ctx.session.flush()
        with ctx.session.begin_nested() as taken_back:
            ctx.session.add(Entry(text="never"))
            ctx.session.flush()
            taken_back.rollback()
        ctx.session.add(Entry(code=str(number % 100)))
        ctx.session.execute(update(Account).values(balance=Account.balance + 2))
        assert number % 10 != 3

    kit = corral(app, Base.metadata, database=engine_for(database, driver))
    open_accounts(kit, 1)
    info = compared(kit, spend, "failed")
    assert counts(info) == {"account": (0, 180, 0), "entry": (90, 0, 0)}
    assert moves(info) == [([1], {"balance": 0}, {"balance": 270})]
    assert "never" not in str(info.changes)
    assert info.workload.calls < 3 * 120


@on_both
def test_commit_listeners_and_around_functions_count_for_each_item(app, corral, database):
    sessions = sessionmaker(engine_for(database, make_url(database).get_driver_name()))
    announced = []
    event.listen(sessions, "after_commit", announced.append)

    @event.listens_for(sessions, "before_commit")
    def audit(session):
        assert session.info["item"] != 2
        session.add(Entry(text="committed"))

    @app.around
    def note(work):
        work.session.add(Entry(text="began"))
        yield

    @app.bulk(over=range(5), database_only=True)
    def add(ctx, number: int):
        ctx.session.info["item"] = number
        ctx.session.get_one(Account, 1).balance += 1

    kit = corral(app, Base.metadata, database=sessions)
    open_accounts(kit, 1)
    info = compared(kit, add, "failed")
    assert counts(info) == {"account": (0, 4, 0), "entry": (len(texts(kit)), 0, 0)}
    assert len(announced) == 4


@on_both
def test_deferred_constraints_are_checked_at_the_end_of_each_item(app, corral, database):
    engine = engine_for(database, make_url(database).get_driver_name())
    if engine.name == "sqlite":
        event.listen(engine, "connect", lambda raw, _: raw.execute("PRAGMA foreign_keys = ON"))
    node = "id int PRIMARY KEY, up int REFERENCES node DEFERRABLE INITIALLY DEFERRED"
    sql(database, f"CREATE TABLE node ({node}, side int REFERENCES node DEFERRABLE)")
    items = [[(1, 2, 1), (2, 1, 2)], [(3, 4, 3)], [(4, 5, 4), (5, 1, 5)], [(6, 6, 7), (7, 7, 7)]]

    @app.bulk(over=items, database_only=True)
    def link(ctx, nodes: list[tuple[int, int, int]]):
        for each in nodes:
            ctx.session.execute(text(f"INSERT INTO node VALUES {each}"))

    info = compared(corral(app, Base.metadata, database=engine), link, "failed")
    assert (counts(info), info.failed) == ({"node": (4, 0, 0)}, 2)


def test_further_attempts_and_max_failures_are_as_in_the_real_run(app, kit):
    @app.bulk(over=["a", "b", "a", "c"], database_only=True)
    def enter(ctx, code: str, prefix: str = ""):
        assert ctx.attempt > 1 or code != "c"
        ctx.session.add(Entry(code=code))

    assert counts(compared(kit, enter.using(retries=1), "failed")) == {"entry": (3, 0, 0)}
    stopping = enter.using(over=["x", "x", "y"], in_order=True)
    assert counts(compared(kit, stopping, "failed")) == {"entry": (1, 0, 0)}


def test_an_error_that_ends_sqlites_transaction_fails_only_its_item(app, kit):
    @app.bulk(over=["a", "b", "a", "c", "b"], database_only=True)
    def enter(ctx, code: str):
        add = "INSERT OR ROLLBACK INTO entry (text, number, code) VALUES ('', 0, :code)"
        ctx.session.execute(text(add), {"code": code})

    assert counts(compared(kit, enter, "failed")) == {"entry": (3, 0, 0)}


def test_a_list_of_several_pages_and_a_call_that_times_out(app, kit):
    ended = threading.Event()

    @app.bulk(over=["a" * 600_000, "hang", "b" * 600_000, "c" * 600_000], database_only=True)
    def add(ctx, word: str):
        ctx.session.get_one(Account, 1).balance += 1
        if word == "hang":
            time_out(app)
            ended.wait(60)

    open_accounts(kit, 1)
    info = kit.finish(add.using(dry_run=True).start(), "failed")
    ended.set()
    assert (info.failed, info.caveat) == (1, None)
    assert moves(info) == [([1], {"balance": 0}, {"balance": 3})]


@pytest.mark.long
@on_both
def test_a_statement_shows_clashes_between_its_ranges_and_what_triggers_make_of_it(app, kit):
    @app.statement
    def code():
        return update(Entry).values(code=(Entry.id % 299).cast(Entry.code.type), number=1)

    kit.add(*(Entry(id=n) for n in range(1, 301)))
    doubling = "UPDATE entry SET number = 2 WHERE id = new.id;"
    if kit.engine.name == "postgresql":
        function = f"RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {doubling} RETURN new; END $$"
        sql(kit.engine.url, f"CREATE FUNCTION two() {function}")
    action = f"BEGIN {doubling} END" if kit.engine.name == "sqlite" else "EXECUTE FUNCTION two()"
    sql(kit.engine.url, f"CREATE TRIGGER two AFTER UPDATE OF code ON entry FOR EACH ROW {action}")
    info = compared(kit, code, "failed")
    assert (counts(info), info.failed) == ({"entry": (0, 598, 0)}, 1)
    assert info.changes["entry"].sample[0]["after"] == {"code": "1", "number": 2}


@on_both
def test_an_undoable_upsert_counts_each_row_once(app, kit):
    insert = (sqlite if kit.engine.name == "sqlite" else postgresql).insert

    @app.bulk(over=range(1, 21), database_only=True, undoable=True)
    def put(ctx, number: int):
        upsert = insert(Account).values(id=number, balance=1)
        ctx.session.execute(
            upsert.on_conflict_do_update(index_elements=["id"], set_={"balance": 1})
        )

    open_accounts(kit, 10)
    assert counts(compared(kit, put)) == {"account": (10, 10, 0)}


def test_an_undo_of_several_pages_leads_to_the_first_value(app, kit):
    @app.bulk(over=range(1020), database_only=True, undoable=True, commit_every=10, in_order=True)
    def add(ctx, number: int):
        ctx.session.execute(update(Account).values(balance=Account.balance + 1))

    open_accounts(kit, 1)
    kit.finish(run := add.start())
    info = kit.finish(run.undo(dry_run=True))
    assert (counts(info), info.caveat) == ({"account": (0, 1020, 0)}, None)
    assert moves(info) == [([1], {"balance": 1020}, {"balance": 0})]


def said(app, info, capsys):
    reports.report(app, info, False)
    return capsys.readouterr().out


def test_no_row_would_change_is_said_only_where_it_is_known(app, kit, capsys):
    @app.bulk(over=lambda size: range(6 // size), database_only=True, dry_run=True)
    def look(ctx, number: int, size: int, run: str = "SELECT 1"):
        ctx.session.execute(text(run))

    sql(kit.engine.url, "CREATE VIRTUAL TABLE words USING fts5 (word)")
    (cancelled := look.start(1)).cancel()
    waiting = look.using(after=3600).start(1)
    unknown = {
        "cancelled": cancelled.info(),
        "not finished": waiting.info(),
        "ZeroDivisionError": kit.finish(look.start(0), "failed"),
        "no such table": kit.finish(look.start(1, "DELETE FROM absent"), "failed"),
        "not counted": kit.finish(look.start(6, "DROP TABLE entry")),
        "virtual": kit.finish(look.start(6, "INSERT INTO words VALUES ('a')")),
    }
    again = kit.finish(
        look.start(6, "INSERT INTO words VALUES ('a')")
    )  # The driver has it compiled.
    assert again.caveat == unknown["virtual"].caveat
    for cause, info in unknown.items():
        report = said(app, info, capsys)
        assert cause in report
        assert "No row would change" not in report + client(kit).get(f"/runs/{info.id}").text
    known = kit.finish(look.using(commit_every=2).start(1))
    assert "No row would change" in said(app, known, capsys)
    assert "No row would change" in client(kit).get(f"/runs/{known.id}").text


@on_postgres
def test_it_is_refused_where_the_database_does_not_count(app, corral, database, capsys):
    @app.bulk(over=select(Account), database_only=True, dry_run=True)
    def add(ctx, account):
        account.balance += 1

    engine = create_engine(database, connect_args={"options": "-c track_counts=off"})
    kit = corral(app, Base.metadata, database=engine)
    open_accounts(kit, 30)
    info = kit.finish(add.start(), "failed")
    assert ("track_counts is off" in info.error, info.failed) == (True, 0)
    assert "No row would change" not in said(app, info, capsys)
    engine.dispose()


@on_postgres
@pytest.mark.parametrize(
    ("options", "also", "cause"),
    [
        ({"commit_every": 2}, "SELECT 1", "longer than commit_every"),
        ({"interval": 0.01}, "SELECT 1", "interval"),
        ({}, "CREATE TEMP TABLE once (id int); SET LOCAL app.who = 'me'", "setting"),
        ({}, "TRUNCATE entry", "not counted"),
        ({}, "slow", "too long"),
        ({}, "retry", "again"),
    ],
    ids=["long", "paced", "setting", "truncate", "slow", "retry"],
)
def test_a_report_that_may_be_wrong_says_so(app, kit, capsys, monkeypatch, options, also, cause):
    @app.bulk(over=range(3), database_only=True, dry_run=True)
    def add(ctx, number: int):
        ctx.session.get_one(Account, 1).balance += 1
        if also == "retry" and (number, ctx.attempt) == (0, 1):
            raise Retry(after=0)
        ctx.session.execute(text(also if " " in also else "SELECT 1"))

    if also == "slow":
        monkeypatch.setattr(limits, "DRY_RUN_SECONDS", 0)
    open_accounts(kit, 1)
    info = kit.finish(add.using(**options).start())
    assert (counts(info)["account"], balances(kit)) == ((0, 3, 0), [0])
    assert cause in info.caveat
    assert info.caveat in said(app, info, capsys)


@on_postgres
def test_it_gives_way_to_the_app_and_says_so(app, kit, database):
    has_lock, has_written = threading.Event(), threading.Event()

    @app.bulk(over=select(Account), database_only=True, dry_run=True)
    def add(ctx, account):
        account.balance += 1
        ctx.session.flush()
        if account.id == 2 and not has_lock.is_set():
            has_lock.set()
            ctx.session.execute(text("SELECT pg_sleep(80)"))
        assert account.id < 4 or has_written.wait(80)

    open_accounts(kit, 5)
    run = add.start()
    kit.work()
    until(has_lock.is_set)
    sql(database, "SET lock_timeout = '60s'", "UPDATE account SET balance = 7 WHERE id = 1")
    has_written.set()
    info = kit.finish(run)
    assert ("gave way" in info.caveat, counts(info)) == (True, {"account": (0, 5, 0)})
