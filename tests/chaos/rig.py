"""The servers, workers and database of one trial. Leaving the `with` block ends them all."""

import contextlib
import os
import threading

from sqlalchemy import create_engine, insert, make_url, text
from sqlalchemy.exc import OperationalError
from sqlalchemy.orm import sessionmaker

from corral import Unavailable
from tests.chaos import sabotage
from tests.chaos.app import app
from tests.chaos.ledger import OPENING_BALANCE, Account, Base
from tests.chaos.proxy import Proxy
from tests.fleet import ROOT, Fleet
from tests.servers import Postgres, Temporal

OUTAGE = (OperationalError, Unavailable)
"""What the driver meets while the database is down or locked."""


class Worker:
    """A `corral worker` that is started again when it has ended, as by a service manager."""

    def __init__(self, fleet):
        self._fleet = fleet
        self.busy = threading.Lock()
        """Held by the fault that has this worker."""
        self.lives = []
        self.tend()

    @property
    def ready(self):
        process = self.lives[-1]
        return process.poll() is None and "Workers are ready" in process.said()

    def tend(self):
        """One that starts during an outage gives up, so call this often."""
        if not self.lives or self.lives[-1].poll() is not None:
            self.lives.append(self._fleet.spawn("worker", "--processes=1"))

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
        """`without` names a safeguard that the workers lack."""
        self.database, self.folder, self.accounts = database, folder, accounts
        self.postgres = self.proxy = None
        self.workers = []
        self._crew_size, self._without = workers, without

    def __enter__(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        with contextlib.ExitStack() as stack:
            self.temporal = stack.enter_context(Temporal(self.folder / "temporal"))
            workers_url = self._open_database(stack)
            fleet = Fleet(self.folder, self._environment(workers_url))
            for _ in range(self._crew_size):
                self.workers.append(Worker(fleet))
                stack.callback(self.workers[-1].kill)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def rows(self, sql, **values):
        """`{corral}` stands before the name of one of Corral's tables."""
        prefix = "corral_data." if self.postgres else "corral_"
        with self.engine.connect() as connection:
            return connection.execute(text(sql.format(corral=prefix)), values).all()

    def tend(self):
        for worker in self.workers:
            worker.tend()

    def log_lines(self):
        lives = [process for worker in self.workers for process in worker.lives]
        return [line for process in lives for line in process.said().splitlines()]

    def _open_database(self, stack):
        """Gives the workers' URL. The driver and the checker go around the proxy."""
        if self.database == "sqlite":
            url = workers_url = make_url(f"sqlite:///{self.folder}/ledger.db")
            self.engine = create_engine(url, connect_args={"timeout": 20})
        else:
            self.postgres = stack.enter_context(Postgres(self.folder, fsync=True))
            self.proxy = stack.enter_context(contextlib.closing(Proxy(self.postgres.port)))
            url = make_url(self.postgres.create_database())
            workers_url = url.set(
                port=self.proxy.port, query={"sslmode": "disable", "gssencmode": "disable"}
            )
            self.engine = create_engine(url, pool_pre_ping=True, max_overflow=-1)
        stack.callback(self.engine.dispose)
        self.sessions = sessionmaker(self.engine)
        Base.metadata.create_all(self.engine)
        with self.engine.begin() as connection:
            opening = {"balance": OPENING_BALANCE, "savings": 0}
            rows = [{"id": number + 1, **opening} for number in range(self.accounts)]
            connection.execute(insert(Account), rows)
        app.bind(url)
        stack.callback(app.binding.db.close)  # which also makes Corral's tables
        return workers_url.render_as_string(hide_password=False)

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
