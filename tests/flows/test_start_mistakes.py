import asyncio
import contextlib

import pytest

from corral import ActionFailed, Flow
from tests.shop import texts

_FOREIGN = []


async def _waits_for_a_rolled_back_start(flow, tasks):
    handle = flow.start(tasks["write"], "never")
    with contextlib.suppress(ActionFailed):
        await flow.call(tasks["write"], "bad")
    await flow.wait(handle)


async def _waits_for_anothers_handle(flow, tasks):
    await flow.wait(flow.start(tasks["leaky"]))
    await flow.wait(_FOREIGN[-1])


async def _waits_for_an_id(flow, tasks):
    await flow.wait("0123abcd")


async def _starts_itself(flow, tasks):
    await flow.result(flow.start(tasks["endless"]))


async def _starts_no_task(flow, tasks):
    flow.start(print)


async def _starts_a_huge_list(flow, tasks):
    flow.start(tasks["each"].using(over=range(10**7)))


async def _starts_without_a_list(flow, tasks):
    await flow.wait(flow.start(tasks["each"]))


async def _wants_a_huge_result(flow, tasks):
    handle = flow.start(tasks["huge"])
    assert (await flow.wait(handle)).status == "complete"
    await flow.result(handle)


async def _gathers_waits(flow, tasks):
    await asyncio.gather(*[flow.wait(flow.start(tasks["write"], "never")) for _ in range(2)])


@pytest.mark.long
@pytest.mark.parametrize(
    ("mistake", "said"),
    [
        (_waits_for_a_rolled_back_start, "start of write was rolled back with its batch"),
        (_waits_for_anothers_handle, "a handle from another flow"),
        (_waits_for_an_id, "only for a handle from its own flow.start"),
        (_starts_itself, "went past a depth of 10"),
        (_starts_no_task, "takes one of this app's tasks"),
        (_starts_a_huge_list, "over a batch's limit of 512 KB"),
        (_starts_without_a_list, "each has no list"),
        (_wants_a_huge_result, "over a flow's limit of 256 KB"),
        (_gathers_waits, "start each task with flow.start"),
    ],
)
def test_a_mistake_with_a_start_is_named_and_earlier_commits_stay(
    app, kit, write, broken, mistake, said
):
    @app.bulk
    def each(ctx, number: int): ...

    @app.action
    def huge(ctx) -> str:
        return "x" * 300_000

    @app.flow
    async def leaky(flow: Flow):
        _FOREIGN.append(flow.start(huge))

    @app.flow
    async def endless(flow: Flow):
        await flow.result(flow.start(endless))

    @app.flow
    async def faulty(flow: Flow):
        await flow.call(write, "kept")
        await mistake(flow, {task.name: task for task in (write, each, huge, leaky, endless)})

    broken.add("bad")
    assert said in kit.finish(faulty.start(), expect="failed").error
    assert texts(kit) == ["kept"]
