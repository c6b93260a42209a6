"""--tenant and --priority."""

import pytest

from tests.shop import open_accounts
from tests.starter import clinic as tasks
from tests.starter.clinic import start
from tests.support import on_both, workflow_of


def test_a_start_takes_its_tenant_and_priority(clinic, operator):
    def run(*flags):
        return operator("run", "whose", "--detach", "--json", *flags)

    started = [run("--tenant", "7", "--priority", "high"), run("--context", "clinic=7"), run()]
    assert [(each["tenant"], each["priority"]) for each in started] == [
        ("7", "high"),
        ("7", "normal"),
        ("main", "normal"),
    ]
    clinic.settle()
    assert [clinic.app.get_run(each["id"]).result() for each in started] == [7, 7, "main"]
    shown = operator("show", started[0]["id"]).split()
    assert [shown[shown.index(name) + 1] for name in ("Tenant", "Priority")] == ["7", "high"]
    assert "Priority" not in operator("show", started[1]["id"])
    head, *rows = operator("list").splitlines()
    assert "TENANT" in head and [row.split()[1] for row in rows] == ["main", "7", "7"]
    assert ["high priority" in row for row in rows] == [False, False, True]
    assert len(operator("list", "--tenant", "7", "--json")) == 2


@pytest.mark.parametrize(
    ("typed", "value"), [('"7"', "7"), ("007", "007"), ("1.10", "1.10"), ("null", "null")]
)
def test_a_start_and_a_filter_read_a_tenant_alike(clinic, operator, typed, value):
    run = operator("run", "whose", "--detach", "--json", "--tenant", typed)
    assert [each["id"] for each in operator("list", "--tenant", typed, "--json")] == [run["id"]]
    clinic.settle()
    assert clinic.app.get_run(run["id"]).result() == value


def test_a_resume_says_if_a_wider_pause_still_holds(clinic, operator):
    job = start(tasks.chart, "acme", 9)
    operator("pause", "--queue", "charts")
    for flags in (), ("--key", "9"):
        said = operator("resume", "--queue", "charts", "--tenant", "acme", *flags, status=1)
        assert "still paused, until: corral" in said and "resume --queue charts\n" in said
    assert "resume --queue charts" in operator("resume", job.id, status=2)


def test_a_change_with_no_code_takes_them_too(clinic, operator):
    open_accounts(clinic, 1)
    change = "modify", "account", "--set", "balance = 1", "--all", "--yes", "--detach", "--json"
    run = operator(*change, "--tenant", "acme", "--priority", "low")
    assert (run["tenant"], run["priority"]) == ("acme", "low")
    assert operator("adjust", run["id"], "--priority", "high", "--json")["priority"] == "high"


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["run", "whose", "--tenant", "a", "--context", "clinic=b"], "not both"),
        (["run", "whose", "--tenant", "a\tb"], "A tenant must be"),
        (["run", "whose", "--priority", "urgent"], "'high'"),
        (["adjust", "--task", "whose", "--priority", "urgent", "--yes"], "'high'"),
        (["adjust", "--task", "whose", "--yes"], "--priority high"),
        (["prune", "--queue", "charts", "--key", "9"], "--all-tenants"),
        (["prune", "--tenant", ""], "--tenant is empty"),
        (["pause", "--queue", "charts", "--key", "9"], "--tenant"),
    ],
)
def test_bad_input_is_named(clinic, operator, words, said):
    assert said in operator(*words, status=2)
    assert clinic.app.list_runs() == []


@pytest.mark.parametrize("words", ["run add", "list", "schedules", "prune", "cancel --yes"])
def test_an_app_without_tenants_refuses_the_flag(command, words):
    assert "App(tenant=" in command(*words.split(), "--tenant", "acme", status=2)


@on_both
def test_steering_reaches_one_tenants_lines(clinic, operator):
    jobs = [start(tasks.chart, whom, 9) for whom in ("acme", "a b/c")]
    line, acme = ("--queue", "charts", "--key", "9"), ("--tenant", "acme")

    def statuses():
        return [job.info().status for job in jobs]

    operator("pause", *line, *acme)
    assert "--tenant" in operator("resume", *line, status=2)
    assert statuses() == ["paused", "pending"]
    operator("resume", *line, *acme)
    operator("pause", "--queue", "charts", "--tenant", "a b/c")
    assert "still paused for 1 tenant" in operator("resume", "--queue", "charts", status=1)
    assert statuses() == ["pending", "paused"]
    assert "There is no run" in operator("cancel", jobs[1].id, *acme, status=2)
    assert "matches 2 runs" in operator("cancel", *line, status=2)
    operator("cancel", *line, *acme)
    assert statuses() == ["cancelled", "paused"]


def test_a_workflows_id_names_a_tenants_run_or_line(clinic, operator):
    for whom in ("a b/c", "acme"):
        runs = [start(tasks.chart, whom, 9), start(tasks.letter, whom), start(tasks.bill, whom)]
        ids = [workflow_of(clinic.app, run) for run in runs]
        assert [operator("show", each, "--json")["id"] for each in ids] == [r.id for r in runs]
    assert operator("show", ids[2].replace("@", "/lane-2@"), "--json")["id"] == runs[2].id
    operator("cancel", ids[0])
    operator("pause", ids[1])
    steered = clinic.app.list_runs(status=["cancelled", "paused"])
    assert [run.id for run in steered] == [runs[1].id, runs[0].id]
