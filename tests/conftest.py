import contextlib
import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings
from sqlalchemy import NullPool, create_engine, make_url
from temporalio.worker._workflow import _WorkflowWorker

import tests.bank
from corral import App
from corral.db.postgres import scratch
from corral.testing.kit import Kit
from tests import databases
from tests.fleet import Fleet
from tests.servers import Postgres
from tests.shop import Base

# To migrate costs as much as a small test does. The tests in the other folders cover the first use.
_MIGRATED = ("activities", "bulk", "engine", "flows", "sources", "web", "workflows")

settings.register_profile("corral", derandomize=True, deadline=None, database=None)
settings.load_profile("corral")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs all that the tests need, so there a skip is a failure."""
    report = yield
    if report.skipped and os.environ.get("CORRAL_TEST_NO_SKIPS"):
        report.outcome = "failed"
    return report


def pytest_collection_finish():
    """As in a worker process, the garbage collector leaves the imported modules alone."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000, 10, 10)


@pytest.fixture(autouse=True)
def _patient_workflows(request, monkeypatch):
    """Temporal takes a pause of 2 seconds for a deadlock, and a busy machine has such pauses.

    Its public switch for this, the debug mode, would also run workflows on another thread.
    """
    if request.node.get_closest_marker("blocks_a_workflow"):
        return
    set_up = _WorkflowWorker.__init__

    def set_up_with_patience(worker, *args, **kwargs):
        set_up(worker, *args, **kwargs)
        worker._deadlock_timeout_seconds *= 30

    monkeypatch.setattr(_WorkflowWorker, "__init__", set_up_with_patience)


@pytest.fixture(scope="session", autouse=True)
def _clean_environment(tmp_path_factory):
    """No test may reach a developer's own Temporal, app or state."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [*os.environ]:
            if name.startswith("TEMPORAL_") or name in ("CORRAL_APP", "CORRAL_DATABASE_URL"):
                patch.delenv(name)
        patch.setattr(Kit, "patience", 240)  # Several tests share each core.
        home = tmp_path_factory.mktemp("home")
        patch.setenv("XDG_STATE_HOME", str(home))
        patch.setenv("TEMPORAL_CONFIG_FILE", str(home / "temporal.toml"))
        yield


@pytest.fixture(scope="session")
def shared():
    """Public test data, which is kept beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data is not in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def cluster():
    """An engine on CORRAL_TEST_POSTGRES_URL, or on a cluster of the tests' own."""
    with contextlib.ExitStack() as stack:
        if not (url := os.environ.get("CORRAL_TEST_POSTGRES_URL")):
            if not Postgres.available():
                pytest.skip("install PostgreSQL, or set CORRAL_TEST_POSTGRES_URL")
            server = stack.enter_context(Postgres(fsync=False))
            databases.cheapen_login(server)
            url = server.url()
        url = make_url(url).set(drivername="postgresql+psycopg")
        yield create_engine(url, isolation_level="AUTOCOMMIT", poolclass=NullPool)


@pytest.fixture(scope="session")
def postgres_template(cluster):
    with databases.on_cluster(cluster) as url:
        databases.migrate(url)
        yield make_url(url).database


@pytest.fixture(scope="session")
def sqlite_template(tmp_path_factory):
    path = tmp_path_factory.mktemp("template") / "template.db"
    databases.migrate(f"sqlite:///{path}")
    return path


@pytest.fixture
def database(request, tmp_path, monkeypatch):
    """The URL of a new database: SQLite, unless the test has a mark from tests.support.

    It is empty, except that a kit in one of the `_MIGRATED` folders finds Corral's tables made.
    """
    folder = request.path.relative_to(Path(__file__).parent).parts[0]
    is_copy = folder in _MIGRATED and not {"kit", "skipping", "shop"}.isdisjoint(
        request.fixturenames
    )
    if getattr(request, "param", "sqlite") == "sqlite":
        if is_copy:
            databases.copy_sqlite(request.getfixturevalue("sqlite_template"), tmp_path / "shop.db")
        yield f"sqlite:///{tmp_path}/shop.db"
        return
    template = None
    if is_copy:  # The kit need not clear a database that is about to be dropped.
        template = request.getfixturevalue("postgres_template")
        monkeypatch.setattr(scratch, "left_clean", lambda db: contextlib.nullcontext())
    with databases.on_cluster(request.getfixturevalue("cluster"), template) as url:
        yield url


@pytest.fixture
def app():
    return App()


@pytest.fixture
def kit(app, database, corral):
    return corral(app, Base.metadata, database=database)


@pytest.fixture
def skipping(app, database, corral):
    return corral(app, Base.metadata, database=database, time_skipping=True)


@pytest.fixture
def bank(database, corral):
    """A kit for tests/bank.py, whose workers `fleet` runs."""
    return corral(tests.bank.app, Base.metadata, database=database)


@pytest.fixture
def fleet(database, corral_temporal, tmp_path):
    """Runs the `corral` command on tests/bank.py, against the tests' Temporal server."""
    environment = {
        "CORRAL_APP": "tests.bank:app",
        "CORRAL_DATABASE_URL": database,
        "TEMPORAL_ADDRESS": corral_temporal.options["target_host"],
    }
    with contextlib.closing(Fleet(tmp_path, environment)) as made:
        yield made
