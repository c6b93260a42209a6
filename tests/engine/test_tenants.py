"""An async app with row-level security, a soft-delete hook and an audit hook serves two tenants."""

import asyncio
from contextvars import ContextVar

import pytest
from sqlalchemy import NullPool, create_engine, event, select, text
from sqlalchemy.ext.asyncio import async_sessionmaker, create_async_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column, with_loader_criteria

from corral import App, AsyncContext, Context, Flow, InvalidInput, Next, RunInfo, Work
from tests.drivers import on_drivers, role, sql, url_for
from tests.shop import Base as Shop
from tests.shop import Entry, texts
from tests.support import on_both

tenant: ContextVar[str] = ContextVar("tenant")
user: ContextVar[object] = ContextVar("user", default="nobody")


class Base(DeclarativeBase):
    pass


class Customer(Base):
    __tablename__ = "customer"
    id: Mapped[int] = mapped_column(primary_key=True)
    tenant: Mapped[str]
    deleted: Mapped[bool]
    visits: Mapped[int]


class Audit(Base):
    __tablename__ = "audit"
    id: Mapped[int] = mapped_column(primary_key=True)
    customer_id: Mapped[int]
    tenant: Mapped[str]
    actor: Mapped[str]


class Hooked(Session):
    pass


@event.listens_for(Hooked, "do_orm_execute")
def hide_deleted(state):
    if state.is_select:
        state.statement = state.statement.options(with_loader_criteria(Customer, ~Customer.deleted))


@event.listens_for(Hooked, "before_flush")
def audit(session, *_):
    for row in session.dirty:
        session.add(Audit(customer_id=row.id, tenant=tenant.get(), actor=user.get()))


def define(app, is_async):
    """A task of each kind. Together they visit each customer that they can see seven times."""

    @app.around
    def in_tenant(work: Work):
        work.session.execute(text("SELECT set_config('app.tenant', :t, true)"), {"t": tenant.get()})
        yield

    def visit_all(session):
        for customer in session.scalars(select(Customer).order_by(Customer.id)).all():
            customer.visits += 1

    def handler(name, then=lambda left: None):
        def plain(ctx: Context, left: int = 0) -> Next | None:
            visit_all(ctx.session)
            return then(left)

        async def awaited(ctx: AsyncContext, left: int = 0) -> Next | None:
            await asyncio.sleep(0.01)
            await ctx.session.run_sync(visit_all)
            return then(left)

        chosen = awaited if is_async else plain
        chosen.__name__ = name
        return chosen

    def visit(ctx: Context, customer: Customer):
        customer.visits += 1

    async def visit_async(ctx: AsyncContext, customer: Customer):
        await asyncio.sleep(0)
        customer.visits += 1

    def report(ctx: Context, info: RunInfo):
        visit_all(ctx.session)

    async def report_async(ctx: AsyncContext, info: RunInfo):
        await ctx.session.run_sync(visit_all)

    each, finish = (visit_async, report_async) if is_async else (visit, report)
    action = app.action(handler("action"))
    chain = app.chain(handler("chain", lambda left: chain.next(left - 1) if left else None))

    @app.flow
    async def flow(flow: Flow):
        flow.do(action)

    return [
        (app.bulk(name="bulk", over=select(Customer), on_finish=finish)(each), ()),
        (app.bulk(name="fast", over=select(Customer), database_only=True)(each), ()),
        (chain, (1,)),
        (app.queue("one_line").task(handler("job")), ()),
        (flow, ()),
    ]


@pytest.mark.long
@on_drivers("asyncpg", "psycopg_async")
@pytest.mark.parametrize("is_async", [False, True], ids=["plain", "async"])
def test_no_row_and_no_audit_entry_crosses_over(
    database, driver, is_async, corral_temporal, monkeypatch
):
    monkeypatch.setenv("TEMPORAL_ADDRESS", corral_temporal.options["target_host"])

    async def serve(url):
        engine = create_async_engine(url_for(url, driver))
        sessions = async_sessionmaker(engine, sync_session_class=Hooked)
        app = App(sessions, carry=[tenant, user])
        tasks = define(app, is_async)

        async def request(name, task, args):
            tenant.set(name)
            user.set(f"{name}'s clerk")
            async with sessions.begin() as session:
                run = await task.using(session=session).start_async(*args)
            info = await run.wait_async(60)
            return info.status, info.error, await run.failures_async()

        async with app.worker():
            requests = (request(name, *each) for each in tasks for name in ("acme", "zeta"))
            endings = await asyncio.gather(*requests)
        await engine.dispose()
        return endings

    with role(database) as url:
        Base.metadata.create_all(create_engine(url, poolclass=NullPool))
        sql(
            url,
            """INSERT INTO customer SELECT n, CASE WHEN n <= 5 THEN 'acme' ELSE 'zeta' END,
               mod(n, 5) = 0, 0 FROM generate_series(1, 10) n""",
            "ALTER TABLE customer ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY",
            "CREATE POLICY own ON customer USING (tenant = current_setting('app.tenant', true))",
        )
        assert asyncio.run(serve(url)) == [("complete", None, [])] * 10
        assert sql(database, "SELECT visits FROM customer ORDER BY id") == [7, 7, 7, 7, 0] * 2
        own = """SELECT a.tenant = c.tenant AND actor = c.tenant || '''s clerk'
                 FROM audit a JOIN customer c ON c.id = customer_id"""
        assert sql(database, own) == [True] * 7 * 8


@pytest.fixture
def app():
    return App(carry=[tenant, user])


def test_carried_values_reach_the_runs_that_a_run_starts(app, kit):
    child = app.action(name="child")(lambda ctx: ctx.session.add(Entry(text=tenant.get("none"))))
    parent = app.action(name="parent")(lambda ctx: child.start() and None)
    kit.run(parent.using(context={"tenant": "acme"}))
    kit.settle()
    kit.run(child)
    assert texts(kit) == ["acme", "none"]


@pytest.mark.parametrize("value", [object(), {1, 2}, float("nan"), b"bytes"])
def test_a_carried_value_that_is_no_json_is_refused_at_the_start(app, kit, value):
    token = user.set(value)
    try:
        with pytest.raises(InvalidInput, match="user"):
            app.action(name="nothing")(lambda ctx: None).start()
    finally:
        user.reset(token)
    assert app.list_runs() == []


def test_a_variable_that_the_start_left_unset_is_named(app, kit):
    run = app.action(name="greet")(lambda ctx: tenant.get()).start()
    error = kit.finish(run, expect="failed").error
    assert error.startswith("LookupError: The context variable tenant has no value in this run.")


def raises_before(work):
    raise LookupError("no such tenant")
    yield


def raises_after(work):
    yield
    raise LookupError("no such tenant")


def never_yields(work):
    return
    yield


def swallows(work):
    try:  # noqa: SIM105
        yield
    except Exception:
        pass


@on_both
@pytest.mark.parametrize(
    ("around", "mistake", "said"),
    [
        (raises_before, None, "no such tenant"),
        (never_yields, None, "yield"),
        (swallows, "raises", "the handler's own"),
        (swallows, "fails at the flush", "unique"),
    ],
)
def test_a_faulty_around_cannot_make_a_call_count_as_done(
    app, corral, database, around, mistake, said
):
    app.around(around)
    kit = corral(app, Shop.metadata, database=database)

    @app.action
    def write(ctx):
        ctx.session.add_all([Entry(code="a"), Entry(code="a" if mistake else "b")])
        assert mistake != "raises", "the handler's own"

    assert said in kit.finish(write.start(), expect="failed").error.lower()
    assert texts(kit) == []


def test_an_around_that_raises_after_its_yield_leaves_the_status_true_to_the_data(app, kit):
    app.around(raises_after)
    run = app.action(name="write")(lambda ctx: ctx.session.add(Entry(text="a"))).start()
    kit.work()
    assert (run.wait(60).status, texts(kit)) in (("failed", []), ("complete", ["a"]))
