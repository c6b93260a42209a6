"""What each kind of run costs in Temporal Cloud's actions. `pytest -s` prints the counts."""

import collections
import time

import pytest
from sqlalchemy import select
from temporalio.api.enums.v1 import EventType

from corral import Flow, Next
from corral.model import timing
from tests.shop import Account, open_accounts
from tests.support import histories, on_postgres, until

BILLED = {
    EventType.EVENT_TYPE_WORKFLOW_EXECUTION_STARTED: "starts",
    EventType.EVENT_TYPE_START_CHILD_WORKFLOW_EXECUTION_INITIATED: "children",  # beside its start
    EventType.EVENT_TYPE_ACTIVITY_TASK_SCHEDULED: "activities",
    EventType.EVENT_TYPE_MARKER_RECORDED: "activities",
    EventType.EVENT_TYPE_TIMER_STARTED: "timers",
    EventType.EVENT_TYPE_WORKFLOW_EXECUTION_SIGNALED: "signals",
    EventType.EVENT_TYPE_WORKFLOW_EXECUTION_UPDATE_ACCEPTED: "updates",
}


def actions(found):
    """A signal with a start counts as two. Heartbeats follow from each activity's duration."""
    counts = collections.Counter()
    for history in found:
        for event in history.events:
            if event.event_type in BILLED:
                counts[BILLED[event.event_type]] += 1
            if begun := event.activity_task_completed_event_attributes.started_event_id:
                took = (
                    event.event_time.ToDatetime()
                    - history.events[begun - 1].event_time.ToDatetime()
                )
                counts["heartbeats"] += int(took.total_seconds() / timing.HEARTBEAT)
    return +counts


@pytest.fixture
def starts(app, kit):
    action = app.action(name="action")(lambda ctx: None)
    job = app.queue("jobs", key="key").task(name="job")(lambda ctx, key: None)
    bulk = app.bulk(name="bulk", over=select(Account), database_only=True)(lambda ctx, row: None)

    @app.chain(max_iterations=100)
    def chain(ctx, left: int, wait: float) -> Next | None:
        return chain.using(after=wait).next(left - 1, wait) if left > 1 else None

    @app.flow
    async def flow(flow: Flow):
        for _ in range(10):
            await flow.call(action)

    def rows(count):
        open_accounts(kit, count)
        return [bulk.start()]

    return {
        "an action": lambda: [action.start()],
        "an action that is due later": lambda: [action.using(after=4).start()],
        "a job": lambda: [job.start(1)],
        "100 jobs of one key": lambda: job.start_many({"key": 1} for _ in range(100)),
        "500 keys with a job each": lambda: job.start_many({"key": n} for n in range(500)),
        "a chain of 100 steps": lambda: [chain.start(100, 0)],
        "a chain of 3 steps that waits": lambda: [chain.start(3, 1.5)],
        "a flow of 10 calls": lambda: [flow.start()],
        "a bulk run of 10,000 rows": lambda: rows(10_000),
    }


@pytest.mark.long
@on_postgres
@pytest.mark.parametrize(
    ("work", "most"),
    [
        ("an action", 6),
        ("an action that is due later", 9),
        ("a job", 6),
        ("100 jobs of one key", 12),
        ("500 keys with a job each", 100),
        ("a chain of 100 steps", 12),
        ("a chain of 3 steps that waits", 15),
        ("a flow of 10 calls", 24),
        ("a bulk run of 10,000 rows", 100),
    ],
)
def test_work_costs_few_actions(app, kit, corral_temporal, starts, work, most):
    kit.work()
    for run in starts[work]():
        kit.finish(run)

    def ended():
        found = histories(corral_temporal, app, overflow=True)
        completed = EventType.EVENT_TYPE_WORKFLOW_EXECUTION_COMPLETED
        return all(each.events[-1].event_type == completed for each in found) and found

    counts = actions(until(ended))
    print(f"\n{work}: {counts.total()}", dict(counts))
    assert 0 < counts.total() <= most


@on_postgres
def test_waiting_costs_no_action(app, kit, corral_temporal, monkeypatch):
    monkeypatch.setattr("corral.model.timing.REPAIR_PAUSE", 0.05)
    monkeypatch.setattr("corral.model.timing.FIRST_NUDGE", 0.05)
    queue = app.queue("jobs", key="key", on_failure="hold")
    job = queue.task(name="job")(lambda ctx, key: 1 / key)

    @app.flow
    async def flow(flow: Flow):
        await flow.wait_for("never", bool)

    queue.pause(1)
    failed, *_ = job.start_many({"key": key} for key in (0, 0, 1))
    flow.start()
    job.using(after=3600).start(2)
    kit.finish(failed, expect="failed")
    kit.settle()
    state = kit.work().state
    until(lambda: not kit.scalars("SELECT 1 FROM corral_data.outbox WHERE reason <> 'timer'"))
    until(lambda: len(histories(corral_temporal, app)) == 4 and not state.activities)
    before = actions(histories(corral_temporal, app))["signals"]
    time.sleep(3)  # past the repair's grace, and for many of its rounds
    assert actions(histories(corral_temporal, app))["signals"] == before
