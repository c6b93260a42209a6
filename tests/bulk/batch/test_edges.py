"""Lists under hooks, unusual indexes, and handlers that change the list itself."""

import pytest
from sqlalchemy import event, select

from corral.store import outcomes
from tests.bulk.batch.calls import Calls
from tests.bulk.production import execute
from tests.shop import Account, Entry, numbers
from tests.support import on_both, until


@on_both
def test_a_list_that_moved_a_flag_under_a_partial_unique_index_is_left_whole(hooked):
    @hooked.app.bulk(over=select(Entry), batch=3, undoable=True)
    def move(ctx, entries: list[Entry]) -> None:
        for entry in reversed(entries):
            entry.number = int(entry.id == 1)
            ctx.session.flush()

    hooked.add(*(Entry(id=n, text="same", number=int(n == 3)) for n in (1, 2, 3)))
    execute(hooked, "CREATE UNIQUE INDEX one ON entry (text) WHERE number = 1")
    hooked.finish(run := move.start())
    execute(hooked, "UPDATE entry SET number = 7 WHERE id = 3")
    hooked.finish(run.undo(), expect="failed")
    assert numbers(hooked) == [1, 0, 7]


def test_a_hook_that_limits_each_select_hides_no_item(stocked):
    @event.listens_for(stocked.sessions, "do_orm_execute")
    def limit(state):
        state.statement = state.statement.limit(4)

    @stocked.app.bulk(batch=6)
    def look(ctx, accounts: list[Account]) -> None: ...

    assert stocked.run(look.using(over=range(1, 7))).done == 6


def test_a_list_keeps_its_key_when_an_item_that_failed_alone_is_retried_too(stocked, request):
    calls, is_broken = Calls(), True

    def decrypt(account, _):
        assert not (is_broken and account.id == 2)

    @stocked.app.bulk(batch=4)
    def send(ctx, accounts: list[Account]) -> None:
        calls.note(ctx, accounts)
        if is_broken:
            raise ConnectionError

    event.listen(Account, "load", decrypt)
    request.addfinalizer(lambda: event.remove(Account, "load", decrypt))
    stocked.finish(run := send.using(over=range(1, 5)).start(), expect="failed")
    is_broken = False
    run.retry()
    assert stocked.finish(run).done == 4
    assert calls[0].key in [each.key for each in calls[1:]]


@pytest.mark.parametrize("change", [list.sort, list.pop])
def test_results_are_refused_if_the_handler_has_changed_its_list(app, kit, change):
    @app.bulk(over=[3, 1, 2], batch=4, keep_results=True)
    def double(ctx, items: list[int]) -> list[int]:
        doubled = [2 * each for each in sorted(items)]
        change(items)
        return doubled

    kit.finish(run := double.start(), expect="failed")
    assert "has changed its list" in run.failures()[0].error


def test_the_next_items_of_a_paused_run_are_those_after_its_last_list(app, kit):
    @app.bulk(over=range(10), batch=3, concurrency=1)
    def stop(ctx, numbers: list[int]) -> None:
        app.get_run(ctx.run_id).pause()

    run = stop.start()
    kit.work()
    until(lambda: run.info().done == 3)
    assert [each.item for each in outcomes.scheduled(app.binding.db, run.id, 0, 2)] == [3, 4]
