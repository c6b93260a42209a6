"""An app gets `tenant=` with work in flight. Its former code stays, as in a rolling deploy."""

import dataclasses
import random
from datetime import timedelta

import pytest

from corral import App, InvalidInput, Retry, RunNotFound
from corral.engine import adopting
from corral.model import naming, timing
from corral.ops import steering
from corral.ops.audit import Actor
from corral.store import adoption, events, lines, requests
from tests.released import tasks as released
from tests.released.test_released import RELEASES, restored
from tests.shop import Base, Entry, numbers, texts
from tests.support import Gate, on_both, on_postgres, until
from tests.tenancy import acting_for, of, tenant

DAY = timedelta(days=1)
each_past = pytest.mark.parametrize("carried", [True, False], ids=["carried", "nothing"])


class Code:
    """One version of the app. Its jobs write their number, and their key as text."""

    def __init__(self, app, mishaps, key, database_only, **rules):
        self.app, self.queue = app, app.queue("wallet", key=key, **rules)

        @self.queue.task(database_only=database_only, needs_tenant=False)
        def post(ctx, user_id: int, number: int) -> None:
            mishaps.pop(number, lambda: None)()
            ctx.session.add(Entry(number=number, text=str(user_id)))

        @app.action
        def hook(ctx, amount: int) -> int:
            return amount

        self.task, self.hook = post, hook

    def post(self, whose, number, user_id=9, **options):
        with acting_for(whose):
            return self.task.using(**options).start(user_id, number)


@pytest.fixture
def mishaps():
    """By a job's number, what its next call does first."""
    return {}


@pytest.fixture
def deploy(database, corral, mishaps, monkeypatch):
    """Gives the code from before and after, each with a kit on the one database."""
    monkeypatch.setattr(timing, "WORKER_BEAT", 0.5)

    def deploy(carried=True, key="user_id", database_only=False, **rules):
        apps = App(carry=[tenant] * carried), App(tenant=tenant)
        versions = [Code(app, mishaps, key, database_only, **rules) for app in apps]
        for code in versions:
            code.kit = corral(code.app, Base.metadata, database=database)
        return versions

    return deploy


def raising(error):
    def mishap():
        raise error

    return mishap


def work_until(code, condition):
    """Runs a worker of its own, which has stopped when this returns."""
    with code.app.worker():
        until(condition)


@pytest.fixture(autouse=True)
def _temporal(corral_temporal, _clean_environment, monkeypatch):
    monkeypatch.setenv("TEMPORAL_ADDRESS", corral_temporal.options["target_host"])


def finish(new, runs):
    for run in runs:
        new.kit.finish(new.app.get_run(run.id))
    return numbers(new.kit)


@pytest.mark.long
@on_both
@each_past
@pytest.mark.parametrize("key", ["user_id", None])
def test_old_and_new_processes_start_jobs_into_one_order(deploy, carried, key):
    old, new = deploy(carried, key)
    runs = [code.post("acme", n) for n, code in enumerate([old, old, new, old, new, new, old, new])]
    assert finish(new, runs) == list(range(8))


@on_both
@each_past
def test_the_newest_job_goes_first_whoever_started_it(deploy, carried):
    old, new = deploy(carried, newest_first=True)
    runs = [code.post("acme", n) for n, code in enumerate([old, old, new, old, new])]
    assert finish(new, runs) == [4, 3, 2, 1, 0]


@pytest.mark.long
@on_both
@each_past
def test_a_head_that_waits_for_a_retry_stays_in_front(deploy, mishaps, carried):
    old, new = deploy(carried)
    mishaps[0] = raising(Retry(after=DAY))
    runs = [old.post("acme", 0), old.post("acme", 1)]
    work_until(old, lambda: runs[0].info().scheduled_at > old.app.now() + DAY / 2)
    runs.append(new.post("acme", 2))
    assert finish(new, [new.post("acme", 50, user_id=8)]) == [50]
    new.kit.settle()
    new.app.get_run(runs[0].id).reschedule(new.app.now())
    assert finish(new, runs) == [50, 0, 1, 2]


@on_both
@each_past
def test_a_failed_job_holds_its_line_and_no_other_tenants_if_it_is_known(deploy, mishaps, carried):
    old, new = deploy(carried, on_failure="hold")
    mishaps[0] = raising(ValueError("broken"))
    runs = [old.post("acme", 0), old.post("acme", 1)]
    work_until(old, lambda: runs[0].info().status == "failed")
    runs.append(new.post("acme", 2))
    other = new.post("zeta", 50)
    finish(new, [other] * carried)
    new.kit.settle()
    assert numbers(new.kit) == [50] * carried
    new.app.get_run(runs[0].id).retry()
    assert finish(new, [*runs, other]) in (
        [[50, 0, 1, 2]] if carried else [[0, 1, 2, 50], [0, 1, 50, 2]]
    )


@on_both
@each_past
def test_a_job_that_is_due_later_holds_nothing_up_and_joins_when_it_is_due(deploy, carried):
    old, new = deploy(carried)
    later = old.post("acme", 0, after=DAY)
    assert finish(new, [old.post("acme", 1), new.post("acme", 2), old.post("acme", 3)]) == [1, 2, 3]
    with acting_for("acme"):
        new.queue.pause(9)
        runs = [new.post("acme", 4)]
    new.app.get_run(later.id).reschedule(new.app.now())
    with acting_for("acme"):
        runs += [later, new.post("acme", 5)]
        new.queue.resume(9)
    assert finish(new, runs) == [1, 2, 3, 4, 0, 5]


@on_postgres
@each_past
def test_no_job_begins_beside_one_that_is_under_way(deploy, mishaps, carried):
    old, new = deploy(carried)
    mishaps[0] = (gate := Gate()).hold
    runs = [new.post("acme", 0)]
    new.kit.work()
    gate.await_arrival()
    try:
        runs.append(old.post("acme", 1))
        assert finish(new, [new.post("acme", 50, user_id=8)]) == [50]
    finally:
        gate.open()
    assert finish(new, runs) == [50, 0, 1]


@on_both
def test_a_line_with_jobs_of_no_tenant_keeps_their_places(deploy):
    old, new = deploy()
    starts = [(old, "acme"), (old, None), (new, "acme"), (old, "acme"), (old, None), (new, "acme")]
    runs = [code.post(whose, n) for n, (code, whose) in enumerate(starts)]
    assert finish(new, runs) == list(range(6))


@on_both
@each_past
def test_a_finished_old_job_that_is_retried_gets_its_old_place(deploy, mishaps, carried):
    old, new = deploy(carried)
    mishaps[0] = raising(ValueError("broken"))
    failed = old.post("acme", 0)
    work_until(old, lambda: failed.info().status == "failed")
    new.kit.work()
    until(lambda: not carried or new.app.list_runs(tenant="acme"))
    new.queue.pause()
    later = new.post("acme", 1)
    with acting_for("acme" if carried else None):
        new.app.get_run(failed.id).retry()
    new.queue.resume()
    assert finish(new, [failed, later]) == [0, 1]


@on_both
@each_past
@pytest.mark.parametrize("has_jobs", [True, False])
def test_a_paused_line_stays_paused_until_its_tenant_resumes_it(deploy, carried, has_jobs):
    old, new = deploy(carried)
    earlier = old.post("acme", 0), old.post("zeta", 50)
    if not has_jobs:
        for job in earlier:
            job.cancel()
    old.queue.pause(9)
    own, other = new.post("acme", 1), new.post("zeta", 51)
    new.kit.work()
    until(
        lambda: (
            all(job.info().status == "paused" for job in (own, other)) or (has_jobs and not carried)
        )
    )
    assert finish(new, [new.post("acme", 99, user_id=8)]) == [99]
    with acting_for("acme"):
        new.queue.resume(9)
    done = finish(new, [own])
    assert [n for n in done if n < 50] == [0, 1][not has_jobs :]
    if carried or not has_jobs:
        assert (other.info().status, 50 in done) == ("paused", False)


def test_a_tenant_that_resumes_an_idle_line_leaves_the_others_paused(deploy):
    old, new = deploy()
    for job in old.post("acme", 0), old.post("zeta", 50):
        job.cancel()
    old.queue.pause(9)
    with acting_for("acme"):
        new.queue.resume(9)
    jobs = new.post("acme", 1), new.post("zeta", 51)
    assert [job.info().status for job in jobs] == ["pending", "paused"]


def test_a_tenant_resumes_only_its_own_part_of_a_terminated_line_with_no_key(deploy):
    old, new = deploy(key=None)
    for job in old.post("acme", 0), old.post("zeta", 50):
        job.cancel()
    with (db := old.app.binding.db).write() as connection:
        requests.pause_terminated(db, connection, "wallet", "execution", old.app.now())
    for resumed, expected in ("acme", "paused"), ("zeta", "pending"):
        with acting_for(resumed):
            new.queue.resume()
        jobs = new.post("acme", 1), new.post("zeta", 51)
        assert [job.info().status for job in jobs] == ["pending", expected]


def test_an_operator_can_lift_a_pause_from_before(deploy):
    old, new = deploy(carried=False)
    queue = (strict := App(new.kit.engine, tenant=tenant)).queue("wallet", key="user_id")
    job = old.post("acme", 0)
    old.queue.pause(9)
    queue.resume(9)
    assert job.info().status == "pending"
    with pytest.raises(InvalidInput, match="Each tenant has its own line"):
        queue.resume(9)
    strict.binding.db.close()


@on_both
def test_dedupe_keys_are_kept_and_become_each_tenants_own(deploy):
    old, new = deploy()
    first = of("acme", old.hook).using(dedupe_key="evt").start(5)
    once = new.hook.using(dedupe_key="evt")
    other = of("zeta", once).start(5)
    for _ in ("before a worker has adopted the run", "after"):
        assert of("acme", once).start(5).id == first.id != other.id == of("zeta", once).start(5).id
        with pytest.raises(InvalidInput, match=first.id):
            of("acme", once).start(6)
        new.kit.work()
        until(lambda: new.app.list_runs(tenant="acme"))


@on_both
def test_the_dedupe_key_of_a_run_of_no_known_tenant_stops_only_the_same_work(deploy):
    old, new = deploy(carried=False)
    first, once = old.hook.using(dedupe_key="evt").start(5), new.hook.using(dedupe_key="evt")
    assert of("acme", once).start(5).id == first.id
    assert of("zeta", once).start(6).id != first.id


@on_both
def test_old_runs_show_to_their_tenant_once_a_worker_has_adopted_them(deploy):
    old, new = deploy()
    many = of("acme", old.hook).using(after=DAY).start_many([{"amount": 1}] * 3)
    steering.steer(old.app, Actor("Ada", "a test"), steering.VERBS["cancel"], many[0].id)
    strays = [of(whose, old.hook).start(1) for whose in (None, "zeta", "", ["no", "name"], 7)]
    with acting_for("acme"):
        assert new.app.list_runs() == []
        new.kit.work()
        until(lambda: {run.id for run in new.app.list_runs()} == {run.id for run in many})
        assert [each.who for each in new.app.read(events.latest, None, 9)] == ["Ada"]
        new.app.get_run(many[1].id).cancel()
        for stray in strays:
            with pytest.raises(RunNotFound):
                new.app.get_run(stray.id)
    finish(new, strays)
    until(lambda: [run.info().tenant for run in strays] == [None, "zeta", None, None, "7"])


@pytest.mark.long
@on_both
def test_a_worker_without_tenants_leaves_a_tenants_runs_and_says_why(deploy):
    old, new = deploy()
    runs = [new.post("acme", 0), of("acme", new.hook).start(1)]
    why = "a worker whose App has tenant="
    work_until(old, lambda: all(run.info().waiting_for == why for run in runs))
    assert [run.info().workload.calls for run in runs] == [0, 0]
    assert finish(new, runs) == [0]


@pytest.mark.long
@on_both
@each_past
@pytest.mark.parametrize("database_only", [False, True], ids=["alone", "shared"])
def test_a_random_mix_keeps_each_tenants_order(deploy, mishaps, carried, database_only):
    old, new = deploy(carried, database_only=database_only)
    draw, started, runs = random.Random(f"{carried} {database_only}"), {}, []
    for number in range(80):
        if number == 50:
            new.kit.work()
        code = old if number < 20 or draw.random() < 0.3 else new
        whose, user_id = draw.choice(["acme", "zeta", "a/tenant=b"]), draw.randrange(3)
        if draw.random() < 0.1:
            mishaps[number] = raising(Retry(after=0.05))
        started.setdefault((whose, user_id), []).append(number)
        runs.append(code.post(whose, number, user_id))
    done = finish(new, runs)
    assert {line: [n for n in done if n in its] for line, its in started.items()} == started


@on_both
def test_a_line_that_is_divided_just_after_a_look_keeps_its_order(deploy, monkeypatch):
    old, new = deploy()
    runs = [old.post("acme", 0), old.post("acme", 1), new.post("acme", 2)]
    with new.app.writing(None) as (db, connection):  # Only the tenant's own line is woken.
        connection.execute(db.tables.outbox.delete().filter_by(tenant=""))
    look = lines.waits_for_undivided

    def divide_first(db, line, now):
        adoption.divide(db, naming.undivided(line), lambda context: "acme")
        return look(db, line, now)

    monkeypatch.setattr(adopting, "adopt_some", lambda worker: False)
    monkeypatch.setattr(lines, "waits_for_undivided", divide_first)
    assert finish(new, runs) == [0, 1, 2]


@on_both
def test_the_released_database_is_adopted(database, corral, monkeypatch):
    app = released.app
    kit = restored(RELEASES[1], database, corral)
    monkeypatch.setattr(app.registry, "tenant", released.tenant)
    rules = app.registry.queues["ledger"]
    monkeypatch.setitem(app.registry.queues, "ledger", dataclasses.replace(rules, has_tenants=True))
    (failed,) = app.list_runs(task="post", status="failed")
    before = len(texts(kit))
    with acting_for("acme", released.tenant):
        job = released.post.start(failed.key, 4)
        kit.work()
        signing = app.get_run(until(lambda: app.list_runs(task="sign"))[0].id)
        assert app.list_runs(task="close_all") == []
    kit.settle()
    assert job.info().status == "pending"
    app.get_run(failed.id).retry()
    kit.finish(job)
    assert [text for text in texts(kit)[before:] if "job" in text] == ["job 2", "job 3", "job 4"]
    with acting_for("acme", released.tenant):
        assert kit.finish(signing.undo()).tenant == "acme"


@on_postgres
def test_debounced_jobs_stay_in_the_line_of_the_call_that_serves_them(database, corral):
    gate, old, new = Gate(), App(carry=[tenant]), App(tenant=tenant)
    kit = corral(old, Base.metadata, database=database)
    corral(new, Base.metadata, database=database)

    @old.queue("search", key="key").task(debounce=0.01)
    def index(ctx, key: int):
        gate.hold()

    with acting_for("a"):
        jobs = [index.start(1) for _ in range(3)]
    kit.work()
    gate.await_arrival()
    adoption.adopt_some(new.binding.db, lambda context: "a")
    gate.open()
    assert [job.wait(60).status for job in jobs] == ["complete"] * 3
