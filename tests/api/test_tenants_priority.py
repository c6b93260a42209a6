"""Which priority a run has: its own, the one that it inherits, or the one from `adjust`."""

from datetime import timedelta

import pytest
from sqlalchemy import select, update

from corral import Flow, InvalidInput, Next, RunInfo, WrongState
from tests.shop import Account, Entry, open_accounts, texts
from tests.support import Gate, on_both, on_postgres


def priorities(app, task):
    return {run.args["text"]: run.priority for run in app.list_runs(task=task)}


@pytest.fixture
def note(app):
    @app.action
    def note(ctx, text: str) -> None: ...

    return note


@on_both
def test_started_runs_inherit_it_unless_they_have_their_own(app, kit, note):
    lazy = app.action(name="lazy", priority="low")(note.fn)

    def start_all(start, whose):
        start(note, f"{whose}")
        start(note.using(priority="normal"), f"{whose}, using")
        start(lazy, f"{whose}")
        start(lazy.using(priority="high"), f"{whose}, using")

    @app.action(priority="high")
    def parent(ctx, whose: str) -> None:
        start_all(lambda task, text: task.start(text), whose)

    @app.bulk
    def each(ctx, whose: str) -> None:
        start_all(lambda task, text: task.start_many([{"text": text}]), whose)

    @app.flow
    async def order(flow: Flow) -> None:
        start_all(flow.start, "flow")

    kit.call(parent, "call")
    kit.run(parent, "action")
    kit.run(each.using(over=["item"], priority="high"))
    kit.run(order.using(priority="high"))
    starters = ("call", "action", "item", "flow")
    for task, plain, using in ((note, "high", "normal"), (lazy, "low", "high")):
        expected = dict.fromkeys(starters, plain) | {f"{each}, using": using for each in starters}
        assert priorities(app, task) == expected
    assert note.start("alone").info().priority == "normal"


@on_both
def test_on_finish_an_undo_a_retry_and_a_schedule_have_it(app, kit, note):
    open_accounts(kit, 1)

    def report(ctx, info: RunInfo) -> None: ...

    def credit(ctx, account: Account) -> None:
        account.balance += 1

    for own, expected in ((None, "low"), ("normal", "normal"), ("high", "high")):
        after = app.action(name=f"report-{own}", **({"priority": own} if own else {}))(report)
        task = app.bulk(name=f"credit-{own}", over=select(Account), on_finish=after)(credit)
        run = task.using(priority="low", undoable=True).start()
        kit.finish(run)
        assert [each.priority for each in app.list_runs(task=after)] == [expected]
    assert kit.finish(run.undo()).priority == "low"
    urgent = note.using(priority="high")
    run = urgent.using(after=timedelta(days=1)).start("later")
    run.cancel()
    run.retry()
    yearly = app.schedule("yearly", urgent, cron="0 0 29 2 *", args={"text": "tick"})
    assert run.info().priority == yearly.start_now().info().priority == "high"


@on_both
def test_adjust_changes_it_on_every_kind_of_run(app, kit, note):
    open_accounts(kit, 1)

    @app.flow
    async def order(flow: Flow, text: str) -> None: ...

    @app.statement
    def close(text: str):
        return update(Account).values(done=True)

    @app.bulk(over=[1])
    def each(ctx, item: int, text: str) -> None: ...

    tasks = [note, order, close, each, app.chain(name="chain")(note.fn)]
    tasks.append(app.queue("mail").task(name="job")(note.fn))
    runs = [task.start(text="") for task in tasks]
    for run in runs:
        run.adjust(priority="high")
        run.adjust(priority="low")
    assert [kit.finish(run).priority for run in runs] == ["low"] * len(tasks)
    with pytest.raises(WrongState, match="has ended"):
        runs[0].adjust(priority="high")


def test_a_wrong_priority_is_refused(app, kit, note):
    run, chain = note.start(""), app.chain(name="chain")(note.fn)
    for use in (note.using, run.adjust, lambda **given: app.action(name="other", **given)(note.fn)):
        for wrong in ("urgent", 1):
            with pytest.raises(InvalidInput, match=r"priority.*high"):
                use(priority=wrong)
    with pytest.raises(InvalidInput, match="priority belongs to a chain's start"):
        chain.using(priority="high").next("")
    with pytest.raises(WrongState, match="no pace"):
        run.adjust(priority="high", concurrency=2)
    assert run.info().priority == "normal"


@on_postgres
@pytest.mark.parametrize("kind", ["chain", "flow"])
def test_adjust_repeats_no_call_that_is_under_way_and_holds_from_the_next(app, kit, note, kind):
    gate, calls = Gate(), []

    @app.action
    def work(ctx, text: str) -> None:
        calls.append(text)
        ctx.session.add(Entry(text=text))
        ctx.session.flush()
        if text == "first":
            gate.hold()
        else:
            note.start(text)

    @app.chain
    def chain(ctx, text: str) -> Next | None:
        work.fn(ctx, text)
        return chain.next("second") if text == "first" else None

    @app.flow
    async def flow(flow: Flow, text: str) -> None:
        await flow.call(work, text)
        await flow.call(work, "second")

    run = app.get_task(kind).start("first")
    kit.work()
    gate.await_arrival()
    try:
        run.adjust(priority="high")
        assert (run.info().priority, run.info().status) == ("high", "calculating")
    finally:
        gate.open()
    assert kit.finish(run).priority == "high"
    assert calls == texts(kit) == ["first", "second"]
    assert priorities(app, note) == {"second": "high"}
