"""What is due and overdue, and what `doctor` and the overview say of it."""

import html
import re
from contextvars import ContextVar
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from corral import App, Context, Flow, Retry
from corral.engine.worker import WorkerState
from corral.model import timing
from corral.ops import health
from corral.runtime.presence import Presence
from corral.store import debouncing, pending, runs
from tests.shop import Base
from tests.support import Gate, on_both, until
from tests.web.hosts import hosted


@pytest.fixture
def tasks(app):
    gate, scarce = Gate(), app.limit("scarce", rate=1 / 3600)

    ledger = app.queue("ledger", key="user", on_failure="hold")

    @ledger.task(retries=1)
    def post(ctx: Context, user: int, does: str = "") -> None:
        if does == "fail":
            raise ValueError("No credit")
        if does == "retry":
            raise Retry(after=3600)
        if does == "hold":
            gate.hold()

    @app.queue("calls").task(limit=scarce)
    def call(ctx: Context) -> None: ...

    @app.action
    def note(ctx: Context) -> None: ...

    @app.flow
    async def ask(flow: Flow) -> None:
        await flow.wait_for("answer", bool)

    return SimpleNamespace(post=post, call=call, note=note, ask=ask, gate=gate, ledger=ledger)


def late(task, minutes=60, **options):
    return task.using(at=datetime.now(UTC) - timedelta(minutes=minutes), **options)


def states(app):
    found = app.read(pending.counts, app.now(), app.registry.queues)
    return {(each.task, each.state): each.runs for each in found}


def doctor(app, check="overdue runs"):
    (found,) = health.checks(app, [check])
    assert found.ok == (found.says == "none")
    return found.says


def sign_in(app):
    """A worker that is alive, and takes no work."""
    Presence(WorkerState(app.registry, app.binding.db), None).sign_in()


@on_both
def test_doctor_says_by_task_how_many_for_how_long_and_what_to_do(app, tasks, kit):
    late(tasks.note, minutes=1).start()
    tasks.note.using(after=60).start()
    assert states(app) == {("note", "due"): 1, ("note", "later"): 1}
    assert doctor(app) == "none"

    late(tasks.post, minutes=120).start_many({"user": user % 7} for user in range(1200))
    first = late(tasks.note).start()
    posts, notes = doctor(app).splitlines()
    assert posts.startswith("1,200 runs of post are overdue, by up to 2.0 h.")
    assert notes.startswith("1 run of note is overdue, by 6")
    assert f"Run {first.id} waits for a worker: none is alive" in notes

    late(App(kit.engine).action(name="unknown")(lambda ctx: None), minutes=10).start()
    sign_in(app)
    posts, notes, unknown = doctor(app).splitlines()
    assert "add workers" in posts and "add workers" in notes
    assert "a worker that knows the task unknown. No live worker runs that task" in unknown


@on_both
def test_a_pause_stops_only_what_it_holds_up(app, tasks, kit):
    late(tasks.note).start().pause()
    lines = [[late(tasks.post).start(user) for _ in range(3)] for user in range(3)]
    lines[0][0].pause()
    lines[1][2].pause()
    tasks.ledger.pause(2)
    assert states(app) == {("note", "paused"): 1, ("post", "paused"): 7, ("post", "due"): 2}
    tasks.ledger.pause()
    assert doctor(app) == "none"


@pytest.mark.long
@on_both
def test_what_waits_for_something_else_than_a_worker_is_not_overdue(app, tasks, kit):
    for user, does in enumerate(("fail", "retry")):
        late(tasks.post).start_many([{"user": user, "does": does}, {"user": user}, {"user": user}])
    late(tasks.call).start_many([{}] * 4)
    late(tasks.ask).start()
    kit.work()
    waiting = {("post", "held"): 2, ("post", "later"): 3, ("call", "limit"): 3}
    until(lambda: states(app) == waiting | {("ask", "awaiting"): 1})
    assert doctor(app) == "none"
    assert "holds its line" in doctor(app, "stuck runs")


@pytest.mark.long
def test_jobs_behind_a_slow_one_are_overdue(app, tasks, kit):
    slow, *behind = late(tasks.post).start_many([{"user": 1, "does": "hold"}, *[{"user": 1}] * 2])
    kit.work()
    tasks.gate.await_arrival()
    says = doctor(app)
    tasks.gate.open()
    assert says.startswith("2 runs of post are overdue")
    assert f"behind {slow.id} of post, which is running" in says and "workers won't help" in says
    kit.finish(behind[-1])
    assert states(app) == {}


@on_both
def test_a_debounce_is_not_overdue_before_its_longest_wait(app, tasks, kit):
    @tasks.ledger.task(debounce=720, debounce_at_most=7200)
    def reindex(ctx: Context, user: int) -> None: ...

    first = reindex.start(1)
    reindex.start(1)
    tasks.post.start(1)
    tasks.post.start(2)
    reindex.start(2)
    app.clock.ahead += 3600
    assert states(app) == {("reindex", "debounce"): 3, ("post", "debounce"): 1, ("post", "due"): 1}
    assert doctor(app).startswith("1 run of post is overdue") and "reindex" not in doctor(app)
    app.clock.ahead += 3601
    assert states(app) == {("reindex", "due"): 3, ("post", "due"): 2}
    assert "runs of reindex" not in doctor(app)
    app.clock.ahead += 300
    assert "3 runs of reindex are overdue" in doctor(app)

    db = app.binding.db
    with db.write() as connection:
        debouncing.merge(db, connection, runs.get(db, connection, first.id), app.now())
    assert states(app) == {("reindex", "due"): 2, ("post", "due"): 2}


def test_a_group_that_has_no_worker_is_named(app, kit):
    late(app.action(name="export", worker_group="pdf")(lambda ctx: None)).start()
    Presence(WorkerState(app.registry, app.binding.db, ["default"]), None).sign_in()
    assert "start `corral worker --group pdf`" in doctor(app)


def test_counts_are_kept_for_as_long_as_their_size_earns(app, tasks, kit, monkeypatch):
    def recent():
        return sum(each.runs for each in pending.recent_counts(app.binding.db, app.now(), {}))

    monkeypatch.setattr(timing, "COUNT_REST_PER_RUN", 3600)
    monkeypatch.setattr(timing, "LONGEST_COUNT_REST", 3600)
    assert recent() == 0
    tasks.note.start()
    assert recent() == 1
    tasks.note.start()
    assert recent() == 1


@on_both
def test_the_overview_shows_what_its_visitor_may_see(database, corral):
    app = App(tenant=ContextVar("tenant"))
    mail = app.queue("mail")
    secret, send = (mail.task(name=name)(lambda ctx: None) for name in ("secret", "send"))
    corral(app, Base.metadata, database=database)
    late(secret, context={"tenant": "acme"}).start()
    late(send, context={"tenant": "acme"}).start_many([{}] * 2)
    late(send, context={"tenant": "globex"}).start_many([{}] * 3)

    def page(tenant, **more):
        return hosted(app, tenant, **more).get("/").text

    assert "5 runs of send are overdue" in page(None)
    assert "2 runs of send are overdue" in page("acme") and "of secret" in page("acme")
    assert "3 runs of send are overdue" in page("globex") and "secret" not in page("globex")
    assert "is overdue" not in page("initech") and "are overdue" not in page("initech")
    limited = page("acme", authorize=lambda request, action, task: task != "secret" and "Ada")
    assert "2 runs of send are overdue" in limited and "secret" not in limited

    link = re.search(r'href="([^"]+)" aria-label="Look: 3 runs of send', page("globex"))[1]
    listed = hosted(app, "globex").get(html.unescape(link)).text
    assert len(set(re.findall(r"/runs/(\w{20})", listed))) == 3
