"""A terminated workflow stays stopped, whatever wakes it before the watch has noticed.

The watch and the repair are switched off, so each test loses the race to them every time.
"""

import collections
import functools

import pytest
from temporalio.client import WorkflowHandle

from corral import Flow
from corral.runtime.relay import Relay
from corral.runtime.repair import Repair
from corral.runtime.terminations import Terminations
from tests.shop import Entry, balances, numbers, open_accounts
from tests.support import Gate, on_both, on_postgres, until
from tests.workflows.handles import KINDS, Handle, task_of

WHY = "its workflow was terminated in Temporal"
REPAIRS_NAMES = Repair._next_names

pytestmark = pytest.mark.long


@pytest.fixture(autouse=True)
def _nobody_looks(monkeypatch):
    async def look(terminations):
        pass

    monkeypatch.setattr(Terminations, "_look", look)
    monkeypatch.setattr(Repair, "_next_names", lambda repair: {})


@pytest.fixture
def handle(app, kit, corral_temporal):
    return functools.partial(Handle, corral_temporal, app)


@pytest.fixture
def burst(monkeypatch):
    """From then on, the relay gives all that it can to the overflow."""
    return lambda: monkeypatch.setattr(Relay, "_may_start", lambda relay: 0)


@pytest.fixture
def post(app):
    @app.queue("ledger", key="user").task
    def post(ctx, user: int, number: int):
        ctx.session.add(Entry(number=number))

    return post


def terminate(workflow, waiting_for):
    workflow.await_details(waiting_for)
    workflow.call("terminate")


def assert_stopped(kit, run):
    until(lambda: run.info().status not in ("pending", "calculating"))
    kit.settle()
    assert (run.info().status, run.info().done) == ("paused", 0)
    assert WHY in run.info().waiting_for


@on_both
def test_a_message_does_not_wake_a_terminated_flow(app, kit, handle):
    @app.flow
    async def ask(flow: Flow) -> bool:
        return await flow.wait_for("approved", bool)

    run = ask.start()
    kit.work()
    for _ in range(2):  # The second Terminate meets a workflow that has been terminated before.
        terminate(handle(run), "waiting for the message approved")
        run.send("other", 1)
        until(lambda: WHY in run.info().waiting_for)
        run.resume()
    terminate(handle(run), "waiting for the message approved")
    run.send("approved", True)
    assert_stopped(kit, run)
    run.resume()
    assert run.result(90) is True


def test_the_end_of_its_child_does_not_wake_a_terminated_flow(app, kit, handle):
    child = app.action(name="child", after=3600)(lambda ctx: None)

    @app.flow
    async def parent(flow: Flow):
        await flow.wait(flow.start(child))

    run = parent.start()
    kit.work()
    terminate(handle(run), "waiting for the run")
    app.get_run(app.list_runs(task="child")[0].id).cancel()
    until(lambda: run.info().status in ("paused", "complete"))
    assert WHY in (run.info().waiting_for or "")
    run.resume()
    kit.finish(run)


@on_both
@pytest.mark.parametrize("in_a_burst", [False, True])
def test_a_new_job_does_not_wake_a_terminated_line(app, kit, handle, post, burst, in_a_burst):
    later = post.using(after=3600).start(7, 1)
    kit.work()
    terminate(handle(later), "due at")
    if in_a_burst:
        burst()
    job = post.start(7, 2)
    assert_stopped(kit, job)
    kit.run(post, 8, 3)
    app.get_queue("ledger").resume(7)
    kit.finish(job)
    assert numbers(kit) == [3, 2]


@on_postgres
def test_a_line_stays_stopped_though_its_last_job_has_committed_since(app, kit, handle):
    open_accounts(kit, 1)
    task = task_of(app, "job", gate := Gate())
    first = task.start()
    kit.work()
    gate.await_arrival()
    handle(first).call("terminate")
    gate.open()
    kit.finish(first)
    until(lambda: not kit.work().state.activities)
    assert_stopped(kit, task.start())
    assert balances(kit) == [1]


@pytest.mark.parametrize(
    ("kind", "waker"),
    [
        *((kind, "a change") for kind in KINDS),
        *((kind, "the repair") for kind in ("flow", "bulk")),
        *((kind, "its timer") for kind in ("action", "chain", "job")),
        *((kind, "its timer, in a burst") for kind in ("action", "chain", "job")),
    ],
)
def test_a_terminated_run_does_not_begin_when_it_becomes_due(
    app, kit, handle, burst, monkeypatch, kind, waker
):
    monkeypatch.setattr("corral.model.timing.REPAIR_PAUSE", 0.1)
    open_accounts(kit, 1)
    (gate := Gate()).open()
    run = task_of(app, kind, gate).using(after=3600).start()
    kit.work()
    terminate(handle(run), "due at")
    if "burst" in waker:
        burst()
    if waker == "a change":
        run.reschedule(app.now())
    else:
        app.clock.ahead += 3700
    if waker == "the repair":
        monkeypatch.setattr(Repair, "_next_names", REPAIRS_NAMES)
    assert_stopped(kit, run)
    assert balances(kit) == [0]


@on_both
def test_new_work_and_running_workflows_cost_no_question(app, kit, handle, post, monkeypatch):
    asked, describe = collections.Counter(), WorkflowHandle.describe

    def counting(workflow, **options):
        asked[workflow.id] += bool(options)  # The test's own calls have none.
        return describe(workflow, **options)

    monkeypatch.setattr(WorkflowHandle, "describe", counting)
    kit.run(app.action(name="now")(lambda ctx: None))
    handle(post.using(after=3600).start(0, 0)).await_details("due at")
    kit.run(post, 0, 1)
    for job in post.start_many({"user": user, "number": 2} for user in range(1, 200)):
        kit.finish(job)
    assert not +asked
