import asyncio
import itertools
from datetime import timedelta

import pytest
from sqlalchemy import select

from corral import InvalidInput, Retry
from corral.model.faults import Fault
from corral.model.options import Settings
from tests.shop import Account, open_accounts
from tests.support import on_both


class Busy(TimeoutError):
    pass


ERRORS = {"passing": Busy, "fatal": ValueError}


@pytest.fixture
def calls():
    return []


@pytest.mark.long
@pytest.mark.parametrize("kind", ["action", "job", "chain", "bulk", "batch", "flow"])
@on_both
def test_only_the_listed_exceptions_earn_another_attempt(app, kit, calls, kind):
    options = {"retries": 2, "retry_on": (KeyError, TimeoutError), "backoff": (0.01, 0.02)}

    def call(ctx, error: str):
        calls.append(error)
        raise ERRORS[error]

    def for_item(ctx, item, error: str):
        call(ctx, error)

    def for_list(ctx, items: list[Account], error: str):
        call(ctx, error)

    async def script(flow, error: str):
        flow.do(action, error)

    action = app.action(name="in_flow")(call)
    task = {
        "action": lambda: app.action(**options)(call),
        "job": lambda: app.queue("jobs").task(**options)(call),
        "chain": lambda: app.chain(**options)(call),
        "bulk": lambda: app.bulk(over=[1], **options)(for_item),
        "batch": lambda: app.bulk(over=select(Account), batch=5, **options)(for_list),
        "flow": lambda: app.flow(**options)(script),
    }[kind]()
    open_accounts(kit, 5)
    for error in ERRORS:
        kit.finish(task.start(error), expect="failed")
    assert calls == ["passing"] * 3 + ["fatal"]


def test_retry_needs_no_listing_and_a_group_counts_if_all_of_it_does(app, kit, calls):
    @app.action(retries=5, retry_on=TimeoutError, backoff=(0.01, 0.01))
    async def call(ctx):
        async def fail(error):
            raise error

        calls.append(ctx.attempt)
        if ctx.attempt == 1:
            raise Retry
        async with asyncio.TaskGroup() as group:
            group.create_task(fail(Busy))
            group.create_task(fail(Busy if ctx.attempt == 2 else ValueError))

    kit.finish(call.start(), expect="failed")
    assert calls == [1, 2, 3]


@on_both
def test_the_waits_double_up_to_the_longest(app, skipping):
    @app.action(retries=4, backoff=(1, 2))
    def call(ctx):
        raised.append(app.now())
        raise Busy

    raised, due = [], []
    run = call.using(backoff=(100, timedelta(minutes=10))).start()
    for _ in range(4):
        due.append(skipping.settle())
        skipping.advance(due[-1] - app.now() + timedelta(seconds=1))
    assert run.info().status == "failed"
    waits = [(end - began).total_seconds() for began, end in zip(raised, due, strict=False)]
    bounds = [(100, 125), (200, 250), (400, 500), (480, 600)]
    assert all(least <= wait < most + 20 for wait, (least, most) in zip(waits, bounds, strict=True))


def test_the_jitter_spreads_failures_and_stays_within_the_bounds():
    settings = Settings.of({"retries": 10**9, "backoff": (2, 300)})
    faults = [Fault.of(Busy(), str) for _ in range(50)]
    for attempt in itertools.chain(range(1, 12), [10**6]):
        waits = {fault.wait(attempt, settings) for fault in faults}
        assert len(waits) == 50
        assert 2 <= min(waits) < max(waits) <= 300


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"retry_on": "TimeoutError"}, "retry_on must be an exception class"),
        ({"retry_on": (TimeoutError(),)}, "retry_on must be an exception class"),
        ({"backoff": 5}, "backoff must be the first wait and the longest"),
        ({"backoff": (0, 5)}, "must be above 0"),
        ({"backoff": (9, 5)}, "at most the longest"),
        ({"expires": 0}, "expires must be above 0"),
    ],
)
def test_a_wrong_value_is_named(app, options, said):
    with pytest.raises(InvalidInput, match=said):
        app.action(**options)
