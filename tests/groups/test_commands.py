"""`corral worker --group`, in real processes, and what the commands and pages say of groups."""

import pytest
from starlette.testclient import TestClient

from corral.web import dashboard
from tests.groups.test_groups import FOR_PDF, complete
from tests.shop import texts
from tests.support import on_postgres, until


@pytest.fixture
def fleet(fleet):
    fleet.environment["CORRAL_APP"] = "tests.groups.office:app"
    return fleet


@pytest.mark.long
@on_postgres
def test_a_worker_runs_the_groups_that_it_is_given(caller, fleet):
    said = fleet.run("worker", "--group", "pfd", status=2).stderr
    assert "The app's groups are: default, pdf." in said
    default = fleet.worker(OFFICE_WORKER="default")
    until(lambda: "They leave these groups to other workers: pdf." in default.said())
    run = caller.render.start()
    complete(caller.note.start())
    assert FOR_PDF in fleet.run("show", run.id).stdout
    assert "Start `corral worker --group pdf`" in fleet.run("doctor", status=1).stdout
    fleet.worker("--group", "pdf", "--group", "default", OFFICE_WORKER="both")
    complete(run)
    assert texts(caller.kit) == ["default in default", "pdf in both"]


def test_the_dashboard_shows_groups_and_what_waits_for_one(caller, hire):
    hire("default")
    run = caller.render.start()
    pages = TestClient(dashboard(caller.app, authorize=lambda request, action, task: "Ada"))
    assert "corral worker --group pdf" in pages.get(f"/runs/{run.id}").text
    page = pages.get("/workers").text
    assert '<td data-label="Groups">default</td>' in page
    assert "No live worker runs the tasks of pdf" in page
    assert "Lacks" not in page
