"""One tenant of the reference app visits every address, and reaches nothing of another's."""

import contextlib
import html
import re
from datetime import UTC, datetime
from decimal import Decimal
from types import SimpleNamespace
from urllib.parse import quote, unquote, urlsplit
from uuid import uuid4

import pytest
from sqlalchemy import select

from corral import Context
from corral.ops import starting, steering
from corral.ops.audit import Actor
from corral.web.routes import ROUTES
from tests.reference import ACME, GLOBEX, deployed, project_id, tenant, ticket_id, user_id
from tests.reference.models import Ticket
from tests.support import on_postgres, until, workflow_of
from tests.web.hosts import acting_for, hosted

pytestmark = [pytest.mark.long, on_postgres]

MARKS = {ACME: "ourmark", GLOBEX: "theirmark"}
VERBS = (*steering.VERBS, "start")
FILLED = {
    "verdict": "approved",
    "at": "2090-01-01T09:00",
    "priority": "low",
    "value": str(ticket_id(1)),
    "arg.label": "bug",
    "arg.rate": "1",
    "arg.order": "shared",
    "arg.note": "typed",
    **dict.fromkeys(("tenant", "context.tenant"), GLOBEX),
    "context": f'{{"tenant": "{GLOBEX}"}}',
}


def extend(app, tasks):
    """Adds what the reference app lacks: lines that are held, a limit, and tenants' schedules."""

    @app.queue("orders", key="order", on_failure="hold").task
    def ship(ctx: Context, order: str, note: str) -> None:
        raise ValueError(f"No parcel for {note}")

    @app.queue("outgoing").task(limit=app.limit("carrier", rate=1, per=86400))
    def notify(ctx: Context, note: str) -> None: ...

    @app.action(approval=True)
    def refund(ctx: Context, note: str) -> None: ...

    tasks.ship, tasks.notify, tasks.refund = ship, notify, refund
    for whose, mark in MARKS.items():
        its = ship.using(context={"tenant": whose})
        app.schedule(f"yearly-{mark}", its, cron="0 0 1 7 *", args={"order": "s", "note": mark})


def populate(app, tasks, whose):
    """Gives the tenant a run of every kind and in every state."""
    mark, actor = MARKS[whose], Actor(f"{MARKS[whose]} admin", "dashboard")
    titles = [f"{mark} ticket", f"{mark} is too long a title " * 9]
    filed = tasks.file.using(over=titles).start(project_id(1, whose))
    filed.wait(120)
    tagged = starting.start(app, actor, tasks.tag.using(undoable=[Ticket]), {"label": mark})
    tagged.wait(120)
    starting.undo(app, actor, tagged.id, force=False, dry_run=True).wait(120)
    undone = tasks.top_up.using(undoable=True).start(Decimal(1))
    undone.wait(120)
    starting.undo(app, actor, undone.id, force=False, dry_run=False).wait(120)
    for run in (
        tasks.tag.using(dry_run=True).start(label=f"{mark} tried"),
        tasks.scale_usage.start(2),
        tasks.escalate.using(max_iterations=1).start(ticket_id(4, whose)),
        tasks.meter.start(mark, datetime.now(UTC)),
        tasks.spend.start(user_id(1), Decimal(1)),
        tasks.ship.start("shared", mark),
        tasks.ship.start(f"{mark} order", mark),
        starting.start_now(app, actor, f"yearly-{mark}"),
    ):
        run.wait(120)
    flow, _ = tasks.onboard.start(uuid4()), tasks.notify.start(mark)
    limited = tasks.notify.start(mark)
    until(lambda: flow.info().waiting_for == "the message ticket" and app.list_limits()[0].waiting)
    assert not limited.info().status.final
    tasks.ship.using(priority="high").start("shared", f"{mark} behind")
    tasks.spend.using(after=86400).start(user_id(1), Decimal(2))
    tasks.close.using(after=86400).start(label=mark)
    starting.start(app, actor, tasks.refund, {"note": mark})
    pause = steering.VERBS["pause"]
    steering.steer(app, actor, pause, tasks.close.using(after=86400).start(label=mark).id)
    steering.steer_queue(app, actor, pause, app.get_queue("orders"), f"{mark} order")
    if whose == GLOBEX:
        steering.steer_queue(app, actor, pause, app.get_queue("wallet"), str(user_id(1)))
        steering.steer_queue(app, actor, pause, app.get_queue("wallet"), None)
        steering.steer_schedule(app, actor, pause, f"yearly-{mark}")


def steady(answer):
    """The page without what differs at each visit: a form's token, and the time "now"."""
    return re.sub(r'name="once" value="\w+"|Due from</dt><dd><time.*?</time>', "", answer.text)


def crawl(browser):
    """What each address shows that links lead to, and the addresses of all forms that post."""
    todo, pages, forms = ["/", "/workers", "/runs?status=pending&status=failed"], {}, set()
    while todo:
        if (address := todo.pop()) in pages:
            continue
        answer = browser.get(address)
        assert answer.status_code == (403 if address == "/workers" else 200), address
        pages[address] = steady(answer)
        todo += map(html.unescape, re.findall(r'<a [^>]*href="([^"#]+)"', answer.text))
        forms |= {*map(html.unescape, re.findall(r'method="post" action="([^"]+)"', answer.text))}
    return pages, sorted(forms)


def attempts(app, theirs):
    """Addresses that name something of the other tenant's, and must be refused."""
    for _, path, _ in ROUTES:
        verbs = VERBS if "{verb}" in path else [""]
        if "{id}" in path:
            yield from (path.format(id=run.id, verb=verb) for run in theirs for verb in verbs)
            yield path.format(id=theirs[0].id[:8], verb="cancel")
        elif path.startswith("/schedules/"):
            yield from (path.format(name="yearly-theirmark", verb=verb) for verb in verbs)
        name = "ship" if path.startswith("/tasks") else "wallet"
        yield path.format(id=theirs[0].id, name=name, verb="resume") + f"?tenant={GLOBEX}"
    for run in theirs:
        with acting_for(tenant, GLOBEX):
            workflow = workflow_of(app, run)
        yield from (f"/find?id={quote(name)}" for name in (run.id, run.id[:8], workflow))


def filters(theirs):
    """Addresses that filter by something of the other tenant's, and so must match nothing."""
    flow = next(run for run in theirs if run.task == "onboard")
    for query in ("key=theirmark+order", "schedule=yearly-theirmark", f"parent={flow.id}"):
        yield from (f"{path}?{query}" for path in ("/runs", "/due", "/matching/cancel"))
    yield "/queues/orders?key=theirmark+order"
    yield from ("/find?id=yearly-theirmark", "/find?id=yearly-theirmar")


def state_of_others(app):
    with acting_for(tenant, None), app.reading() as (db, connection):
        runs = db.tables.runs
        is_ours = runs.c.tenant.is_not_distinct_from(ACME) | runs.c.task.contains("yearly-ourmark")
        query = select(runs).where(~is_ours).order_by(runs.c.seq)
        rows = connection.execute(query).all()
    with acting_for(tenant, GLOBEX), app.reading() as (db, connection):
        tables = (db.tables.events, db.tables.messages)
        attached = [sorted(connection.execute(select(each))) for each in tables]
        return rows, attached, app.list_runs(), app.list_schedules()


def erase_theirs(tracker):
    tables = tracker.app.binding.db.tables
    theirs = select(tables.runs.c.id).filter_by(tenant=GLOBEX)
    with tracker.owner.begin() as connection:
        for table in tables.metadata.tables.values():
            if "run_id" in table.c:
                connection.execute(table.delete().where(table.c.run_id.in_(theirs)))
        target = tables.holds.c.target
        is_theirs = target.in_(theirs) | target.contains(GLOBEX) | target.contains("theirmark")
        connection.execute(tables.holds.delete().where(is_theirs))
        connection.execute(tables.tallies.delete())
        for table in (tables.events, tables.tenant_tallies, tables.runs):
            connection.execute(table.delete().filter_by(tenant=GLOBEX))


@contextlib.contextmanager
def erased_for_a_while(tracker):
    """The database is as if the other tenant had never been there."""
    tables = tracker.app.binding.db.tables.metadata.tables.values()
    with tracker.owner.begin() as connection:
        for table in tables:
            connection.exec_driver_sql(f"CREATE TABLE kept_{table.name} AS TABLE {table.fullname}")
    erase_theirs(tracker)
    yield
    with tracker.owner.begin() as connection:
        connection.exec_driver_sql("SET LOCAL session_replication_role = replica")
        for table in tables:
            connection.execute(table.delete())
            connection.exec_driver_sql(f"INSERT INTO {table.fullname} TABLE kept_{table.name}")


@pytest.fixture
def tracker(database, corral_temporal, monkeypatch):
    """Both tenants get their runs. Then the worker and the clock stop, so pages stand still."""
    monkeypatch.setenv("TEMPORAL_ADDRESS", corral_temporal.options["target_host"])
    with deployed(database, tickets=6) as made:
        extend(made.app, made.tasks)
        with made.app.worker():
            for whose in MARKS:
                with acting_for(tenant, whose):
                    populate(made.app, made.tasks, whose)
        now = made.app.now()
        monkeypatch.setattr(made.app, "clock", SimpleNamespace(now=lambda: now))
        yield made


def test_a_tenant_finds_and_changes_nothing_of_anothers(tracker):
    app, before = tracker.app, state_of_others(tracker.app)
    theirs, ours = before[2], app.list_runs()
    secrets = re.compile(
        "|".join(["theirmark", GLOBEX, *(run.id[:8] + r"\b|" + run.id for run in theirs)])
    )
    assert {run.kind for run in theirs} == {"action", "job", "bulk", "chain", "flow"}
    browser, visited = hosted(app, ACME), set()
    browser.event_hooks["request"] = [lambda sent: visited.add((sent.method, sent.url.path))]

    pages, forms = crawl(browser)
    assert {f"/runs/{run.id}" for run in ours} <= pages.keys()
    assert [address for address, text in pages.items() if secrets.search(text)] == []
    assert not re.search(r"Done</dt><dd>0<", pages["/"]) and "ourmark admin" in pages["/"]
    assert sum("ourmark" in text for address, text in pages.items() if ".csv" in address) > 2

    # No count, chart or refusal depends on what the other tenant has.
    filtered = {address: browser.get(address).text for address in filters(theirs)}
    with erased_for_a_while(tracker):
        assert {
            **crawl(browser)[0],
            **{a: browser.get(a).text for a in filtered},
        } == pages | filtered
    assert state_of_others(app) == before
    assert browser.get("/find?id=yearly-theirmark").status_code == 404

    for address in attempts(app, theirs):
        for answer in (browser.get(address), browser.post(address, data=FILLED)):
            assert answer.status_code in (403, 404, 422), address
            told = set(secrets.findall(answer.text))
            assert all(each in unquote(address) for each in told), address
    assert app.list_runs() == ours

    done = set()
    widest = [
        f"/matching/{verb}?due_before=2099-01-01T00:00" for verb in ("pause", "resume", "cancel")
    ]
    for address in sorted(forms, key=lambda a: ("matching" in a, "cancel" in a)) + widest:
        answer = browser.post(address, data=FILLED, follow_redirects=True)
        told = re.sub(r'<input type="hidden"[^>]*>', "", answer.text)  # They repeat what was sent.
        assert answer.status_code in (200, 409, 422) and not secrets.search(told), address
        done |= {("POST", urlsplit(address).path)} if answer.status_code == 200 else set()
    assert state_of_others(app) == before

    for methods, path, _ in ROUTES:
        pattern = re.compile(re.sub(r"{\w+}", "[^/]+", path))
        for method in methods.split():
            reached = done if method == "POST" else visited
            assert any(how == method and pattern.fullmatch(at) for how, at in reached), path
