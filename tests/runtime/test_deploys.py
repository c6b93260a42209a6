"""New code meets work in flight. Each release is another App on the same database."""

import pytest

from corral import App, Flow, Next
from tests.shop import Base, Entry, texts
from tests.support import on_both, until


@pytest.fixture
def deploy(corral, database):
    """Stops the workers of the release before, and gives the kit of a new one."""
    kits = []

    def deploy():
        if kits:
            kits[-1].close()
        kits.append(corral(App(), Base.metadata, database=database))
        return kits[-1]

    return deploy


def writer(app, **options):
    @app.action(**options)
    def write(ctx, text: str):
        ctx.session.add(Entry(text=text))

    return write


@pytest.mark.long
@on_both
@pytest.mark.parametrize("kind", ["action", "chain", "bulk", "flow", "job"])
def test_a_task_stays_pending_until_a_worker_knows_it_by_an_alias(deploy, kind):
    def define(app, **options):
        write = writer(app)

        async def flow(flow):
            flow.do(write, "ran")

        if kind == "flow":
            return app.flow(**options)(flow)
        if kind == "bulk":
            return app.bulk(over=["ran"], **options)(write.fn)
        decorator = app.queue("jobs").task if kind == "job" else getattr(app, kind)
        return decorator(**options)(lambda ctx: write.fn(ctx, "ran"))

    run_id = define(deploy().app, name="old").start().id
    ignorant = deploy()
    ignorant.settle()
    info = ignorant.app.get_run(run_id).info()
    assert (info.status, info.waiting_for) == ("pending", "a worker that knows the task old")
    kit = deploy()
    define(kit.app, name="new", aliases=["old"])
    kit.finish(kit.app.get_run(run_id))
    assert (texts(kit), len(kit.app.list_runs(task="new"))) == (["ran"], 1)


def test_a_chain_goes_on_with_new_code_and_a_new_default(deploy):
    kit = deploy()

    @kit.app.chain(name="step")
    def old(ctx, number: int) -> Next:
        return old.using(after=3600).next(number + 1)

    run_id = old.start(1).id
    kit.settle()
    kit = deploy()

    @kit.app.chain(name="step")
    def new(ctx, number: float, unit: str = "kg") -> str:
        return f"{number} {unit}"

    run = kit.app.get_run(run_id)
    run.reschedule(kit.app.now())
    kit.finish(run)
    assert run.result() == "2.0 kg"


@pytest.mark.parametrize("bulk", [False, True])
def test_arguments_that_no_longer_fit_fail_once_and_lose_nothing(deploy, bulk, monkeypatch):
    monkeypatch.setattr("corral.model.limits.DEPLOY_SECONDS", 1)

    def release(handler):
        app = (kit := deploy()).app
        task = (app.bulk(name="task", over=range(50)) if bulk else app.action(name="task"))(handler)
        return kit, task

    old = (lambda ctx, item, amount: None) if bulk else (lambda ctx, amount: None)
    run_id = release(old)[1].start(amount=1).id
    kit, _ = release((lambda ctx, item, cents: None) if bulk else (lambda ctx, cents: None))
    info = kit.finish(kit.app.get_run(run_id), expect="failed")
    assert ("'amount'" in info.error, info.iterations) == (True, 0)
    kit, _ = release(old)
    kit.app.get_run(run_id).retry()
    kit.finish(kit.app.get_run(run_id))


@on_both
@pytest.mark.long
def test_an_edited_flow_waits_and_says_why_until_it_is_patched(deploy):
    def release(edit):
        kit = deploy()
        write = writer(kit.app)

        @kit.app.flow
        async def order(flow: Flow, name: str):
            flow.do(write, f"{name} placed")
            if edit(flow):
                flow.do(write, f"{name} checked")
            await flow.wait_for("go", bool)
            await flow.wait_for("go", bool)
            flow.do(write, f"{name} shipped")

        return kit, order

    kit, order = release(lambda flow: False)
    old_id = order.start("old").id
    kit.settle()

    kit, _ = release(lambda flow: True)
    old = kit.app.get_run(old_id)
    old.send("go", True)
    kit.work()
    until(lambda: "flow.patched" in old.info().waiting_for)
    assert "did wait_for go with 1 write, where the code now does" in old.info().waiting_for

    kit, order = release(lambda flow: flow.patched("check"))
    new_id = order.start("new").id
    kit.app.get_run(new_id).send("go", True)
    kit.work()
    until(lambda: "new checked" in texts(kit))

    kit, _ = release(lambda flow: flow.patched("check"))
    for run in map(kit.app.get_run, (old_id, new_id)):
        run.send("go", True)
        kit.finish(run)
    assert texts(kit) == ["old placed", "new placed", "new checked", "old shipped", "new shipped"]


def test_two_apps_on_one_namespace_never_touch_each_others_work(corral):
    kits = {}
    for name in ("one", "two"):
        kits[name] = kit = corral(App(), Base.metadata)
        note = kit.app.queue("jobs", key="key").task(name="note")(
            lambda ctx, key, name=name: ctx.session.add(Entry(text=name))
        )
        kit.work()
        for _ in range(20):
            note.start(key=1)
    for name, kit in kits.items():
        kit.settle()
        assert texts(kit) == [name] * 20
    assert len({kit.work().identity for kit in kits.values()}) == 2
