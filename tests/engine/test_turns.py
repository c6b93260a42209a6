"""Nothing that a transaction's hooks have set up passes from one of its calls to the next."""

from contextvars import ContextVar
from types import SimpleNamespace

import pytest
from sqlalchemy import event, select, text

from corral import App
from tests.shop import Account, Base, Entry, balances, numbers, open_accounts, texts
from tests.support import on_both, runs_table

CALLS = 15


@pytest.fixture(params=["items", "jobs"])
def call_each(request):
    """Has `handler(ctx, n)` called for each number in order, in transactions that may be shared."""

    def call_each(kit, handler, **using):
        if request.param == "items":
            task = kit.app.bulk(database_only=True, in_order=True)(handler)
            task.using(over=range(CALLS), **using).start()
        else:
            task = kit.app.queue("line").task(database_only=True)(handler)
            task.using(**using).start_many({"n": n} for n in range(CALLS))
        kit.settle()

    return call_each


def test_a_change_inside_a_carried_value_reaches_no_other_call(database, corral, call_each):
    roles = ContextVar("roles")
    kit = corral(App(carry=[roles]), Base.metadata, database=database)

    def post(ctx, n: int):
        roles.get()["names"] += ["admin"] * (n == 8)
        ctx.session.add(Entry(number=len(roles.get()["names"])))

    call_each(kit, post, context={"roles": {"names": []}})
    assert numbers(kit) == [int(n == 8) for n in range(CALLS)]


@pytest.mark.parametrize("is_loaded_at_first", [True, False])
def test_an_object_kept_in_a_context_variable_loses_no_write(
    app, kit, call_each, is_loaded_at_first
):
    cache = ContextVar("cache")

    @app.around
    def fresh(work):
        cache.set(SimpleNamespace(row=is_loaded_at_first and work.session.get_one(Account, 1)))
        yield

    def post(ctx, n: int):
        cache.get().row = cache.get().row or ctx.session.get_one(Account, 1)
        cache.get().row.balance += 1

    open_accounts(kit, 1)
    call_each(kit, post)
    assert balances(kit) == [CALLS]


@on_both
def test_an_around_function_reads_anew_after_a_call_has_written_its_table(app, kit, call_each):
    @app.around
    def refuse(work):
        if work.session.scalar(select(Account.done).filter_by(id=1)):
            raise PermissionError("It is suspended.")
        yield

    def post(ctx, n: int):
        ctx.session.add(Entry(number=n))
        if n == 8:
            ctx.session.get_one(Account, 1).done = True

    open_accounts(kit, 1)
    call_each(kit, post)
    assert numbers(kit) == list(range(9))


def test_an_around_function_finds_what_a_call_has_left_for_it(app, kit, call_each):
    told = []

    @app.around
    def publish(work):
        yield
        told.append(work.session.info.get("changed"))

    def post(ctx, n: int):
        if n == 9:
            ctx.session.info["changed"] = n

    call_each(kit, post)
    assert list(filter(None, told)) == [9]


def test_a_listener_that_reads_the_work_late_gets_each_jobs_own(app, kit):
    @app.around
    def stamp(work):
        @event.listens_for(work.session, "before_flush")
        def write_user(session, *_):
            for entry in session.new:
                entry.text = work.args["user"]

        yield

    @app.queue("line").task(database_only=True)
    def post(ctx, n: int, user: str):
        if n >= 8:
            ctx.session.add(Entry(number=n))

    post.start_many({"n": n, "user": f"u{n}"} for n in range(CALLS))
    kit.settle()
    assert texts(kit) == [f"u{n}" for n in range(8, CALLS)]


@on_both
def test_a_job_that_reads_runs_through_a_view_sees_the_earlier_jobs_complete(app, kit):
    @app.queue("line").task(database_only=True)
    def count(ctx, n: int) -> int:
        return ctx.session.scalar(text("SELECT count(*) FROM finished"))

    runs = count.start_many({"n": n} for n in range(CALLS))
    with kit.session() as session:
        finished = f"SELECT id FROM {runs_table(kit)} WHERE status = 'complete'"
        session.execute(text(f"CREATE VIEW finished AS {finished}"))
    kit.settle()
    assert [run.result() for run in runs] == list(range(CALLS))
