"""Tenants and priorities at a limit, with a worker."""

from contextvars import ContextVar
from datetime import timedelta

import pytest

from corral import App, Context, Flow
from tests.support import Gate, on_both, on_postgres, until

tenant = ContextVar("tenant")
HOUR = timedelta(hours=1)


@pytest.fixture
def app():
    return App(tenant=tenant)


def of(name, task, **options):
    return task.using(context={"tenant": name}, **options)


@on_both
def test_each_tenant_has_its_own_rate_for_jobs_and_lanes(app, skipping):
    partner, calls = app.limit("partner", rate=1, per=HOUR, per_tenant=True), []

    @app.action(limit=partner)
    def one(ctx: Context) -> None:
        calls.append((tenant.get(), app.now()))

    @app.bulk(limit=partner)
    def many(ctx: Context, item: int) -> None:
        calls.append((tenant.get(), app.now()))

    runs = [of("a/b", one).start(), of("a/b", one).start(), of("c", many, over=range(2)).start()]
    skipping.settle()
    assert sorted(name for name, _ in calls) == ["a/b", "c"]
    assert runs[2].info().waiting_for == "the limit partner"
    for run in runs:
        skipping.finish(run)
    for name in ("a/b", "c"):
        first, second = (at for whose, at in calls if whose == name)
        assert 0.9 * HOUR < second - first < 1.5 * HOUR


@on_both
def test_a_flows_batch_is_paced_by_its_tenants_rate_which_the_worker_then_forgets(app, kit):
    partner, calls = app.limit("partner", rate=20, per_tenant=True), []

    @app.action(limit=partner)
    def one(ctx: Context) -> None:
        calls.append(list(worker.last_calls))

    @app.flow
    async def batch(flow: Flow) -> None:
        for _ in range(4):
            flow.do(one)

    worker = kit.work().state
    kit.finish(of("acme", batch).start())
    assert len(calls) == 4
    assert {name for names in calls for name in names} <= {"partner/acme"}
    until(lambda: not worker.last_calls)


@on_postgres
def test_a_tenants_hung_call_holds_up_only_that_tenant(app, kit):
    partner, gate = app.limit("partner", concurrency=1, per_tenant=True), Gate()

    @app.action(limit=partner)
    def call(ctx: Context, holds: bool = False) -> None:
        if holds:
            gate.hold()

    kit.work()
    of("acme", call).start(holds=True)
    gate.await_arrival()
    second = of("acme", call).start()
    until(lambda: second.info().waiting_for == "the limit partner")
    kit.finish(of("bolt", call).start())
    assert second.info().status != "complete"
    gate.open()
    kit.finish(second)


@pytest.mark.long
@on_both
@pytest.mark.parametrize("kind", ["job", "lane"])
def test_a_run_that_is_made_urgent_while_it_is_parked_goes_next(app, skipping, kind):
    hourly, calls = app.limit("hourly", rate=1, per=HOUR), []

    @app.action(limit=hourly)
    def one(ctx: Context, item: int) -> None:
        calls.append(item)

    @app.bulk(limit=hourly)
    def many(ctx: Context, item: int) -> None:
        calls.append(item)

    for _ in range(4):
        of("acme", one).start(item=0)
    skipping.settle()
    if kind == "job":
        run = of("acme", one, priority="low").start(item=1)
    else:
        run = of("acme", many, priority="low", over=[1]).start()
    skipping.settle()
    run.adjust(priority="high")
    skipping.settle()
    skipping.finish(run)
    assert calls[:2] == [0, 1]
