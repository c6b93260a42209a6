import threading
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import select

from corral import App, Context, Flow, InvalidInput, Next, WrongState
from corral.engine import jobs
from corral.engine.activity import Activity
from corral.engine.worker import WorkerState
from corral.model.contract import ActivityInput
from corral.model.schedules import CHAIN_PREFIX, Timing
from corral.runtime.presence import Presence
from corral.runtime.reconciling import Reconciler
from corral.store import lines
from corral.store.claims import Taken
from corral.store.runs import Fenced
from tests.shop import Account, Base, Entry, balances, open_accounts, texts
from tests.support import on_both, on_postgres, until

PARIS = ZoneInfo("Europe/Paris")
HOUR, DAY = timedelta(hours=1), timedelta(days=1)


def release(bad_night=None, **schedule):
    """One release of an app, with the schedule "nightly" if it is given any options."""
    app = App()

    @app.action
    def report(ctx: Context, text: str = "") -> None:
        if ctx.scheduled_at.astimezone(PARIS).date() == bad_night:
            raise ValueError("a bad night")
        ctx.session.add(Entry(text=text or ctx.scheduled_at.isoformat()))

    if schedule:
        app.schedule("nightly", report, **schedule)
    return app


class Deployed:
    """A worker's own parts on a real database, moved by hand so that a test decides their order."""

    def __init__(self, database, at=None, **schedule):
        self.app = app = release(**schedule)
        app.bind(database)
        if at:
            self.set_clock(at)
        self.state = WorkerState(app.registry, app.binding.db)
        self.presence, self.reconciler = Presence(self.state, None), Reconciler(self.state)
        self.presence.sign_in()
        self.reconciler.round()

    def set_clock(self, time):
        self.app.clock.ahead = (time - datetime.now(UTC)).total_seconds()

    def tick(self):
        activity = Activity(self.state, ActivityInput("", 0))
        with self.app.reading() as (db, connection):
            live = lines.live_workflows(db, connection)
        chains = [name for name, *_ in live if name.startswith(CHAIN_PREFIX)]
        for claim in jobs.claim_ready(activity, chains, activity.owner) if chains else ():
            jobs.work(activity, claim)

    def info(self):
        return self.app.get_schedule("nightly").info()

    def started(self):
        return [each.scheduled_at for each in reversed(self.app.list_runs())]


@pytest.fixture
def deploy(database):
    made = []
    yield lambda *args, **options: made.append(Deployed(database, *args, **options)) or made[-1]
    for each in made:
        each.app.binding.db.close()


@pytest.mark.long
def test_a_year_of_nights_has_one_run_each_through_failure_outages_and_a_change(database, corral):
    """Half past two is skipped by one of the year's clock changes, and repeated by the other."""
    today = datetime.now(PARIS).date()
    bad_night = today + 3 * DAY

    def noon(day):
        return datetime.combine(today + day * DAY, datetime.min.time(), PARIS) + 12 * HOUR

    def live(first, last, cron="30 2 * * *", **options):
        app = release(bad_night, cron=cron, tz="Europe/Paris", **options)
        app.clock.ahead = (noon(first) - datetime.now(UTC)).total_seconds()
        kit = corral(app, Base.metadata, database=database, time_skipping=True)
        kit.advance(noon(last) - app.now())
        found = app.list_runs(), app.get_schedule("nightly").info(), texts(kit)
        kit.close()
        return found

    live(1, 5)
    live(9, 11, missed="all")
    live(15, 17, missed="last")
    live(21, 23, missed="none")
    runs, info, written = live(23, 23 + 366, cron="30 2 * * 0-6")

    ticks = [each.scheduled_at.astimezone(PARIS) for each in reversed(runs)]
    days = [*range(2, 12), *range(15, 18), *range(22, 23 + 367)]
    assert [each.date() for each in ticks] == [today + day * DAY for day in days]
    assert {each.strftime("%H:%M") for each in ticks} == {"02:30", "03:00"}
    assert [each.scheduled_at for each in runs if each.status != "complete"] == [ticks[1]]
    assert [datetime.fromisoformat(each) for each in written] == [
        each.astimezone(UTC) for each in ticks if each.date() != bad_night
    ]
    skipped = [(s.reason, s.ticks, s.first.astimezone(PARIS).date()) for s in info.skipped]
    assert skipped == [("outage", 4, today + 18 * DAY), ("outage", 3, today + 12 * DAY)]


@on_both
def test_a_tick_starts_a_run_of_any_kind_outside_the_apps_around(app, skipping):
    wrapped = set()

    @app.around
    def note(work):
        wrapped.add(work.task)
        yield

    @app.bulk(over=select(Account))
    def add(ctx: Context, account: Account, amount: int) -> None:
        account.balance += amount

    @app.queue("ledger", key="who").task
    def post(ctx: Context, who: str) -> None:
        ctx.session.add(Entry(text=who))

    @app.chain
    def step(ctx: Context) -> Next | None:
        ctx.session.add(Entry(text="chain"))
        return None

    @app.flow
    async def close(flow: Flow) -> None:
        pass

    open_accounts(skipping, 2)
    app.schedule("add", add.using(concurrency=1, in_order=True), every=DAY, args={"amount": 5})
    app.schedule("post", post, every=DAY, args={"who": "ann"})
    app.schedule("step", step, every=DAY)
    app.schedule("close", close, every=DAY)
    skipping.advance(2 * DAY)
    assert balances(skipping) == [10, 10]
    assert sorted(texts(skipping)) == ["ann", "ann", "chain", "chain"]
    assert [each.last_run.status for each in app.list_schedules()] == ["complete"] * 4
    assert wrapped == {"add", "post", "step", "close"}
    assert len(app.list_runs()) == 8


def test_a_tick_is_skipped_and_recorded_while_the_run_before_it_goes_on(app, kit):
    @app.flow
    async def slow(flow: Flow) -> None:
        await flow.wait_for("go", bool)

    schedule = app.schedule("slow", slow, every=1)
    kit.work()
    skipped = until(lambda: [each for each in schedule.info().skipped if each.ticks > 1])[0]
    [first] = app.list_runs()
    assert (skipped.reason, skipped.detail) == ("overlap", first.id)
    app.get_run(first.id).send("go", True)
    until(lambda: len(app.list_runs()) == 2)


@on_postgres
def test_workers_that_race_start_each_tick_once(deploy):
    start = datetime(2030, 1, 1, tzinfo=UTC)
    workers = [deploy(start, every=HOUR, missed="all", overlap=True) for _ in range(4)]

    def race(worker):
        worker.set_clock(start + 30.5 * HOUR)
        while len(worker.started()) < 30:
            try:
                worker.reconciler.round()
                worker.tick()
            except (Fenced, Taken):
                pass

    threads = [threading.Thread(target=race, args=[each]) for each in workers]
    for each in threads:
        each.start()
    for each in threads:
        each.join()
    assert workers[0].started() == [start + n * HOUR for n in range(1, 31)]


@on_both
def test_a_changed_expression_applies_from_the_deploy_and_makes_up_nothing(deploy):
    start = datetime(2030, 1, 1, 3, tzinfo=UTC)
    deploy(start, cron="0 2 * * *", missed="all")
    new = deploy(start + 20.5 * HOUR, cron="0 * * * *", missed="all", overlap=True)
    new.tick()
    assert new.started() == []
    new.set_clock(start + 21.5 * HOUR)
    new.tick()
    assert new.started() == [start + 21 * HOUR]


@on_both
def test_an_old_worker_brings_back_no_old_definition_until_the_new_ones_have_gone(deploy):
    old = deploy(cron="0 1 * * *")
    new = deploy(cron="0 2 * * *")
    old.reconciler.round()
    restarted = deploy(cron="0 1 * * *")
    assert restarted.info().cron == "0 2 * * *"
    new.presence.sign_out()
    old.reconciler.round()
    assert old.info().cron == "0 2 * * *"
    restarted.reconciler.round()
    assert old.info().cron == "0 1 * * *"
    assert deploy(cron="0 2 * * *").info().cron == "0 2 * * *"


@on_both
def test_a_schedule_that_left_the_code_stops_and_no_old_worker_revives_it(deploy):
    old = deploy(every=HOUR)
    new = deploy()
    assert new.info().status == "active"
    old.presence.sign_out()
    new.reconciler.round()
    late = deploy(every=HOUR)
    late.set_clock(datetime.now(UTC) + DAY)
    late.tick()
    assert (late.info().status, late.info().next_ticks, late.started()) == ("removed", [], [])
    with pytest.raises(WrongState, match="not in the code"):
        new.app.get_schedule("nightly").start_now()


@on_both
def test_a_pause_survives_a_deploy_and_its_ticks_are_not_made_up(deploy):
    start = datetime(2030, 1, 1, 0, 30, tzinfo=UTC)
    deploy(start, every=HOUR).app.get_schedule("nightly").pause()
    new = deploy(start + DAY, every=HOUR, missed="all", args={"text": "new"})
    new.tick()
    assert (new.info().status, new.started()) == ("paused", [])
    schedule = new.app.get_schedule("nightly")
    schedule.resume()
    new.tick()
    assert new.started() == []
    new.set_clock(start + DAY + HOUR)
    new.tick()
    assert new.started() == [start + DAY + HOUR / 2]
    extra = schedule.start_now()
    assert (new.info().last_run.id, extra.info().args) == (extra.id, {"text": "new"})


def test_a_tick_whose_run_cannot_start_is_recorded_and_the_next_comes(app, skipping, tmp_path):
    @app.bulk
    def load(ctx: Context, row: dict) -> None:
        ctx.session.add(Entry(text=row["text"]))

    schedule = app.schedule("load", load.using(over=tmp_path / "in.csv", in_order=True), every=DAY)
    skipping.advance(2 * DAY)
    info = schedule.info()
    assert (info.failures_in_a_row, info.skipped[0].reason) == (2, "error")
    assert "in.csv" in info.skipped[0].detail
    (tmp_path / "in.csv").write_text("text,n\nhello,1\n")
    skipping.advance(DAY)
    assert (texts(skipping), schedule.info().failures_in_a_row) == (["hello"], 0)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"cron": "61 * * * *"}, "not a usable cron expression"),
        ({"cron": "0 0 30 2 *"}, "not a usable cron expression"),
        ({"cron": 5}, "not a usable cron expression"),
        ({"cron": "0 2 * * *", "tz": "Mars/Base"}, "not a time zone"),
        ({"cron": "0 2 * * *", "every": 60}, "either cron or every"),
        ({"missed": "all"}, "either cron or every"),
        ({"every": 0}, "at least 1 second"),
        ({"every": 60, "tz": "Europe/Paris"}, "use cron"),
        ({"every": 60, "args": {"txt": "a"}}, "txt"),
        ({"every": 60, "args": {"text": date(2030, 1, 1)}}, "text"),
        ({"every": 60, "missed": "some"}, "missed must be"),
    ],
)
def test_a_bad_schedule_is_refused_where_it_is_declared(options, said):
    with pytest.raises(InvalidInput, match=said):
        release(**options)


def test_a_repeated_name_and_a_task_that_cannot_be_scheduled_are_refused():
    app = release(every=60)
    report, listless = app.get_task("report"), app.bulk(name="listless")(lambda ctx, item: None)
    for name, task, said in [
        ("nightly", report, "already has a schedule"),
        ("other", report.using(dedupe_key="once"), "can't have dedupe_key"),
        ("other", release().get_task("report"), "a task of this app"),
        ("other", listless, "has no list"),
        ("other", listless.using(over=iter([1])), "can't be a stream"),
    ]:
        with pytest.raises(InvalidInput, match=said):
            app.schedule(name, task, every=60)
    assert list(app.registry.schedules) == ["nightly"]


@given(st.floats(1, 90), st.integers(0, 600), st.integers(0, 5))
def test_counting_the_ticks_of_a_period_gives_what_walking_them_does(every, seconds, keep):
    timing, start = Timing(None, every, "UTC"), datetime(2030, 1, 1, tzinfo=UTC)
    end, walked = start + timedelta(seconds=seconds), []
    while (tick := timing.after(walked[-1] if walked else start)) <= end:
        walked.append(tick)
    lost, kept = walked[: max(0, len(walked) - keep)], walked[max(0, len(walked) - keep) :]
    span, found = timing.between(start, end, keep)
    assert (span, list(found)) == ((lost[0], lost[-1], len(lost)) if lost else None, kept)


def test_every_call_of_a_scheduled_flow_or_paced_run_has_the_tick(app, kit):
    seen = []
    note = app.action(name="note")(lambda ctx: seen.append(ctx.scheduled_at))
    each = app.bulk(name="each", interval=0.1)(lambda ctx, item: seen.append(ctx.scheduled_at))

    @app.flow
    async def twice(flow: Flow) -> None:
        await flow.call(note)
        await flow.call(note)

    for name, task in {"flow": twice, "paced": each.using(over=[1, 2])}.items():
        seen.clear()
        schedule = app.schedule(name, task, cron="0 0 29 2 *")
        kit.work()
        until(lambda schedule=schedule: schedule.info().status == "active")
        kit.finish(schedule.start_now())
        assert (len(seen), len(set(seen))) == (2, 1)


def test_the_order_of_a_set_makes_no_new_version():
    def version(numbers):
        app = App()

        @app.action
        def report(ctx: Context, numbers: set[int]) -> None: ...

        app.schedule("nightly", report, every=DAY, args={"numbers": numbers})
        return app.registry.schedules["nightly"].declaration.version

    one, other = {0, 8}, {8, 0}
    assert list(one) != list(other)
    assert version(one) == version(other) != version({0})


def test_a_pause_of_its_chain_is_a_pause_of_the_schedule(app, kit):
    schedule = app.schedule("often", app.action(name="nothing")(lambda ctx: None), every=DAY)
    kit.work()
    chain = until(lambda: kit.scalars("SELECT chain FROM corral_schedules"))
    app.get_run(chain[0]).pause()
    until(lambda: schedule.info().status == "paused")
    schedule.resume()
    assert schedule.info().status == "active"
    assert kit.scalars("SELECT chain FROM corral_schedules") != chain
