"""Flows while worker processes of two releases run side by side."""

import pytest

from tests.flows import releases
from tests.shop import Base, texts
from tests.support import on_postgres, until, with_temporal, workflow_of


@pytest.mark.long
@on_postgres
def test_a_flow_waits_for_its_code_without_a_timer_and_moves_to_a_worker_that_has_it(
    corral, database, corral_temporal, fleet
):
    app, order = releases.new()
    kit = corral(app, Base.metadata, database=database)
    stalled = order.start()
    kit.settle()
    kit.close()
    kit = corral(app, database=database)
    fleet.environment["CORRAL_APP"] = "tests.flows.releases:app"
    fleet.worker(RELEASE="old")
    stalled.send("go", True)
    until(lambda: "where the code now does" in (stalled.info().waiting_for or ""))

    async def is_asleep(client):
        handle = client.get_workflow_handle(workflow_of(app, stalled))
        last = (await handle.fetch_history()).events[-1]
        return last.HasField("workflow_task_completed_event_attributes")

    until(lambda: with_temporal(corral_temporal, is_asleep))
    fleet.worker(RELEASE="new")
    assert stalled.wait(60).status == "complete"

    # The old worker is still up, and takes neither the flow's new parameter nor the action's.
    runs = [order.start(unit="kg") for _ in range(4)]
    until(lambda: texts(kit).count("1 kg") == 4)
    for run in runs[:2]:
        run.send("go", True)
    for run in runs[2:]:
        run.cancel()
    assert [run.wait(60).status for run in runs] == ["complete"] * 2 + ["cancelled"] * 2
    assert sorted(texts(kit)[2:]) == ["1 kg"] * 4 + ["2 kg"] * 2 + ["undo kg"] * 2
