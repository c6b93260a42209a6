"""Every route: without leave, with leave only to view, from another site, and given markup."""

import re
import shutil
from html.parser import HTMLParser
from types import SimpleNamespace
from urllib.parse import quote

import pytest
from sqlalchemy import select
from starlette.exceptions import HTTPException
from starlette.testclient import TestClient

from corral import InvalidInput
from corral.ops import starting
from corral.ops.audit import Actor
from corral.ops.shown import token
from corral.ops.subjects import OfWait
from corral.web import alone, dashboard, guards
from corral.web.routes import ROUTES
from tests.support import on_both
from tests.web import store
from tests.web.hosts import OURS

MARKUP = "\"'><x-evil onload=1>\u202e{{7*7}}"
SHEET = ("prices.csv", b"product_id,price\n1,150\n2,-1\n")


def client(kit, authorize=lambda request, action, task: "Ada", headers=OURS):
    site = dashboard(kit.app, authorize=authorize)
    return TestClient(site, headers=headers, follow_redirects=False)


@pytest.fixture
def requests(kit, monkeypatch):
    """Requests that succeed for someone with every leave, and that cover each route."""
    rows = [store.NewPrice(product_id=1, price=-1), store.NewPrice(product_id=2, price=5)]
    prices = store.import_prices.using(over=rows)
    failed, preview = prices.start(note=MARKUP).id, prices.using(dry_run=True).start(MARKUP).id
    done, flow = store.publish.start().id, store.refund.start(MARKUP).id
    held = store.charge.start(MARKUP, -1).id
    outer = store.close_month.start(MARKUP).id
    later = store.publish.using(after=3600, context={"region": MARKUP}).start().id
    store.charge.using(after=3600).start(MARKUP, 1)
    undone = prices.using(over=[rows[0], store.NewPrice(product_id=3, price=5)]).start(note=MARKUP)
    kit.settle()
    undoing = undone.undo(dry_run=True).id
    kit.settle()
    with monkeypatch.context() as patch:
        patch.setitem(store.refund.definition.options, "approval", True)
        asked = starting.start(
            kit.app, Actor(f"Eve {MARKUP}", "dashboard"), store.refund, {"order": MARKUP}
        )
    key, at = f"?key={quote(MARKUP)}", {"at": "2090-01-01T09:00"}
    views = ["/", "/?period=day", "/tasks", "/runs", f"/runs{key}", "/due", f"/find?id={done}"]
    views += [f"/runs/{run}" for run in (failed, preview, done, flow, outer, held, later, undoing)]
    views += [f"/runs/{failed}/failures.csv", f"/runs/{done}/results.csv", "/tasks/import_prices"]
    views += ["/queues", "/queues/ledger", f"/queues/ledger{key}", "/schedules", "/workers"]
    views += [f"/runs/{asked.id}", f"/runs/{preview}/diff", f"/runs/{failed}/diff.csv"]
    views += [f"/runs/{failed}/diff?find={quote(MARKUP)}"]
    posts = {
        f"/runs/{later}/pause": {},
        f"/runs/{later}/resume": {},
        f"/runs/{later}/adjust": {"concurrency": "2"},
        f"/runs/{later}/reschedule": at,
        f"/runs/{later}/cancel": {},
        f"/runs/{flow}/send": {
            "shown": kit.app.read(token, OfWait(flow, kit.app.now())),
            "value.approved": "No",
            "value.reason": MARKUP,
        },
        f"/runs/{failed}/undo": {},
        f"/runs/{failed}/retry": {},
        "/matching/reschedule?task=charge": at,
        "/matching/cancel?task=charge": {},
    }
    forms = list(posts)
    posts |= {
        f"/runs/{preview}/confirm": {},
        f"/runs/{undoing}/confirm": {},
        f"/runs/{asked.id}/decision": {"verdict": "approved", "comment": MARKUP},
        "/tasks/refund": {"arg.order": MARKUP},
        f"/queues/ledger/pause{key}": {},
        "/queues/ledger/resume": {},
        **{f"/schedules/stocktaking/{verb}": {} for verb in ("pause", "resume", "start")},
    }
    for methods, path, _ in ROUTES:
        pattern = re.compile(re.sub(r"{\w+}", "[^/]+", path) + r"(\?.*)?")
        for method, addresses in (("GET", views + forms), ("POST", posts)):
            assert method not in methods or any(map(pattern.fullmatch, addresses)), path
    return SimpleNamespace(views=views, forms=forms, posts=posts)


def stored(kit):
    with kit.app.reading() as (db, connection):
        runs = db.tables.runs
        queries = [
            select(*runs.c["id", "status", "scheduled_at", "options"]).order_by("seq"),
            *(table.select() for table in (db.tables.events, db.tables.holds, db.tables.messages)),
        ]
        rows = [connection.execute(query).all() for query in queries]
    return rows, [each.status for each in kit.app.list_schedules()]


class Tags(HTMLParser):
    def handle_starttag(self, tag, attributes):
        assert tag != "x-evil" and not any(re.match("on[^c]|style", name) for name, _ in attributes)


def is_inert(response):
    if response.headers.get("content-type", "").startswith("text/html"):
        Tags().feed(response.text)
    assert "default-src 'none'" in response.headers["content-security-policy"]
    return "\u202e" not in response.text and response.status_code < 500


def test_without_leave_nothing_is_shown_or_changed(kit, requests):
    before, stranger = stored(kit), client(kit, lambda request, action, task: None)
    answers = [stranger.get(each) for each in (*requests.views, *requests.forms, "/nowhere")]
    answers += [stranger.post(each, data=data) for each, data in requests.posts.items()]
    assert {each.status_code for each in answers} == {403}
    assert len({each.text for each in answers}) == 1
    assert stored(kit) == before


def test_leave_to_view_shows_no_button_and_changes_nothing(kit, requests):
    before = stored(kit)
    viewer = client(kit, lambda request, action, task: "Vic" if action == "view" else None)
    for address in requests.views:
        answer = viewer.get(address, follow_redirects=True)
        assert answer.status_code == 200 and 'method="post"' not in answer.text, address
    for address, data in requests.posts.items():
        assert viewer.post(address, data=data).status_code == 403, address
    assert {viewer.get(address).status_code for address in requests.forms} == {403}
    assert stored(kit) == before


def test_leave_is_by_task(kit, requests):
    store.plan_sale.using(after=60).start(store.Tier.GOLD, 5, "2027-01-01")
    before = stored(kit)
    planner = client(kit, lambda request, action, task: task in (None, "plan_sale") and "Pat")
    for address in requests.views + requests.forms:
        text = planner.get(address, follow_redirects=True).text
        if "?" not in address:  # A filter is repeated in the page's own form.
            assert not re.search(
                "x-evil|import_prices|publish|refund|charge|/ledger|sync_stock|Lyon", text
            ), address
    for address, data in requests.posts.items():
        planner.post(address, data=data)
    assert stored(kit) == before
    assert "This matches 1 run<" in planner.get("/matching/cancel?status=pending").text
    answer = planner.post("/matching/cancel?status=pending", follow_redirects=True)
    assert "1 run cancelled" in answer.text
    assert [run.task for run in kit.app.list_runs(status="cancelled")] == ["plan_sale"]


def test_other_sites_change_nothing_and_neither_do_links(kit, requests):
    before = stored(kit)
    for headers in (
        {"Sec-Fetch-Site": "cross-site", "Origin": "http://testserver"},
        {"Sec-Fetch-Site": "same-site"},
        {"Origin": "http://testserver.example"},
        {"Origin": "null"},
        {},
    ):
        other = client(kit, headers=headers)
        assert {other.post(a, data=data).status_code for a, data in requests.posts.items()} == {403}
    for address in requests.posts:
        client(kit).get(address)
    assert stored(kit) == before


@pytest.mark.long
@on_both
def test_markup_in_stored_values_and_in_every_field_stays_text(kit, requests):
    user = client(kit, lambda request, action, task: MARKUP, {"Origin": "http://testserver"})
    names = (
        "task",
        "queue",
        "key",
        "parent",
        "status",
        "due_after",
        "zone",
        "before",
        "schedule",
        "id",
        "last",
    )
    shown = 0
    for address in requests.views + requests.forms:
        answer = user.get(address)
        shown += "x-evil" in answer.text.partition("<main")[2]
        assert is_inert(answer) and answer.status_code < 400, address
    assert shown > 10
    for _, path, _ in ROUTES:
        assert is_inert(user.get(re.sub(r"{\w+}", quote(MARKUP + "\0"), path)))
    for address in ("/runs", "/due", "/find", "/matching/cancel", "/queues/ledger"):
        for name in names:
            given = {"due_before": "2027-01-01T09:00", name: MARKUP + "\0"}
            assert is_inert(user.get(address, params=given)), (address, name)
    for address in [*requests.forms, *(f"/tasks/{task.name}" for task in kit.app.registry)]:
        fields = re.findall(
            r'<(?:input|select|textarea)[^>]* name="([^"]+)"', user.get(address).text
        )
        if set(fields) - {"zone"}:
            assert is_inert(user.post(address, data=dict.fromkeys(fields, MARKUP + "\0"))), address
    for name in (f"{MARKUP}.csv", MARKUP):
        sent = user.post("/tasks/import_prices", files={"file": (name, SHEET[1])})
        assert is_inert(user.get(sent.headers["location"]) if sent.is_redirect else sent)
    for address, data in requests.posts.items():
        answer = user.post(address, data=data, follow_redirects=True)
        assert is_inert(answer) and answer.status_code == 200, address
    assert all(is_inert(user.get(address)) for address in requests.views)


def test_it_watches_and_undoes_sql_but_never_starts_it(kit):
    user, modify = client(kit), kit.app.get_task("corral.modify").using(undoable=True)
    given = {"table": "product", "set": ["price = 1"], "where": None}
    preview, real = modify.using(dry_run=True).start(**given), modify.start(**given)
    kit.settle()
    assert user.post("/tasks/corral.modify", data={"arg.table": "product"}).status_code == 404
    assert user.post(f"/runs/{preview.id}/confirm").status_code == 403
    assert "/confirm" not in user.get(f"/runs/{preview.id}").text
    assert len(kit.app.list_runs()) == 2
    undoing = user.post(f"/runs/{real.id}/undo").headers["location"]
    kit.settle()
    user.post(f"{undoing}/confirm")
    kit.settle()
    assert set(kit.scalars("SELECT price FROM product")) == {100}


def test_an_undo_takes_the_leave_of_the_task_that_it_takes_back(kit):
    run = store.import_prices.using(over=[store.NewPrice(product_id=1, price=5)]).start()
    kit.finish(run)
    undoing = kit.finish(run.undo())
    outsider = client(kit, lambda request, action, task: task != "import_prices" and "Oz")
    assert outsider.get(f"/runs/{undoing.id}").status_code == 403
    assert undoing.id not in outsider.get("/runs").text


def test_a_flows_page_leaves_out_the_compensations_of_a_refused_action(kit):
    run = store.close_month.start("May")
    kit.settle()
    outsider = client(kit, lambda request, action, task: task != "reopen_books" and "Oz")
    assert "reopen_books" in client(kit).get(f"/runs/{run.id}").text
    assert "reopen_books" not in outsider.get(f"/runs/{run.id}").text


def test_there_is_no_dashboard_without_authorize(kit):
    with pytest.raises(InvalidInput, match="needs authorize="):
        dashboard(kit.app, authorize=None)
    with pytest.raises(TypeError, match="the person's name or None"):
        client(kit, lambda request, action, task: True).get("/")


def test_authorize_may_send_people_to_sign_in(kit):
    async def authorize(request, action, task):
        raise HTTPException(303, headers={"Location": "/login"})

    assert client(kit, authorize).get("/runs").headers["location"] == "/login"


def test_alone_it_needs_its_token_and_its_own_host(kit):
    browser = TestClient(alone.guarded(kit.app, "secret", 8377), "http://127.0.0.1:8377")
    assert browser.get("/").status_code == browser.get("/?token=sécret").status_code == 403
    entered = browser.get("/?token=secret")
    assert (entered.status_code, entered.url.query) == (200, b"")
    assert "HttpOnly" in entered.history[0].headers["set-cookie"]
    assert browser.get("/", headers={"Host": "rebound.example:8377"}).status_code == 400
    with alone.listen(0) as listener:
        assert listener.getsockname()[0] == "127.0.0.1"


@pytest.mark.parametrize("declared", [True, False])
@pytest.mark.parametrize("short_of", ["limit", "disk"])
def test_an_upload_is_refused_before_it_fills_the_disk(kit, monkeypatch, short_of, declared):
    if short_of == "limit":
        monkeypatch.setattr(guards, "FILE_BYTES", 1000)
    else:
        monkeypatch.setattr(guards, "DISK_RESERVE", shutil.disk_usage("/").total * 1000)
    user = client(kit)
    files = {"file": (SHEET[0], SHEET[1] + b"1,150\n" * 200_000)}
    request = user.build_request("POST", "/tasks/import_prices", files=files)
    if not declared:
        del request.headers["content-length"]
    answer = user.send(request)
    assert answer.status_code == 413 and short_of in answer.text
    assert kit.app.list_runs() == []
