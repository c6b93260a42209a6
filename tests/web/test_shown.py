"""The rule that an action is refused once the state that it was shown for has gone."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from corral.ops import shown, starting
from corral.ops.audit import Actor
from corral.ops.shown import Gone
from corral.ops.subjects import OfStarts
from corral.store import runs
from tests.support import on_both
from tests.web import store
from tests.web.store import app
from tests.web.test_security import client


def seeing(subject, who="Ada"):
    return Actor(who, "dashboard", (subject, app.read(shown.token, subject)))


@on_both
def test_of_simultaneous_starts_from_one_page_only_one_passes(kit):
    actor, together = seeing(OfStarts(["sync_stock"])), threading.Barrier(4)

    def start(_):
        together.wait()
        try:
            return starting.start(app, actor, store.sync_stock, {"warehouse": "Lyon"}).id
        except Gone as gone:
            return gone

    with ThreadPoolExecutor(4) as pool:
        ends = list(pool.map(start, range(4)))
    (started,) = [each for each in ends if isinstance(each, str)]
    told = [[(e.who, e.target) for e in each.happened] for each in ends if each != started]
    assert told == [[("Ada", started)]] * 3
    assert len(app.list_runs()) == 1


def test_previews_other_tasks_and_starts_from_code_leave_a_start_form_valid(kit):
    actor, bob = seeing(OfStarts(["import_prices"])), Actor("Bob", "dashboard")
    task = store.import_prices.using(over=[store.NewPrice(product_id=1, price=5)])
    task.start()
    starting.start(app, bob, task.using(dry_run=True), {})
    starting.start(app, bob, store.sync_stock, {"warehouse": "Lyon"})
    starting.start(app, actor, task, {})
    with pytest.raises(Gone, match=r"started since this page was shown\. Ada started"):
        starting.start(app, actor, task, {})


def test_a_preview_stays_outdated_on_a_new_page_until_the_person_has_been_told(kit):
    bob = Actor("Bob", "dashboard")
    task = store.import_prices.using(over=[store.NewPrice(product_id=1, price=5)])
    starting.start(app, bob, task, {})
    preview = app.read(runs.get, task.using(dry_run=True).start().id)
    subject = OfStarts(["import_prices"], after=preview.seq)
    later = starting.start(app, seeing(subject, "Bob"), task, {})
    with pytest.raises(Gone) as refusal:
        starting.start(app, seeing(subject), task, {})
    assert [each.target for each in refusal.value.happened] == [later.id]
    starting.start(app, Actor("Ada", "dashboard", (subject, refusal.value.token)), task, {})


@pytest.mark.long
def test_no_retry_is_offered_for_a_run_that_has_been_undone(kit):
    rows = [store.NewPrice(product_id=1, price=5), store.NewPrice(product_id=2, price=-1)]
    run = store.import_prices.using(over=rows).start()
    kit.finish(run, "failed")
    assert f"{run.id}/retry" in client(kit).get(f"/runs/{run.id}").text
    kit.finish(run.undo())
    assert f"{run.id}/retry" not in client(kit).get(f"/runs/{run.id}").text
    page = client(kit).get(f"/runs/{run.id}/retry").text
    assert "has been undone" in page and "<button" not in page
