"""Each command that a workflow's page prints is taken from that page, and run as it stands."""

import contextvars
import functools
import re
import shlex
from urllib.parse import parse_qs, urlsplit

import pytest

from corral.ops import details
from corral.runtime.relay import Relay
from corral.store import events, runs, schedules, workers
from tests.shop import Base
from tests.starter.conftest import command_on  # noqa: F401 (a fixture)
from tests.support import histories, on_both, on_postgres, until, with_temporal
from tests.workflows import office
from tests.workflows.handles import Handle
from tests.workflows.office import app, start
from tests.workflows.test_requests import refusal

pytestmark = pytest.mark.long

RUNS = {each.name: each for each in (office.action, office.chain, office.bulk, office.flow)}
READING = ("show", "list", "schedules")


@pytest.fixture
def kit(database, corral):
    office.broken.clear()
    made = corral(app, Base.metadata, database=database)
    made.work()
    return made


@pytest.fixture
def handle(kit, corral_temporal):
    return functools.partial(Handle, corral_temporal, app)


@pytest.fixture
def paste(command_on):  # noqa: F811
    def paste(line, status=0):
        words = shlex.split(line)[1:]
        spec = "tests.workflows.office:app"
        return contextvars.Context().run(command_on, spec, *words, status=status)

    return paste


@pytest.fixture
def read(paste):
    """Runs the page's commands that only read, and gives its others by their verbs."""

    def read(workflow, words, about):
        workflow.await_details(words)
        lines = re.findall("`(corral [^`]*)`", workflow.details())
        for line in lines:
            if line.split()[1] in READING:
                assert about in paste(line) or "--schedule" in line, line
        assert any(line.split()[1] in READING for line in lines)
        return {line.split()[1]: line for line in lines if line.split()[1] not in READING}

    return read


def terminate(workflow, run):
    workflow.call("terminate")
    run.reschedule(app.now())
    until(lambda: "terminated" in (run.info().waiting_for or ""))


@pytest.mark.parametrize("kind", RUNS)
def test_a_run_is_resumed_and_retried_as_its_page_says(kit, handle, read, paste, kind):
    office.broken.update(RUNS)
    run = start(RUNS[kind], after=3600, whose="Müller & Söhne")
    page = handle(run)
    steering = read(page, "due at", run.id)
    assert steering.keys() == {"resume"}
    terminate(page, run)
    assert read(page, "**paused**", run.id) == steering
    paste(steering["resume"])
    kit.finish(run, expect="failed")
    steering = read(page.await_status("FAILED"), f"{kind} has **failed**", run.id)
    assert steering.keys() == {"retry"}
    if kind == "bulk":
        assert read(handle(run, lane=1), "This lane of bulk", run.id).keys() <= {"retry"}
    office.broken.clear()
    paste(steering["retry"])
    kit.finish(run)
    assert not read(page.await_status("COMPLETED"), "**complete**", run.id)


def test_an_ended_runs_page_offers_a_retry_only_if_that_works(kit, handle, read, paste):
    capped, cancelled = start(office.chain, 4), start(office.action, after=3600)
    paste(read(handle(capped), "**capped**", capped.id)["retry"])
    assert kit.finish(capped).done == 4
    handle(cancelled).await_status("RUNNING").call("cancel")
    paste(read(handle(cancelled).await_status("CANCELED"), "**cancelled**", cancelled.id)["retry"])
    assert cancelled.info().status == "pending"
    office.broken.add("action")
    compensated = start(office.flow, True)
    assert not read(handle(compensated), "**failed**", compensated.id)
    assert "compensated" in paste(f"corral retry {compensated.id}", status=2)


@pytest.mark.parametrize(
    ("whose", "key"),
    [
        ("acme", "private 'key' "),
        pytest.param('"7"', "--private/`$x`@~\n" + "é" * 80, id="quotes and a long key"),
        (7, ""),
        ("a/b c", None),
    ],
)
def test_a_terminated_line_is_resumed_as_its_page_says(
    kit, handle, read, paste, corral_temporal, whose, key
):
    task, args = (office.mail, ()) if key is None else (office.post, (key,))
    job, others = (start(task, *args, whose=each, after=3600) for each in (whose, "other"))
    page = handle(job)
    steering = read(page, "due at", job.id)
    assert steering.keys() == {"resume"}
    handle(others).await_details("due at")
    terminate(handle(others), others)
    terminate(page, job)
    paste(steering["resume"])
    kit.finish(job)
    assert others.info().status == "paused"
    assert "not paused" in paste(steering["resume"], status=1)
    assert not read(page.await_status("COMPLETED"), "**idle**", job.id)
    stored = [
        e.SerializeToString() for each in histories(corral_temporal, app) for e in each.events
    ]
    assert b"'key'" not in b"".join(stored) and "'key'" not in page.details()


@on_both
def test_a_held_lines_page_names_its_failed_job(kit, handle, read, paste):
    office.broken.add("post")
    first, second = start(office.post, "7"), start(office.post, "7")
    page = handle(first)
    paste(read(page, f"the failed job {first.id}", "private error")["cancel"])
    steering = read(page, f"the failed job {second.id}", "private error")
    assert "private" not in page.details()
    office.broken.clear()
    paste(steering["retry"])
    kit.finish(second)
    assert first.info().status == "cancelled"


def test_a_refusal_on_a_page_names_the_command_that_works(kit, handle, paste):
    paste("corral pause --queue ledger --tenant 'a b'")
    page = handle(job := start(office.post, "7", whose="a b"))
    page.await_details("**paused**")
    refusal(page, "resume")
    page.await_details("was refused")
    paste(re.search("Use `(corral [^`]*)`", page.details())[1])
    kit.finish(job)


@pytest.mark.parametrize("button", ["cancel", "terminate", "pause"])
def test_a_schedule_is_stopped_on_its_page_and_resumed_as_that_says(
    kit, handle, read, paste, button
):
    def chain():
        return app.get_run(until(lambda: app.read(schedules.get, "nightly:1")).chain)

    page = handle(first := chain())
    steering = read(page, "due at", "nightly:1")
    assert "not paused" in refusal(page, "resume")
    page.call("execute_update", "pause") if button == "pause" else page.call(button)
    until(lambda: office.nightly.info().status == "paused")
    page.await_status("TERMINATED" if button == "terminate" else "CANCELED")
    assert read(page, "nightly:1", "nightly:1") == steering
    paste(steering["resume"])
    handle(chain()).await_details("due at")
    assert (office.nightly.info().status, chain().id != first.id) == ("active", True)
    said = [each.action for each in app.read(events.latest, "schedule nightly:1", 9)]
    assert said == ["resumed", "terminated" if button == "terminate" else "paused"]
    paste(f"corral pause {shlex.quote(page.id)}")  # The id of any of its workflows stands for it.
    assert office.nightly.info().status == "paused"


def test_a_flows_page_gives_the_awaited_type_and_its_record_the_message(kit, handle, paste):
    page = handle(run := start(office.ask))
    for name, words, value in (
        ("approved", "`true` or `false`", True),
        ("size", '`"S"` or `"L"`, or `null`', "L"),
        ("verdict", 'a JSON object with `"by"`, `"note"` (optional)', {"by": "Ann"}),
    ):
        page.await_details(f"The message's Data must be {words}.")
        page.call("execute_update", name, value)
    kit.finish(run)
    assert "sent the message approved: true (" in paste(f"corral show {run.id}")


def test_a_waiting_runs_page_links_to_what_else_is_due(kit, handle, paste, monkeypatch):
    monkeypatch.setenv("CORRAL_DASHBOARD_URL", "http://me:secret@127.0.0.1:1/ops/?token=secret")
    soon, late = (start(office.chain, after=hours * 3600) for hours in (23, 25))
    handle(late).await_details("(http://127.0.0.1:1/ops/due?task=chain)")
    listed = paste(re.search("`(corral list[^`]*)`", handle(late).details())[1])
    assert soon.id in listed and late.id not in listed


@on_postgres
@pytest.mark.parametrize("in_a_burst", [False, True])
def test_the_link_of_a_job_lists_the_workflow_that_did_it(
    kit, corral_temporal, monkeypatch, in_a_burst
):
    if in_a_burst:
        monkeypatch.setattr(Relay, "_may_start", lambda relay: 0)
    kit.finish(job := start(office.post, "7"))
    assert app.read(workers.live).ui
    link = urlsplit(details.temporal_address(app, app.read(runs.get, job.id)))
    (query,) = parse_qs(link.query)["query"]

    async def listed(client):
        return [each.workflow_type async for each in client.list_workflows(query)]

    found = until(lambda: with_temporal(corral_temporal, listed))
    assert found == ["Overflow" if in_a_burst else "QueueLine"]
