"""What forms send, and how pages go on past one request's worth of runs."""

import contextvars
import dataclasses
import html
import re
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import IntEnum
from typing import Any
from uuid import UUID

import pytest
from pydantic import BaseModel, NaiveDatetime
from starlette.datastructures import FormData

from corral import App, WrongState
from corral.ops import starting
from corral.ops.audit import Actor
from corral.store import searches
from corral.web.task_forms import TaskForm
from corral.web.views import many, runs
from tests.support import on_both
from tests.web import store
from tests.web.posting import Form
from tests.web.test_security import SHEET, client

NONE = object()


class Level(IntEnum):
    LOW = 1
    HIGH = 2


@dataclasses.dataclass
class Window:
    first: date
    days: int = 7


class Tree(BaseModel):
    children: list["Tree"] = []


@pytest.mark.parametrize(
    ("annotation", "default", "sent", "value"),
    [
        (Decimal, NONE, {"": "0.10000000000000000001"}, Decimal("0.10000000000000000001")),
        (int, NONE, {"": "9007199254740993"}, 2**53 + 1),
        (int, NONE, {"": "007"}, 7),
        (float, NONE, {"": ".5"}, 0.5),
        (str, NONE, {"": "007"}, "007"),
        (str, "x", {"": ""}, ""),
        (str, "Hello,\nThanks", {"": "Hello,\r\nThanks"}, NONE),
        (str, "Hello,\nThanks", {"": "Hi,\r\nBye"}, "Hi,\nBye"),
        (str | None, "x", {"": ""}, None),
        (int | None, NONE, {"": ""}, None),
        (int, 5, {"": "5"}, NONE),
        (bool, True, {}, False),
        (bool, False, {}, NONE),
        (bool | None, None, {"": "No"}, False),
        (Level, Level.LOW, {"": "2"}, Level.HIGH),
        (set[Level], {Level.LOW}, {}, set()),
        (list[date], NONE, {"": "2027-01-02\r\n\r\n"}, [date(2027, 1, 2)]),
        (list[str], NONE, {"": ""}, []),
        (time, NONE, {"": "09:30"}, time(9, 30)),
        (timedelta, NONE, {"": "01:30:00"}, timedelta(minutes=90)),
        (UUID, NONE, {"": "0" * 32}, UUID(int=0)),
        (NaiveDatetime, NONE, {"": "2027-01-02T09:00"}, datetime(2027, 1, 2, 9)),
        (Window, NONE, {".first": "2027-01-02", ".days": "7"}, Window(date(2027, 1, 2))),
        (Tree, NONE, {".children": '[{"children": []}]'}, Tree(children=[Tree()])),
        (dict[str, int], NONE, {"": '{"a": 1}'}, {"a": 1}),
        (Any, NONE, {"": "plain"}, "plain"),
    ],
)
def test_a_field_gives_the_handler_its_type(annotation, default, sent, value):
    def task(ctx, x): ...

    task.__annotations__["x"], task.__defaults__ = (
        annotation,
        None if default is NONE else (default,),
    )
    form = TaskForm(App().action(task), [])
    data = FormData({f"arg.x{name}": text for name, text in sent.items()} | {"zone": "Asia/Tokyo"})
    _, arguments = form.read(data)
    assert arguments == ({} if value is NONE else {"x": value})


def test_a_form_that_is_sent_twice_starts_one_run(kit):
    user, ada = client(kit), {"once": "a", "arg.order": "1"}
    sent = [user.post("/tasks/refund", data=ada | more) for more in ({}, {}, {"once": "b"})]
    sent += [user.post("/tasks/import_prices", data=ada, files={"file": SHEET}) for _ in range(2)]
    assert len({each.headers["location"] for each in sent}) == len(kit.app.list_runs()) == 3


def test_a_confirmed_preview_keeps_its_options_and_starts_once(kit):
    user = client(kit)
    given = {"arg.note": "!", "max_failures": "4", "context.region": "not for a visitor to choose"}
    preview = user.post("/tasks/import_prices", data=given, files={"file": SHEET}).headers[
        "location"
    ]
    assert user.post(f"{preview}/confirm").status_code == 409
    kit.settle()
    first, second = (user.post(f"{preview}/confirm").headers["location"] for _ in range(2))
    kit.settle()
    page = user.get(first).text
    assert first == second and "max_failures=4<" in page and "give it away!" in page
    assert kit.scalars("SELECT price FROM product WHERE id = 1") == [150]


def test_a_runs_page_says_why_it_is_slow(kit):
    page = client(kit).get(f"/runs/{kit.run(store.publish).id}").text
    assert "for each item, because of a handler that is not <code>database_only</code>." in page


def test_a_file_that_is_refused_says_why_beside_its_field(kit):
    answer = client(kit).post("/tasks/import_prices", files={"file": ("a.csv", b"who,what\n1,2\n")})
    assert answer.status_code == 422
    assert re.search(r'id="file-notes".*?a\.csv.*?product_id', answer.text, re.DOTALL)


@on_both
def test_paging_finds_each_run_once_past_the_window(kit, monkeypatch):
    monkeypatch.setattr(searches, "WINDOW", 4)
    monkeypatch.setattr(runs, "PAGE", 2)
    ids = [store.charge.using(after=900 - n).start(f"c{n}", 1).id for n in range(3)]
    store.remind.start_many([{"left": 1}] * 9)
    ids += [store.charge.using(after=800 - n).start(f"c{n}", 1).id for n in range(4)]
    for address in ("/runs?task=charge", "/runs?queue=ledger&status=pending", "/due"):
        found, later = [], [address]
        while later:
            page = client(kit).get(html.unescape(later[0])).text
            found += re.findall(r'href="/runs/(\w+)"', page)
            later = re.findall(r'rel="next" href="([^"]+)"', page)
        assert found == ids[::-1], address


@pytest.mark.parametrize("verb", ["cancel", "reschedule"])
def test_an_action_on_many_goes_on_over_several_requests(kit, monkeypatch, verb):
    monkeypatch.setattr(many, "SECONDS", 0)
    monkeypatch.setattr("corral.ops.many.SET", 1)
    started = store.charge.start_many([{"customer": "ann", "cents": 1}] * 3)
    before, page, requests = [run.info() for run in started], "data-continue", 0
    browser = client(kit)
    form = Form(browser.get(f"/matching/{verb}?task=charge"))
    while "data-continue" in page:
        answer, requests = form.send(browser, at="2090-01-01T09:00"), requests + 1
        page = answer.text
        form = Form(answer) if "data-continue" in page else None
        waiting = [run for run in started if run.info().status == "paused"]
        assert len(waiting) == max(0, 3 - requests)
    assert requests >= 3 and "3 runs " in page
    assert not any(run.info() in before for run in started)


def test_a_confirmation_keeps_the_tasks_dedupe_key_and_the_previews_carried_values(corral):
    app, actor = App(carry=[store.region]), Actor("Ada", "the dashboard")

    @app.bulk(over=[1], database_only=True, dedupe_key="once")
    def once(ctx, item: int) -> None:
        ctx.session.add(store.Product(name=store.region.get("nowhere")))

    def confirm():
        preview = kit.finish(once.using(dry_run=True).start())
        request = contextvars.copy_context()
        request.run(store.region.set, "another tenant")
        return request.run(starting.confirm, app, actor, preview.id, None)

    kit = corral(app, store.Base.metadata)
    kit.finish(confirm())
    with pytest.raises(WrongState, match="has already been run"):
        confirm()
    assert kit.scalars("SELECT name FROM product") == ["nowhere"]


def test_an_action_on_many_does_nothing_if_more_match_than_were_shown(kit):
    runs = store.charge.start_many([{"customer": "ann", "cents": 1}] * 2)
    runs[0].cancel()
    form = Form(client(kit).get("/matching/retry?status=cancelled"))
    runs[1].cancel()
    answer = form.send(client(kit))
    assert (answer.status_code, "Retry 2 runs" in answer.text) == (409, True)
    assert {run.info().status for run in runs} == {"cancelled"}


def test_only_a_task_that_takes_lists_has_a_field_for_their_size():
    app = App()

    @app.bulk(batch=50)
    def many(ctx, rows: list[store.NewPrice]) -> None: ...

    @app.bulk
    def one(ctx, row: store.NewPrice) -> None: ...

    lists, items = TaskForm(many, []), TaskForm(one, [])
    assert [each.placeholder for each in lists.options if each.name == "batch"] == ["50"]
    assert "batch" not in [each.name for each in items.options]
    assert lists.file.hint == items.file.hint
