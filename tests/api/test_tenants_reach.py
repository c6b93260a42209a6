"""While a tenant is set, reading and steering reach only that tenant's runs."""

import asyncio
from datetime import timedelta

import pytest
from sqlalchemy import Table, func, select

from corral import App, Flow, InvalidInput, RunNotFound
from corral.store import schedules
from corral.store.tenant_view import seen_by
from tests.shop import Account, open_accounts
from tests.support import on_both, until
from tests.tenancy import acting_for, of, tenant

DAY = timedelta(days=1)

# How a tenant's view treats each table. A new table needs a place here, and perhaps a rule there.
BY_TENANT = {"runs", "tallies", "tenant_tallies", "events"}
BY_RUN = {"outbox", "pages", "lanes", "failures", "results", "old_values", "left_rows", "authors"}
BY_RUN |= {"journal", "started", "compensations", "messages", "permits", "progress", "files"}
BY_RUN |= {"row_index"}
WHOLE = {"meta", "identities", "workers", "holds", "limits", "schedules", "skipped_ticks"}
EMPTY = {"rebuilds", "uploads"}


@pytest.fixture
def app():
    return App(tenant=tenant)


@pytest.fixture
def note(app):
    @app.action(needs_tenant=False)
    def note(ctx) -> None: ...

    return note.using(after=DAY)


def both_ways(owner, method):
    """The method, and a plain function that awaits its `_async` version."""
    awaited = getattr(owner, f"{method}_async")
    return getattr(owner, method), lambda *args, **given: asyncio.run(awaited(*args, **given))


@on_both
def test_only_the_present_tenants_runs_are_found(app, kit, note):
    own, other, nobodys = of("acme", note).start(), of("zeta", note).start(), note.start()
    for list_runs, get_run in zip(
        *(both_ways(app, m) for m in ("list_runs", "get_run")), strict=True
    ):
        assert len(list_runs()) == 3
        assert [run.id for run in list_runs(tenant="zeta")] == [other.id]
        with acting_for("acme"):
            for which in (
                {},
                {"task": note},
                {"status": "pending"},
                {"tenant": "acme"},
                {"limit": 1},
            ):
                assert [run.id for run in list_runs(**which)] == [own.id]
            assert list_runs(tenant="zeta") == []
            assert get_run(own.id).info().tenant == "acme"
            refusals = set()
            for run_id in (other.id, nobodys.id, "f" * 20):
                with pytest.raises(RunNotFound) as refusal:
                    get_run(run_id)
                refusals.add(str(refusal.value).replace(run_id, ""))
            assert len(refusals) == 1


@on_both
def test_no_method_steers_another_tenants_run(app, kit, note):
    other = of("zeta", note).start()
    before = other.info()
    calls = {name: ((), {}) for name in ("pause", "resume", "cancel", "retry", "undo")}
    calls |= {"reschedule": ((app.now(),), {}), "send": (("name", 1), {})}
    calls |= {"adjust": ((), {"priority": "high"})}
    reading = {"info", "wait", "result", "results", "failures", "diff"}
    methods = {name.removesuffix("_async") for name in dir(other) if name.endswith("_async")}
    assert methods - reading == calls.keys()
    with acting_for("acme"):
        for name, (args, given) in calls.items():
            for steer in both_ways(other, name):
                with pytest.raises(RunNotFound):
                    steer(*args, **given)
            with kit.session() as session, pytest.raises(RunNotFound):
                getattr(other, name)(*args, **given, session=session)
    assert other.info() == before
    with acting_for("zeta"):
        for name, status in (("pause", "paused"), ("resume", "pending"), ("cancel", "cancelled")):
            both_ways(other, name)[1]()
            assert other.info().status == status


@on_both
@pytest.mark.parametrize("is_async", [False, True], ids=["plain", "async"])
def test_a_handler_reaches_the_runs_of_its_own_tenant(app, kit, is_async):
    @app.action
    def note(ctx) -> None: ...

    def plain(ctx, run_id: str) -> int:
        found = len(app.list_runs(task=note))
        app.get_run(run_id).cancel()
        return found

    async def awaited(ctx, run_id: str) -> int:
        found = len(await app.list_runs_async(task=note))
        await (await app.get_run_async(run_id)).cancel_async()
        return found

    stop = app.action(name="stop", needs_tenant=False)(awaited if is_async else plain)
    own, other = (of(name, note).using(after=DAY).start() for name in ("acme", "zeta"))
    refused = of("acme", stop).start(other.id)
    assert kit.finish(refused, expect="failed").error.startswith("RunNotFound")
    assert (kit.call(of("acme", stop), own.id), own.info().status) == (1, "cancelled")
    assert other.info().status == "pending"
    assert (kit.call(stop, other.id), other.info().status) == (2, "cancelled")


@on_both
def test_a_tenant_has_only_its_own_schedules(app, kit, note):
    task = note.using(after=None)
    own, *others = (
        app.schedule(f"daily-{name}", of(name, task), every=DAY) for name in ("acme", "zeta", None)
    )
    kit.work()
    until(lambda: len(app.read(schedules.every)) == 3)
    with acting_for("acme"):
        for list_schedules in both_ways(app, "list_schedules"):
            assert [each.name for each in list_schedules()] == [own.name]
        for other in others:
            uses = [
                use for m in ("pause", "resume", "start_now", "info") for use in both_ways(other, m)
            ]
            uses += [
                lambda get=get, name=other.name: get(name) for get in both_ways(app, "get_schedule")
            ]
            for use in uses:
                with pytest.raises(InvalidInput, match=f"no schedule {other.name}"):
                    use()
        with pytest.raises(InvalidInput) as refusal:
            app.get_schedule("daily-zet")
        assert "zeta" not in str(refusal.value)
        assert kit.finish(own.start_now()).tenant == "acme"
        app.get_schedule(own.name).pause()
        seen = own.info()
    assert seen == own.info()
    assert [each.info().status == "paused" for each in (own, *others)] == [True, False, False]


@on_both
def test_each_table_has_a_rule_in_a_tenants_view(app, kit):
    open_accounts(kit, 2)

    @app.action
    def note(ctx) -> None: ...

    @app.bulk(over=select(Account), undoable=True, keep_results=True)
    def credit(ctx, account: Account) -> int:
        account.balance += 1
        return 1 // (account.id - 1)

    @app.flow
    async def order(flow: Flow) -> None:
        flow.compensate(note)
        await flow.wait(flow.start(credit))
        await flow.wait_for("never", int)

    of("zeta", order).start().send("unread", 1)
    kit.settle()
    db = app.binding.db
    names = {name for name, table in vars(db.tables).items() if isinstance(table, Table)}
    assert names == BY_TENANT | BY_RUN | WHOLE | EMPTY

    def filled(whose):
        tables = seen_by(db, whose).tables
        with db.read() as connection:
            count = select(func.count())
            return {n for n in names if connection.scalar(count.select_from(getattr(tables, n)))}

    own = {"runs", "pages", "lanes", "failures", "results", "old_values", "journal", "started"}
    assert filled("zeta") >= own | {"messages"}
    assert filled("acme") <= WHOLE
    view = seen_by(db, "acme").tables
    assert {name for name in names if getattr(view, name) is getattr(db.tables, name)} == WHOLE
    assert all("run_id" in getattr(db.tables, name).c for name in BY_RUN)
