"""A command that has changed nothing says why, exits 1 and records no event."""

import pytest

from corral import App, Context
from corral.store import events
from tests.shop import Base
from tests.support import on_both

app = App()
nothing = app.action(name="later", after=3600)(lambda ctx: None)
stale = app.action(name="stale", expires=1)(lambda ctx: None)
app.schedule("nightly", nothing, cron="0 3 1 1 *")


@app.queue("ledger", key="user").task(after=3600)
def post(ctx: Context, user: str) -> None:
    pass


@app.queue("search", key="page").task(debounce=0.01, retries=0)
def index(ctx: Context, page: int) -> None:
    raise ValueError


@pytest.fixture
def kit(database, corral):
    return corral(app, Base.metadata, database=database)


@pytest.fixture
def command(kit, command_on):
    return lambda *words, **more: command_on(f"{__name__}:app", *words, **more)


@pytest.fixture
def in_vain(command):
    def in_vain(*words):
        before = app.read(events.latest, None, 99)
        said = command(*words, status=1)
        assert said.startswith("Nothing has changed. ")
        assert app.read(events.latest, None, 99) == before
        return said

    return in_vain


@on_both
def test_each_command_on_a_run_works_once(command, in_vain):
    run = nothing.start().id
    assert "is pending, and not paused" in in_vain("resume", run)
    for words, cause in (
        (["pause"], "is paused already"),
        (["resume"], "not paused"),
        (["adjust", "--priority", "low"], "has those settings already"),
        (["reschedule", "--at", "2099-01-01T00:00Z"], "due at that time already"),
        (["cancel"], "has already ended cancelled"),
    ):
        command(*words, run)
        assert cause in in_vain(*words, run)
        assert cause in command(*words, run, "--if-needed")
    assert command("cancel", run, "--json", status=1)["status"] == "cancelled"


@on_both
@pytest.mark.parametrize(
    "target", ["--queue ledger", "--queue ledger --key 7", "--schedule nightly"]
)
def test_a_queue_a_line_and_a_schedule_are_paused_and_resumed_once(command, in_vain, target):
    post.start("7")
    assert "not paused" in in_vain("resume", *target.split())
    command("pause", *target.split())
    assert "paused already" in in_vain("pause", *target.split())
    command("resume", *target.split())


def test_a_resume_that_misses_the_pause_says_where_that_is(command, in_vain):
    job, line = post.start("a b"), ("--queue", "ledger", "--key")
    assert "no job so far" in command("pause", *line, "typo")
    command("pause", *line, "a b")
    for key in ("KEY", "a_b"):
        assert "spells a key only roughly" in in_vain("resume", *line, key)
    assert "another pause holds its jobs" in in_vain("resume", "--queue", "ledger")
    command("resume", *line, "a b")
    command("pause", "--queue", "ledger")
    assert "whole queue is still paused" in in_vain("resume", *line, "a b", "--if-needed")
    assert job.info().status == "paused"


@on_both
def test_a_filter_that_changes_nothing_says_what_it_has_left_out(command, in_vain):
    assert "No run matches. Did you mean later?" in in_vain("cancel", "--task", "latre", "--yes")
    nothing.start()
    assert "these are 1 pending." in in_vain("retry", "--task", "later", "--yes")
    said = in_vain("adjust", "--task", "later", "--priority", "normal", "--yes")
    assert "1 matching run needed no change" in said
    outcome = command("resume", "--task", "later", "--yes", "--if-needed", "--json")
    assert outcome == {"runs": 0, "refused": 0}
    assert "No run matches" in in_vain("cancel", "--queue", "ledger", "--key", "7")


def test_ended_runs_that_a_command_passes_over_are_named(kit, command, in_vain):
    late = stale.start()
    app.clock.ahead += 10
    served, serving = index.start(1), index.start(1)
    kit.finish(late, expect="expired")
    for job in (serving, served):
        kit.finish(job, expect="failed")
        assert "has already ended failed" in in_vain("cancel", job.id)
    hint = "To retry the 1 expired, give --status expired."
    assert hint in in_vain("retry", "--task", "stale", "--yes")
    assert hint in command("retry", "--task", "stale", status=2)
    assert hint in command("retry", "--due-before", "+1h", "--yes")
