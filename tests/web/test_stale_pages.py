"""What a form does once the state that it was shown for has gone."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from datetime import timedelta
from types import SimpleNamespace

import pytest
from sqlalchemy import MetaData, select

from corral import App
from corral.ops import steering
from corral.ops.audit import Actor
from corral.ops.steering import VERBS
from corral.store import events
from corral.web.views import many
from tests.starter import conftest as commands
from tests.support import on_both
from tests.web import instalments as shop
from tests.web.hosts import acting_for, hosted
from tests.web.instalments import app
from tests.web.posting import Form, text_of
from tests.web.test_security import client

pytestmark = pytest.mark.long

command_on = commands.command_on


@pytest.fixture
def kit(database, corral):
    shop.calls.clear()
    shop.mended.clear()
    return corral(app, MetaData(), database=database)


@pytest.fixture
def ada(kit):
    return client(kit)


@pytest.fixture
def bob(kit):
    return client(kit, lambda request, action, task: "Bob")


def done_to(target):
    return [(each.who, each.action) for each in app.read(events.latest, target, 20)][::-1]


def at_once(form, kit, **typed):
    """The statuses of four simultaneous requests, each to a dashboard of its own."""
    together = threading.Barrier(4)

    def send(browser):
        together.wait()
        return form.send(browser, **typed).status_code

    with ThreadPoolExecutor(4) as pool:
        return sorted(pool.map(send, [client(kit) for _ in range(4)]))


@on_both
def test_an_answer_counts_only_for_the_wait_that_was_shown(kit, ada, bob):
    flow = shop.pay.start(2)
    kit.settle()
    form = Form(ada.get(f"/runs/{flow.id}"), "send")
    assert at_once(form, kit, value="Yes") == [200, 409, 409, 409]
    kit.settle()
    refusal = form.send(bob, value="No")
    assert refusal.status_code == 409
    assert re.search("waits for a new 'approved'.*Ada sent the message", text_of(refusal))
    assert bob.post(form.address, data={"value": "Yes"}).status_code == 409
    Form(refusal).send(bob, value="No")
    assert flow.result(60) == [True, False]


def test_a_flow_with_an_answer_on_its_way_takes_no_second(kit, ada, command_on):
    flow = shop.pay.start(3)
    kit.settle()
    flow.pause()  # No worker takes the answer, as when they are all down.
    form = Form(ada.get(f"/runs/{flow.id}"), "send")
    for answer, status in ((form.send(ada, value="Yes"), 200), (form.send(ada, value="Yes"), 409)):
        assert answer.status_code == status and "/send" not in answer.text
        assert text_of(answer).count("An answer is already on its way") == 1
    send = ("tests.web.instalments:app", "send", flow.id, "approved", "false")
    assert re.search("on its way.*--keep", command_on(*send, status=2), re.DOTALL)
    command_on(*send, "--keep")
    flow.resume()
    kit.settle()
    command_on(*send)
    assert flow.result(60) == [True, False, False]


def test_an_answer_after_the_deadline_is_not_kept_for_the_next_question(kit, ada, monkeypatch):
    flow = shop.order.start()
    kit.settle()
    flow.pause()
    form, late = Form(ada.get(f"/runs/{flow.id}"), "send"), app.now() + timedelta(days=4)
    monkeypatch.setattr(app, "clock", SimpleNamespace(now=lambda: late))
    assert "The time for an answer ran out" in text_of(form.send(ada, value="Yes"))
    assert kit.scalars(select(app.binding.db.tables.messages.c.name)) == []


def test_progress_leaves_a_page_valid_and_another_persons_action_does_not(kit, ada, bob):
    chain = shop.bill.start()
    pause = Form(ada.get(f"/runs/{chain.id}"), "pause")
    kit.settle()
    assert chain.info().done == 1
    resume = Form(pause.send(ada), "resume")
    Form(resume.send(bob), "pause").send(bob)
    refusal = resume.send(ada)
    assert re.search("Nothing was done.*Bob paused.*Bob resumed", text_of(refusal))
    assert (refusal.status_code, chain.info().status) == (409, "paused")
    Form(refusal).send(ada)
    assert chain.info().status == "pending"


@on_both
def test_a_retry_is_not_repeated_once_the_job_has_failed_again(kit, ada):
    shop.charge.start("ann", -1)
    kit.settle()
    form = Form(ada.get("/queues/ledger?key=ann"), "retry")
    assert at_once(form, kit) == [200, 409, 409, 409]
    kit.settle()
    assert "Ada retried" in text_of(form.send(ada))
    kit.settle()
    assert shop.calls == ["ann"] * 2


def test_dropping_a_job_that_has_completed_meanwhile_says_so(kit, ada):
    job = shop.charge.start("ann", -1)
    kit.settle()
    address = f"/runs/{job.id}/cancel?back=line"
    form = Form(ada.get(address))
    shop.mended.add("ann")
    job.retry()
    kit.settle()
    for answer in (form.send(ada), ada.get(address), ada.post(address)):
        assert text_of(answer).count("The job is already complete") == 1
        assert "<button" not in answer.text
    assert done_to(job.id) == []


@on_both
def test_a_line_or_a_schedule_is_steered_once_from_one_page(kit, ada):
    kit.settle()
    line, schedules = ada.get("/queues/ledger?key=ann"), ada.get("/schedules")
    forms = [Form(line, "pause"), Form(schedules, "pause"), Form(schedules, "start")]
    for form in forms:
        assert at_once(form, kit) == [200, 409, 409, 409], form.address
    assert done_to("schedule nightly") == [("Ada", "paused")]
    (run,) = app.list_runs()
    assert f'href="/runs/{run.id}"' in forms[2].send(ada).text
    Form(ada.get("/queues/ledger?key=ann"), "resume").send(ada)
    assert "The line is now not paused" in text_of(forms[0].send(ada))


@on_both
def test_all_that_match_are_retried_once_however_the_form_is_repeated(kit, ada):
    shop.sync.start_many([{}] * 3)
    kit.settle()
    form, other = (Form(ada.get(f"/matching/retry?{q}")) for q in ("task=sync", "status=failed"))
    assert at_once(form, kit) == [200, 409, 409, 409]
    kit.settle()
    assert "Ada retried all that match" in text_of(form.send(ada))
    refusal = other.send(ada)
    kit.settle()
    assert (refusal.status_code, len(shop.calls)) == (409, 6)
    outcome = Form(refusal).send(ada)
    kit.settle()
    for answer in (outcome, ada.get(str(outcome.url))):
        assert "3 runs retried" in answer.text and "<form" not in answer.text
    assert len(shop.calls) == 9


def test_a_reload_in_the_middle_of_an_action_on_many_repeats_no_part(kit, ada, monkeypatch):
    monkeypatch.setattr(many, "SECONDS", 0)
    monkeypatch.setattr("corral.ops.many.SET", 1)
    runs = shop.sync.start_many([{}] * 3)
    kit.settle()
    second = Form(Form(ada.get("/matching/retry?task=sync")).send(ada))
    assert "2 runs retried so far" in second.send(ada).text
    kit.settle()
    for answer in (second.send(ada), ada.get(second.address)):
        assert "data-continue" not in answer.text
    assert [len(done_to(run.id)) for run in runs] == [1, 1, 0]


def test_the_outcome_of_an_action_on_many_says_why_a_run_was_refused(kit, ada):
    shop.charge.start("ann", 1)
    shop.ledger.pause("ann")
    outcome = Form(ada.get("/matching/resume?task=charge")).send(ada)
    assert re.search("1 could not be. Job .* waits in a paused line", text_of(outcome))


@on_both
@pytest.mark.parametrize("query", ["status=failed", "queue=ledger"])
def test_cancel_all_drops_the_jobs_that_hold_their_lines(kit, ada, command_on, query):
    ann, bob, failed = shop.charge.start("ann", -1), shop.charge.start("bob", -1), shop.sync.start()
    kit.settle()
    page = ada.get(f"/matching/cancel?{query}&key=ann")
    assert "1 run cancelled" in Form(page).send(ada).text
    cancel = ("tests.web.instalments:app", "cancel", f"--{query}")
    assert "This matches 1 run." in command_on(*cancel, status=2)
    command_on(*cancel, "--yes")
    assert [run.info().status for run in (ann, bob, failed)] == ["cancelled"] * 2 + ["failed"]


def test_spaces_around_a_key_lead_to_the_line_that_has_the_jobs(kit, ada):
    ann, spaced = (shop.charge.using(after=600).start(key, 1) for key in ("ann", "bob "))
    for typed in ("ann+", "+ann", "ann%C2%A0"):
        assert ada.get(f"/queues/ledger?key={typed}").headers["location"].endswith("?key=ann")
        assert ada.post(f"/queues/ledger/pause?key={typed}").status_code == 422
    assert "No stored job has this key" in ada.get("/queues/ledger?key=bob").text
    page = ada.get("/queues/ledger?key=bob+")
    assert "“bob␣”" in page.text and "another line than" in page.text
    Form(page, "pause").send(ada)
    assert (ann.info().status, spaced.info().status) == ("pending", "paused")


@on_both
@pytest.mark.parametrize("address", ["/runs/{}/reschedule", "/matching/reschedule?due_after=now"])
def test_a_reschedule_says_that_a_deadline_moves(kit, ada, address):
    flow = shop.order.start()
    kit.settle()
    page, due = ada.get(address.format(flow.id)), flow.info().scheduled_at
    assert "This moves a deadline" in page.text
    warned = Form(page).send(ada, at=f"{app.now():%Y-%m-%dT%H:%M}")
    assert "would time out at once" in warned.text and flow.info().scheduled_at == due
    Form(warned).send(ada, at="2090-01-01T09:00")
    assert flow.info().scheduled_at.year == 2090


@pytest.mark.parametrize("address", ["/runs/{}/reschedule", "/matching/reschedule?task=bill"])
def test_a_time_in_the_past_must_be_confirmed_and_says_what_a_chain_does(kit, ada, address):
    chain = shop.bill.using(after=600).start()
    due, answer = chain.info().scheduled_at, ada.get(address.format(chain.id))
    for days in (365, 30):  # A confirmation holds only for the time that it was given for.
        at = f"{app.now() - timedelta(days):%Y-%m-%dT%H:%M}"
        answer = Form(answer).send(ada, at=at)
        assert f"A daily one would make {days + 1} steps" in answer.text
        assert (answer.status_code, chain.info().scheduled_at) == (422, due)
    Form(answer).send(ada, at=at)
    assert f"{chain.info().scheduled_at:%Y-%m-%dT%H:%M}" == at


def test_the_command_line_moves_a_chain_into_the_past_only_with_yes(kit, command_on):
    chain = shop.bill.using(after=600).start()
    move = ("tests.web.instalments:app", "reschedule", chain.id, "--at=-365d")
    assert "every step since then" in command_on(*move, status=2)
    assert chain.info().scheduled_at > app.now()
    command_on(*move, "--yes")
    assert chain.info().scheduled_at < app.now()


@on_both
def test_an_action_that_changes_nothing_says_so_and_is_not_recorded(kit):
    run, ada = shop.sync.using(after=600).start(), Actor("Ada", "a test")
    assert not steering.steer(app, ada, VERBS["resume"], run.id)
    actions = {"reschedule": {"at": app.now() + timedelta(1)}, "adjust": {"priority": "low"}}
    actions |= {"pause": {}, "resume": {}, "cancel": {}}
    for verb, given in actions.items():
        twice = [steering.steer(app, ada, VERBS[verb], run.id, **given) for _ in range(2)]
        assert twice == [True, False], verb
    assert [action for _, action in done_to(run.id)] == [VERBS[verb].done for verb in actions]
    for verb in (VERBS["pause"], VERBS["resume"]):
        for changes in (True, False):
            assert steering.steer_queue(app, ada, verb, shop.ledger, "ann") is changes
            assert steering.steer_schedule(app, ada, verb, "nightly") is changes
    for target in (shop.ledger.target("ann"), "schedule nightly"):
        assert done_to(target) == [("Ada", "paused"), ("Ada", "resumed")]


def test_a_tenants_page_is_not_outdated_by_what_another_does(corral):
    tenant = ContextVar("tenant")
    shared = App(tenant=tenant)
    spend = shared.queue("wallet", key="user").task(name="spend")(lambda ctx, user: None)
    corral(shared, MetaData())
    ours, theirs = hosted(shared, "acme"), hosted(shared, "globex", lambda *_: "Zed")
    for name in ("acme", "globex"):
        with acting_for(tenant, name):
            spend.using(after=600).start(9)
    for address in ("/matching/pause?task=spend", "/queues/wallet?key=9"):
        form = Form(ours.get(address))
        assert Form(theirs.get(address)).send(theirs).status_code == 200
        assert Form(ours.get(address)).hidden == form.hidden
        assert form.send(ours).status_code == 200
        refusal = form.send(ours)
        assert refusal.status_code == 409 and "Zed" not in refusal.text
