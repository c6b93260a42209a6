from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from corral import InvalidInput, Next, WrongState, next_cron
from tests.shop import Account, Entry, balances, numbers, open_accounts, texts
from tests.support import on_both, until


@on_both
def test_the_cap_counts_across_tasks_and_is_loud(app, kit, caplog):
    def report(ctx, info):
        ctx.session.add(Entry(text=f"{info.status} at {info.iterations}"))

    @app.chain(on_finish=report)
    def ping(ctx) -> Next:
        ctx.session.add(Entry(text="ping"))
        return pong.next()

    @app.chain(max_iterations=None)
    def pong(ctx) -> Next:
        ctx.session.add(Entry(text="pong"))
        return ping.next()

    run = ping.start()
    kit.finish(run, expect="capped")
    assert texts(kit) == ["ping", "pong"] * 5 + ["capped at 10"]
    assert [(log.levelname, log.run) for log in caplog.records if "cap of 10" in log.message] == [
        ("ERROR", run.id)
    ]
    with pytest.raises(WrongState, match="Raise it"):
        run.retry()
    run.retry(max_iterations=11)
    kit.finish(run, expect="capped")
    assert texts(kit)[11:] == ["ping", "capped at 11"]


def test_a_chain_that_ends_at_its_cap_is_complete(app, kit):
    @app.chain(max_iterations=3)
    def add(ctx, total: int) -> Next | int:
        return add.next(total + ctx.iteration) if ctx.iteration < 3 else total

    run = add.start(0)
    assert (kit.finish(run).iterations, run.result()) == (3, 3)


@on_both
def test_runs_that_start_runs_end_capped_past_the_depth(app, kit):
    @app.action
    def spawn(ctx):
        ctx.session.add(Entry())
        spawn.start()

    spawn.start()
    kit.settle()
    assert [run.status for run in app.list_runs()] == ["capped"] + ["complete"] * 11
    assert len(texts(kit)) == 11


def steps(expression, first, count, tz):
    found = [first]
    for _ in range(count):
        found.append(next_cron(expression, after=found[-1].astimezone(UTC), tz=tz))
    return [each.astimezone(ZoneInfo(tz)) for each in found[1:]]


@pytest.mark.parametrize(("cron", "month", "day"), [("30 2 * * *", 3, 14), ("30 1 * * *", 11, 7)])
def test_a_daily_step_comes_once_on_the_days_that_clocks_change(cron, month, day):
    first = datetime(2027, month, day - 2, 17, tzinfo=UTC)
    found = steps(cron, first, 3, "America/New_York")
    assert [each.day for each in found] == [day - 1, day, day + 1]


def test_the_last_day_of_each_month():
    found = steps("0 0 L * *", datetime(2028, 1, 31, tzinfo=UTC), 3, "UTC")
    assert [f"{each:%m-%d}" for each in found] == ["02-29", "03-31", "04-30"]


def test_a_monthly_chain_runs_three_years_and_its_user_changes_the_schedule(app, skipping):
    cron = {"now": "0 9 1 * *"}

    @app.chain(max_iterations=None)
    def statement(ctx) -> Next:
        ctx.session.add(Entry(text=f"{ctx.scheduled_at:%Y-%m-%d %H:%M}"))
        return statement.using(at=next_cron(cron["now"], after=ctx.scheduled_at)).next()

    year = app.now().year + 1
    run = statement.using(at=datetime(year, 1, 1, 9, tzinfo=UTC)).start()
    skipping.advance(datetime(year + 1, 6, 15, tzinfo=UTC) - app.now())
    info = run.info()
    assert (info.status, info.waiting_for) == ("pending", "its time")
    assert info.scheduled_at == datetime(year + 1, 7, 1, 9, tzinfo=UTC)
    until(lambda: not skipping.work().state.activities)
    cron["now"] = "0 9 1 */2 *"
    skipping.advance(datetime(year + 2, 12, 31, tzinfo=UTC) - app.now())
    months = [*range(18), *range(18, 36, 2)]
    assert texts(skipping) == [f"{year + n // 12}-{n % 12 + 1:02}-01 09:00" for n in months]


def test_a_months_sleep_can_be_paused_moved_and_cancelled(app, skipping):
    @app.chain
    def monthly(ctx) -> Next:
        ctx.session.add(Entry(number=ctx.iteration))
        return monthly.using(after=timedelta(days=30)).next()

    run = monthly.start()
    skipping.advance(timedelta(days=10))
    run.pause()
    skipping.advance(timedelta(days=100))
    assert (numbers(skipping), run.info().status) == ([1], "paused")
    run.resume()
    skipping.advance(timedelta(days=1))
    run.reschedule(app.now() + timedelta(days=2))
    skipping.advance(timedelta(days=3))
    run.cancel()
    skipping.advance(timedelta(days=100))
    assert (numbers(skipping), run.info().status) == ([1, 2, 3], "cancelled")


def test_a_further_attempt_keeps_the_steps_own_time(app, skipping):
    seen = []

    @app.chain(retries=2)
    def step(ctx):
        seen.append((ctx.scheduled_at, ctx.idempotency_key))
        assert ctx.attempt == 3

    skipping.run(step)
    assert (len(seen), len(set(seen))) == (3, 1)


@on_both
def test_no_step_commits_after_cancel_returns(app, kit):
    @app.chain(max_iterations=None)
    def spin(ctx) -> Next:
        ctx.session.get_one(Account, 1).balance += 1
        return spin.next()

    open_accounts(kit, 1)
    run = spin.start()
    for _ in range(5):
        goal = run.info().iterations + 30
        until(lambda: kit.work() and run.info().iterations > goal)  # noqa: B023
        run.cancel()
        at_cancel = balances(kit)
        until(lambda: not kit.work().state.activities)
        assert balances(kit) == at_cancel == [run.info().iterations]
        run.retry()


@on_both
def test_a_failed_step_stops_the_chain_and_retry_goes_on_from_it(app, kit):
    broken = {3}

    @app.chain
    def count(ctx, number: int) -> Next | None:
        ctx.session.add(Entry(number=number))
        assert number not in broken
        return count.next(number + 1) if number < 5 else None

    run = count.start(1)
    kit.finish(run, expect="failed")
    assert (numbers(kit), [each.item for each in run.failures()]) == ([1, 2], [{"number": 3}])
    broken.clear()
    run.retry()
    kit.finish(run)
    assert numbers(kit) == [1, 2, 3, 4, 5]


NOW = datetime(2027, 1, 1, tzinfo=UTC)


@pytest.mark.parametrize(
    ("mistake", "said"),
    [
        (lambda step, _: step.using(at=datetime(2030, 1, 1)).next(), "naive time"),
        (lambda step, _: next_cron("61 * * * *", after=NOW), "not a usable cron expression"),
        (lambda step, _: next_cron("0 0 31 2 *", after=NOW), "not a usable cron expression"),
        (lambda step, _: next_cron("* * * * *", after=NOW, tz="Mars/Olympus"), "not a time zone"),
        (lambda step, _: step.using(after=-1).next(), "negative"),
        (lambda step, _: step.using(max_iterations=0).next(), "whole number from 1"),
        (lambda step, other: other.next(), "not a chain task"),
        (lambda step, _: step.next() and None, "made but not returned"),
        (lambda step, _: step.next() and step.next(), "made but not returned"),
        (lambda step, _: step.next(surprise=1), "surprise"),
    ],
)
def test_a_mistake_in_a_step_is_named_and_rolls_it_back(app, kit, mistake, said):
    @app.action
    def other(ctx): ...

    @app.chain
    def step(ctx):
        ctx.session.add(Entry())
        ctx.session.flush()
        return mistake(step, other)

    assert said in kit.finish(step.start(), expect="failed").error
    assert texts(kit) == []


def test_a_cap_below_one_is_refused_where_it_is_defined(app):
    with pytest.raises(InvalidInput, match="max_iterations"):
        app.chain(max_iterations=0)
