"""The servers, workers and database of one trial. Leaving the `with` block ends them all."""

import contextlib
import itertools
import os
import shutil
import threading

from sqlalchemy import create_engine, make_url, text
from sqlalchemy.exc import OperationalError
from sqlalchemy.orm import sessionmaker

from corral import Unavailable
from tests.chaos import ledger, sabotage
from tests.chaos.app import app
from tests.chaos.app.base import RELEASE
from tests.chaos.proxy import Proxy
from tests.fleet import ROOT, Fleet
from tests.servers import Postgres, Replica, Temporal

OUTAGE = (OperationalError, Unavailable)
"""What the driver meets while the database is down or locked."""

WORKERS_ROLE = "worker"
"""It is no superuser, so a connection limit holds for it."""


class Worker:
    """A `corral worker` that is started again when it has ended, as by a service manager."""

    def __init__(self, fleet, name):
        self._fleet, self.name = fleet, name
        self.release = "new"
        """The code that its next process will run."""
        self.busy = threading.Lock()
        """Held by the fault that has this worker."""
        self.lives = []
        self._was_ready = None
        self.tend()

    @property
    def ready(self):
        process = self.lives[-1]
        if self._was_ready is not process and "Workers are ready" in process.said():
            self._was_ready = process
        return self._was_ready is process and process.poll() is None

    def tend(self):
        """One that starts during an outage gives up, so call this often."""
        if not self.lives or self.lives[-1].poll() is not None:
            its = {RELEASE: self.release, "PGAPPNAME": self.name}
            self.lives.append(self._fleet.spawn("worker", "--processes=1", **its))

    def send(self, number):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.lives[-1].pid, number)

    def kill(self):
        self._fleet.kill(self.lives[-1])

    def drain(self):
        self.lives[-1].terminate()
        self.lives[-1].wait(60)


class Rig:
    def __init__(self, database, folder, *, accounts, workers, without=None):
        """`without` names the safeguards that the workers lack, with spaces between."""
        self.database, self.folder, self.accounts = database, folder, accounts
        self.postgres = self.proxy = None
        self.workers = []
        self._crew_size, self._without = workers, without
        self._clusters = (folder / f"cluster-{number}" for number in itertools.count())

    def __enter__(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        with contextlib.ExitStack() as stack:
            self.temporal = stack.enter_context(Temporal(self.folder / "temporal"))
            workers_url = self._open_database(stack)
            fleet = Fleet(self.folder, self._environment(workers_url))
            for number in range(self._crew_size):
                self.workers.append(Worker(fleet, f"worker-{number}"))
                stack.callback(self.workers[-1].kill)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def rows(self, sql, **values):
        """Runs and commits a statement. `{corral}` stands before one of Corral's tables."""
        prefix = "corral_data." if self.postgres else "corral_"
        with self.engine.begin() as connection:
            result = connection.execute(text(sql.format(corral=prefix)), values)
            return result.all() if result.returns_rows else None

    def tend(self):
        for worker in self.workers:
            worker.tend()

    def log_lines(self):
        lives = [process for worker in self.workers for process in worker.lives]
        return [line for process in lives for line in process.said().splitlines()]

    @contextlib.contextmanager
    def failover(self):
        """Gives a streaming replica, for the caller to promote once it has stopped the primary."""
        former = self.postgres
        with contextlib.ExitStack() as stack:
            replica = stack.enter_context(Replica(former, next(self._clusters)))
            yield replica
            self.postgres = replica
            self.proxy.upstream_port = self._drivers_proxy.upstream_port = replica.port
            stack.pop_all()
        shutil.rmtree(former.folder)

    def _open_database(self, stack):
        """Gives the workers' URL. The driver and the checker meet no fault of the proxy's."""
        if self.database == "sqlite":
            url = workers_url = make_url(f"sqlite:///{self.folder}/ledger.db")
            self.engine = create_engine(url, connect_args={"timeout": 20})
        else:
            url = self._start_postgres(stack)
            workers_url = url.set(username=WORKERS_ROLE, port=self.proxy.port)
            unprepared = {"prepare_threshold": None}  # A rewrite changes the types of columns.
            self.engine = create_engine(
                url, pool_pre_ping=True, max_overflow=-1, connect_args=unprepared
            )
        stack.callback(self.engine.dispose)
        self.sessions = sessionmaker(self.engine)
        with self.engine.begin() as connection:
            ledger.create(connection, self.accounts)
        app.bind(url)
        stack.callback(app.binding.db.close)  # which also makes Corral's tables
        return workers_url.render_as_string(hide_password=False)

    def _start_postgres(self, stack):
        self.postgres = first = Postgres(next(self._clusters))
        stack.callback(lambda: self.postgres.__exit__())  # whichever is the primary by then
        first.start()
        first.sql(
            f"CREATE ROLE {WORKERS_ROLE} LOGIN PASSWORD '{first.password}' IN ROLE {first.user}"
        )
        self.proxy = stack.enter_context(contextlib.closing(Proxy(first.port)))
        self._drivers_proxy = stack.enter_context(contextlib.closing(Proxy(first.port)))
        return make_url(first.create_database()).set(
            port=self._drivers_proxy.port, query={"sslmode": "disable", "gssencmode": "disable"}
        )

    def _environment(self, url):
        paths = [str(ROOT), os.environ.get("PYTHONPATH")]
        return {
            # A developer's own settings must not lead the workers to another Temporal.
            **{name: None for name in os.environ if name.startswith("TEMPORAL_")},
            "TEMPORAL_CONFIG_FILE": str(self.folder / "temporal.toml"),
            "TEMPORAL_ADDRESS": self.temporal.address,
            "CORRAL_APP": "tests.chaos.app:app",
            "CORRAL_DATABASE_URL": url,
            "PYTHONPATH": os.pathsep.join(filter(None, paths)),
            sabotage.VARIABLE: self._without,
        }
