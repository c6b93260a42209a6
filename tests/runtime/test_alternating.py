"""Temporal gives activities to its workers in turn, so in a deploy every second may meet old code.

One worker plays both parts here, since two real ones would take turns only most of the time.
"""

import itertools

import pytest

from corral import Flow
from corral.engine import deploys
from corral.engine.activity import Activity
from corral.flows import batch
from corral.model.waits import Wait, WaitKind
from tests.shop import Entry, numbers
from tests.support import wait_while_it_moves


@pytest.mark.long
@pytest.mark.parametrize("old_goes_first", [True, False])
@pytest.mark.parametrize("kind", ["in order", "lanes", "flow"])
def test_work_gets_to_the_new_one_of_two_workers_that_take_turns(
    app, kit, monkeypatch, kind, old_goes_first
):
    turns, run_activity, leave = itertools.count(old_goes_first), Activity.run, deploys.leave

    def run_in_turn(activity, work):
        activity.is_old = next(turns) % 2 == 1
        return run_activity(activity, work)

    def obstacle(activity, *_):
        return Wait(kind=WaitKind.ARGUMENTS, subject="write") if activity.is_old else None

    def actions_obstacle(activity, command):
        return obstacle(activity) if command.actions else None

    monkeypatch.setattr(Activity, "run", run_in_turn)
    monkeypatch.setattr(deploys, "leave", lambda *given: leave(*given[:4], "the old worker"))
    if kind == "flow":  # The old worker knows the flow, but not its action.
        monkeypatch.setattr(batch, "obstacle", actions_obstacle)
    else:
        monkeypatch.setattr(deploys, "obstacle", obstacle)

    def write(ctx, number: int):
        ctx.session.add(Entry(number=number))

    action = app.action(write)

    @app.flow
    async def flow(flow: Flow):
        for number in (1, 2, 3):
            await flow.call(action, number)

    pace = {"in_order": True} if kind == "in order" else {"concurrency": 1}
    run = (flow if kind == "flow" else app.bulk(name="all", over=[1, 2, 3], **pace)(write)).start()
    kit.work()
    assert wait_while_it_moves(run, seconds=30).status == "complete"
    assert numbers(kit) == [1, 2, 3]
