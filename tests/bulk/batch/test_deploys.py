"""A deploy changes `batch` under a run."""

import pytest

from corral import App, Context
from tests.bulk.batch.calls import Calls
from tests.shop import Base


def release(calls, batch, most):
    """The app with another `batch`. Its service takes up to `most` items."""
    app = App()

    def send(ctx: Context, items) -> None:
        items = calls.note(ctx, items if batch else [items]).items
        assert len(items) <= most

    return app, app.bulk(**({"batch": batch} if batch else {}))(send)


@pytest.mark.parametrize(
    ("before", "after", "sizes"), [(4, 8, [4] * 2), (None, 8, [1] * 8), (4, None, [1] * 8)]
)
def test_a_run_keeps_its_lists_through_a_deploy(corral, database, before, after, sizes):
    calls = Calls()
    (old, send), (new, _) = release(calls, before, 8), release(calls, after, 8)
    corral(old, Base.metadata, database=database)
    run = send.using(over=range(8)).start()
    corral(new, Base.metadata, database=database).finish(new.get_run(run.id))
    assert [len(each.items) for each in calls] == sizes


def test_a_retry_takes_up_a_smaller_batch(corral, database):
    calls = Calls()
    (old, send), (new, _) = release(calls, 5, 3), release(calls, 3, 3)
    corral(old, Base.metadata, database=database)
    started = send.using(over=range(8)).start()
    kit, run = corral(new, Base.metadata, database=database), new.get_run(started.id)
    assert kit.finish(run, "failed").done == 3
    run.retry()
    kit.finish(run)
    assert calls.lists() == [[0, 1, 2], [0, 1, 2, 3, 4], [3, 4], [5, 6, 7]]
    assert calls.keys_name_their_lists()
