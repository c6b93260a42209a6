"""Dedupe keys and lines are each tenant's own, and all of a run's work keeps its tenant."""

import uuid
from datetime import timedelta

import pytest
from sqlalchemy import select, update

from corral import App, Flow, InvalidInput, Next, RunInfo
from corral.model.errors import WaitTimeout
from tests.shop import Account, Base, Entry, numbers, open_accounts, texts
from tests.support import histories, on_both, workflow_of
from tests.tenancy import acting_for, of, tenant, user


@pytest.fixture
def app():
    return App(tenant=tenant, carry=[user])


@pytest.fixture
def hook(app):
    @app.action(aliases=["webhook"])
    def hook(ctx, secret: str) -> str:
        return f"{secret} of {tenant.get()}"

    return hook


def post_in(queue, **options):
    @queue.task(**options)
    def post(ctx, user_id: int, number: int) -> None:
        if number < 0:
            raise ValueError("broken")
        ctx.session.add(Entry(number=number))

    return post


def statuses(runs):
    return [run.info().status for run in runs]


@on_both
def test_a_dedupe_key_is_each_tenants_own(app, kit, hook):
    once = hook.using(dedupe_key="evt")
    for arguments in ([{"secret": "a"}], [{"secret": "b"}] * 2):
        once = once.using(dedupe_key=f"evt {len(arguments)}")
        ids = [[run.id for run in of(n, once).start_many(arguments)] for n in ("acme", "zeta") * 2]
        assert ids[:2] == ids[2:]
        assert len({*ids[0], *ids[1]}) == 2 * len(arguments)
    first, second = of("acme", once).start("a"), of("zeta", once).start("b")
    assert (of("acme", once).start("a").id, of("zeta", once).start("b").id) == (first.id, second.id)
    assert len(app.list_runs()) == 8


@on_both
def test_a_dedupe_key_under_a_former_name_is_each_tenants_own(app, kit, hook, database, corral):
    former = App(tenant=tenant)
    corral(former, database=database)
    first = of("acme", former.action(name="webhook", dedupe_key="evt")(hook.fn)).start("a")
    once = hook.using(dedupe_key="evt")
    assert of("acme", once).start("a").id == first.id != of("zeta", once).start("a").id


@on_both
def test_other_carried_values_make_no_other_start_and_keep_a_run_out_of_errors(kit, hook):
    once = hook.using(dedupe_key="evt")
    with acting_for("acme"):
        with acting_for("ann", user):
            first = once.start("hush")
            with pytest.raises(InvalidInput, match=f"{first.id}.*hush"):
                once.start("other")
        with acting_for("bob", user):
            assert once.start("hush").id == first.id
            with pytest.raises(InvalidInput, match="other arguments") as refusal:
                once.start("other")
    assert not any(word in str(refusal.value) for word in (first.id, "hush", "ann"))


@on_both
def test_without_tenants_no_error_quotes_a_run_with_other_carried_values(database, corral):
    app = App(carry=[tenant])
    kit = corral(app, Base.metadata, database=database)
    post = post_in(app.queue("wallet", key="user_id", on_failure="hold"))
    once = post.using(dedupe_key="evt")

    @app.flow
    async def relay(flow: Flow) -> None:
        flow.start(once, 9, 1)

    first = of("acme", once).start(9, -4242)
    kit.finish(first, expect="failed")
    errors = [kit.finish(of("zeta", relay).start(), expect="failed").error]
    for number in (-4242, 1):
        with pytest.raises(InvalidInput) as refusal:
            of("zeta", once).start(9, number)
        errors.append(str(refusal.value))
    assert all("has other carried values" in each for each in errors)
    with pytest.raises(WaitTimeout, match="the failed job in front of it") as timeout:
        of("zeta", post).start(9, 1).wait(0)
    for error in (*errors, str(timeout.value)):
        assert not any(word in error for word in (first.id, "-4242", "acme"))
    with pytest.raises(WaitTimeout, match=first.id):
        of("acme", post).start(9, 1).wait(0)


@on_both
@pytest.mark.parametrize("key", ["user_id", None])
def test_a_failed_job_holds_only_its_tenants_line(app, kit, key):
    post = post_in(app.queue("wallet", key=key, on_failure="hold"))
    failed, held = of("acme", post).start_many({"user_id": 9, "number": n} for n in (-1, 1))
    others = of("zeta", post).start_many({"user_id": 9, "number": n} for n in (2, 3))
    assert [job.info().place for job in (failed, held, *others)] == [1, 2, 1, 2]
    kit.settle()
    assert numbers(kit) == [2, 3]
    assert failed.id in held.info().waiting_for


@on_both
def test_a_pause_stops_the_lines_of_whoever_set_it(app, kit):
    post = post_in(queue := app.queue("wallet", key="user_id"))
    jobs = [of(name, post).start(key, key) for name in ("acme", "zeta") for key in (8, 9)]

    def paused():
        return [status == "paused" for status in statuses(jobs)]

    with acting_for("acme"):
        queue.pause(9)
        assert paused() == [False, True, False, False]
        queue.pause()
        assert paused() == [True, True, False, False]
    queue.pause()
    with acting_for("zeta"):
        queue.resume()
        queue.resume(9)
    assert paused() == [True] * 4
    queue.resume()
    kit.settle()
    assert statuses(jobs) == ["paused", "paused", "complete", "complete"]
    with acting_for("acme"):
        queue.resume()
        kit.finish(jobs[0])
        assert jobs[1].info().status == "paused"
        queue.resume(9)
        kit.finish(jobs[1])


def test_a_line_needs_its_tenant_unless_its_jobs_may_have_none(app, kit):
    post_in(strict := app.queue("wallet", key="user_id"))
    for steer in (strict.pause, strict.resume):
        with pytest.raises(InvalidInput, match="Each tenant has its own line '9'"):
            steer(9)
    lax = post_in(queue := app.queue("log", key="user_id"), name="log", needs_tenant=False)
    jobs = lax.start(9, 1), of("acme", lax).start(9, 2)
    queue.pause(9)
    assert statuses(jobs) == ["paused", "pending"]
    queue.resume(9)
    assert statuses(jobs) == ["pending", "pending"]


@on_both
def test_every_kind_of_run_and_all_that_follows_it_keep_the_tenant(app, kit, corral_temporal):
    open_accounts(kit, 2)
    seen = []

    @app.action
    def note(ctx, text: str) -> None:
        seen.append((text, tenant.get()))

    @app.action
    def report(ctx, info: RunInfo) -> None:
        note.fn(ctx, f"report {info.tenant}")

    @app.chain(on_finish=report)
    def step(ctx, number: int) -> Next | None:
        note.fn(ctx, "step")
        if len([each for each in seen if each[0] == "step"]) == 2:
            raise ValueError("once")
        return step.next(0) if number else None

    @app.bulk(over=select(Account), undoable=True)
    def credit(ctx, account: Account) -> None:
        account.balance += 1
        note.fn(ctx, "item")

    @app.statement
    def close():
        return update(Account).values(done=True)

    @app.queue("mail").task
    def mail(ctx) -> None:
        note.start("child")

    @app.flow
    async def order(flow: Flow) -> None:
        flow.do(note, "done")
        await flow.wait(flow.start(mail))

    ticking = app.schedule("yearly", of("acme", note), cron="0 0 29 2 *", args={"text": "tick"})
    with acting_for("acme"):
        chain, bulk, *others = step.start(1), credit.start(), order.start(), close.start()
    for run in (bulk, *others, ticking.start_now()):
        kit.finish(run)
    kit.finish(chain, expect="failed")
    chain.retry()
    kit.finish(chain)
    kit.finish(bulk.undo())
    kit.settle()
    assert set(seen) == {
        (text, "acme") for text in ("step", "report acme", "item", "child", "done", "tick")
    }
    runs = [run for run in app.list_runs() if not run.task.startswith("corral.schedule")]
    assert [run.tenant for run in runs] == ["acme"] * 10
    assert all("/tenant=acme/" in workflow_of(app, run) for run in runs)
    started = {each.workflow_id for each in histories(corral_temporal, app)}
    assert workflow_of(app, others[0]) in started


def test_a_start_without_a_tenant_is_refused_unless_the_task_needs_none(app, kit, hook):
    @app.action(needs_tenant=False)
    def fan_out(ctx, names: list[str | None]) -> str | None:
        for name in names:
            of(name, hook).start("s")
        return tenant.get(None)

    @app.flow(needs_tenant=False)
    async def relay(flow: Flow) -> None:
        flow.start(hook, "s")

    for start in (
        lambda: hook.using(dedupe_key="once").start("s"),
        lambda: hook.start_many([{"secret": "s"}]),
        lambda: of(None, hook).start("s"),
        lambda: kit.call(hook, "s"),
        lambda: app.schedule("hourly", hook, every=3600, args={"secret": "s"}),
    ):
        with pytest.raises(InvalidInput, match=r"hook needs a tenant.*needs_tenant=False"):
            start()
    assert app.list_runs() == []
    with acting_for("acme"):
        kit.work()  # The worker's handlers don't get the tenant of the code that started it.
    for run in (relay.start(), fan_out.start(["acme", None])):
        assert "hook needs a tenant" in kit.finish(run, expect="failed").error
    run = fan_out.start(["acme", "zeta"])
    assert (kit.finish(run).tenant, run.result()) == (None, None)
    assert [each.tenant for each in app.list_runs(task=hook)] == ["zeta", "acme"]
    assert kit.run(of("acme", fan_out), []).tenant == "acme"


@pytest.mark.parametrize(
    "name",
    ["", uuid.UUID(int=1), True, 1.5, "a\0b", "a\nb", "\ud800", "x" * 201, ["acme"]],
    ids=ascii,
)
def test_a_bad_tenant_is_refused_and_sees_nothing(app, kit, hook, name):
    run, queue = of("acme", hook).start("s"), app.queue("wallet")
    with pytest.raises(InvalidInput, match="UUID as text"):
        of(name, hook).start("s")
    with pytest.raises(InvalidInput, match="A tenant must be"):
        app.list_runs(tenant=name)
    with acting_for(name):
        for use in (app.list_runs, lambda: app.get_run(run.id), run.cancel, queue.pause):
            with pytest.raises(InvalidInput, match="A tenant must be"):
                use()


@on_both
def test_tenants_with_odd_names_are_apart(app, kit):
    names = ["a", "A", "a ", "a/", "a_", "a/tenant=b", "b", "a~", "%", "Zoë", "Zoé", "株", 0, -1]
    names += ["x" * 200, "x" * 199 + "y", "'; --"]
    queue = app.queue("wallet", key="key")

    @queue.task
    def post(ctx, key: str) -> None:
        ctx.session.add(Entry(text=repr(tenant.get())))

    jobs = [of(name, post).using(dedupe_key="evt").start("9") for name in names]
    assert len({workflow_of(app, job) for job in jobs}) == len(names)
    for name, job in zip(names, jobs, strict=True):
        with acting_for(name):
            assert [(run.id, run.tenant) for run in app.list_runs()] == [(job.id, str(name))]
    with acting_for("a"):
        queue.pause()
    kit.settle()
    assert sorted(texts(kit)) == sorted(map(repr, names[1:]))


def test_a_number_and_its_digits_are_one_tenant(app, kit, hook):
    once = hook.using(dedupe_key="evt")
    (run_id,) = {of(name, once).start("s").id for name in (7, "7")}
    for name in (7, "7"):
        assert [run.id for run in app.list_runs(tenant=name)] == [run_id]
    assert of("07", once).start("s").id != run_id


def test_the_tenant_must_be_a_context_variable():
    with pytest.raises(InvalidInput, match="tenant must be the ContextVar"):
        App(tenant="acme")
    assert App(tenant=tenant, carry=[tenant]).registry.carry == (tenant,)


@on_both
def test_the_kit_works_on_every_tenants_runs_and_skips_time(app, skipping):
    @app.action
    def note(ctx) -> str:
        ctx.session.add(Entry(text=tenant.get()))
        return tenant.get()

    app.schedule("daily", of("tick", note), every=timedelta(days=1))
    of("zeta", note).using(after=timedelta(hours=1)).start()
    with acting_for("acme"):
        assert skipping.call(note) == "acme"
        assert skipping.run(note.using(after=timedelta(hours=2))).tenant == "acme"
        assert [text for text in texts(skipping) if text != "tick"] == ["acme", "zeta", "acme"]
        skipping.advance(timedelta(days=2))
    assert texts(skipping).count("tick") in (2, 3)
    assert {run.tenant for run in app.list_runs(task=note)} == {"acme", "zeta", "tick"}
