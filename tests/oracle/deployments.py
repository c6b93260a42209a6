"""The ways in which an app reaches PostgreSQL: its driver, its pooler and the server's settings.

Any three numbers in a row give each driver and the pooler, and any six give each driver both with
the pooler and without. SQLite has only one way.
"""

import collections
import contextlib
import random
from typing import NamedTuple

from sqlalchemy import create_engine, make_url

from tests import drivers
from tests.bulk.worlds import engine_for
from tests.drivers import sql, url_for
from tests.pooler import pooler, server_states

DRIVERS = ["asyncpg", "psycopg", "psycopg2"]
SETTINGS = {
    "extra_float_digits": ["0", "0", "-3"],
    "DateStyle": ["ISO, DMY", "SQL, DMY", "German", "Postgres, MDY"],
    "IntervalStyle": ["sql_standard", "iso_8601", "postgres_verbose"],
    "TimeZone": ["Asia/Kolkata", "America/St_Johns", "Pacific/Kiritimati"],
    "bytea_output": ["escape"],
    "array_nulls": ["off"],
    "default_transaction_isolation": ["serializable", "repeatable read"],
    "plan_cache_mode": ["force_generic_plan", "force_custom_plan"],
    "statement_timeout": ["2min"],
    "idle_in_transaction_session_timeout": ["1min"],
    "synchronous_commit": ["off"],
}
_SERVERS = 6
_CONNECT_QUERY = "SET lock_timeout = '3min'; SET oracle.pool = 'kept'"
_CUSTOM = ["oracle.pool", "oracle.tag"]


class Deployment(NamedTuple):
    driver: str
    pooled: bool
    settings: dict

    @classmethod
    def draw(cls, number):
        pick, driver = random.Random(f"deployment {number}"), DRIVERS[number % len(DRIVERS)]
        names = pick.sample(sorted(SETTINGS), pick.choice([0, 2, 4, 4, 6, len(SETTINGS)]))
        settings = {name: pick.choice(SETTINGS[name]) for name in sorted(names)}
        if driver == "psycopg" and "DateStyle" in settings:
            settings["DateStyle"] = "ISO, DMY"  # It can't read a timestamptz in any other style.
        return cls(driver, number % 2 == 1, settings)

    @property
    def choices(self):
        way = f"{self.driver} {'behind PgBouncer' if self.pooled else 'direct'}"
        return [way, *(f"{name} = {value}" for name, value in self.settings.items())]

    def engine(self, url):
        """For PgBouncer, each driver is set up as its manual or SQLAlchemy's says."""
        url = url_for(url, self.driver)
        if self.driver == "asyncpg":
            return drivers.engine_for(url, self.driver, self.pooled)
        unprepared = self.pooled and self.driver == "psycopg"
        return create_engine(url, connect_args={"prepare_threshold": None} if unprepared else {})


class Deployments:
    """Keeps one app at a time on a database, for as long as the same deployment is asked for.

    `open_app(engine, plain)` is a context manager. `engine` is the app's, and `plain` is a direct
    one on the usual driver, for the oracle's own work.
    """

    def __init__(self, database, open_app):
        self._database, self._open_app = database, open_app
        self._on_postgres = make_url(database).get_backend_name() == "postgresql"
        self._stack = contextlib.ExitStack()
        self._deployment = self._app = self._pooled = self._found = None
        self.drawn = collections.Counter()
        """How often each choice was drawn. The oracles add those of their own."""

    @contextlib.contextmanager
    def app(self, number):
        """The app in that deployment. The block may leave nothing on the pooler's connections."""
        deployment = Deployment.draw(number) if self._on_postgres else None
        self.drawn.update(deployment.choices if deployment else ())
        try:
            if self._app is None or deployment != self._deployment:
                self.close()
                self._open(deployment)
            yield self._app
            self._assert_no_trace()
        except Exception as error:
            if deployment:
                error.add_note(f"-- Deployment: {', '.join(deployment.choices)}")
                self.close()  # What went wrong here must not spoil the next seed.
                sql(self._database, "DROP SCHEMA IF EXISTS corral_data CASCADE")
            raise

    def close(self):
        self._app = self._pooled = None
        self._stack.close()

    def _open(self, deployment):
        stack, url = self._stack, self._database
        engine = plain = engine_for(url)
        stack.callback(plain.dispose)
        if deployment:
            altering = f"ALTER DATABASE {make_url(url).database}"
            given = (f"{altering} SET {name} = '{v}'" for name, v in deployment.settings.items())
            sql(url, f"{altering} RESET ALL", *given)
            if deployment.pooled:
                bouncer = pooler(url, connect_query=_CONNECT_QUERY, size=_SERVERS)
                url = self._pooled = stack.enter_context(bouncer)
                (self._found,) = map(_flat, server_states(url, 1, _CUSTOM).values())
            engine = deployment.engine(url)
            stack.callback(getattr(engine, "sync_engine", engine).dispose)
        self._deployment, self._app = deployment, stack.enter_context(self._open_app(engine, plain))

    def _assert_no_trace(self):
        states = server_states(self._pooled, _SERVERS, _CUSTOM) if self._pooled else {}
        for state in map(_flat, states.values()):
            left = sorted(state.items() - self._found.items())
            assert not left, f"A connection of the pooler's was left with {left}."


def _flat(state):
    rest = {name: value for name, value in state.items() if not isinstance(value, dict)}
    return state["settings"] | state["custom"] | rest
