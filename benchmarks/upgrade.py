"""Time the upgrade of the tables from version 2, and how long it blocks the app, as Markdown.

Throughout the upgrade, one thread writes to a table of the app's, and another starts runs with the
two INSERTs that a caller on version 2 sends. The upgrade has two parts: the first `start()` of the
new Corral changes the tables, and `corral migrate` or the first worker then does the slow part.
"""

import argparse
import contextlib
import itertools
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from sqlalchemy import Connection, Engine, create_engine, text

from benchmarks.servers import database
from corral import App, Context
from corral.db.database import Database
from corral.store import schema
from corral.store.migrations import v1, v2
from corral.store.migrations.builder import Builder
from tests.servers import Postgres

CASES = {
    "finished": "finished runs",
    "carried": "finished runs with carried values",
    "backlog": "pending runs, each in the outbox",
    "events": "finished runs, each with an event",
}
_MOMENT = "'2026-01-01 00:00:00.000000'"
_RUN = (
    "INSERT INTO {runs} (id, task, kind, status, workflow, stage, created_at, scheduled_at, "
    "finished_at, options, args, context) SELECT {id}, 'send', 'action', {status}, "
    f"'send/' || {{id}}, {{stage}}, {_MOMENT}, {_MOMENT}, {{ended}}, '{{{{}}}}', "
    """'{{"user_id": 123456, "template": "welcome"}}', {context} {source}"""
)
_WAKE = (
    "INSERT INTO {outbox} (workflow, kind, reason, at, due) "
    f"SELECT 'send/' || {{id}}, 'action', 'start', {_MOMENT}, {_MOMENT} {{source}}"
)
_EVENT = (
    "INSERT INTO {events} (target, at, who, via, action, detail) "
    f"SELECT {{id}}, {_MOMENT}, 'ada', 'command line', 'started', '' {{source}}"
)
_PENDING = {"status": "'pending'", "stage": "'ready'", "ended": "NULL", "context": "NULL"}


def make_version_2(db: Database) -> dict[str, str]:
    """Makes the tables as 0.2.0 does, and gives the names of those that are filled."""
    db.set_up()
    with db.write() as connection:
        db.before_migration(connection)
        build = Builder(db, connection)
        v1.upgrade(build)
        v2.upgrade(build)
        build.sql(f"CREATE TABLE {build.name('version')} (version_num varchar(32) PRIMARY KEY)")
        build.sql(f"INSERT INTO {build.name('version')} VALUES ('2')")
        build.sql("CREATE TABLE visit (page text)")
    return {name: build.name(name) for name in ("runs", "outbox", "events")}


def fill(engine: Engine, names: dict[str, str], case: str, count: int) -> None:
    """The runs end in no order, which is the worst case for the index of their ends."""
    numbers = f"WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c WHERE n < {count})"
    given = {**names, **_PENDING, "source": f"FROM ({numbers} SELECT n FROM c) AS numbers"}
    given["id"] = "substr(CAST(1000000000000 + n AS text) || '0000000', 1, 20)"
    if case != "backlog":
        ended = f"datetime({_MOMENT}, (n * 7919 % 1000003) || ' seconds') || '.000000'"
        if engine.name == "postgresql":
            ended = f"timestamptz {_MOMENT} + CAST(n AS bigint) * 7919 % 1000003 * interval '1 s'"
        given |= {"status": "'complete'", "stage": "NULL", "ended": ended}
    if case == "carried":
        given["context"] = """'{"tenant": "customer-' || n % 1000 || '"}'"""
    with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        for insert in (_RUN, *{"backlog": [_WAKE], "events": [_EVENT]}.get(case, [])):
            connection.execute(text(insert.format(**given)))
        if engine.name == "postgresql":
            connection.execute(text("VACUUM ANALYZE"))
            connection.execute(text("CHECKPOINT"))


def longest(engine: Engine, write: Callable[[Connection], object], stop: threading.Event) -> float:
    """Repeats a transaction until `stop` is set, and gives the seconds of the slowest."""
    most = 0.0
    while not stop.wait(0.01):
        began = time.monotonic()
        with engine.begin() as connection:
            write(connection)
        most = max(most, time.monotonic() - began)
    return most


def measure(url: str, case: str, count: int) -> list[float]:
    app, stop, ids = App(url), threading.Event(), itertools.count()
    engine = create_engine(url, connect_args={"timeout": 600} if url[:6] == "sqlite" else {})
    names = make_version_2(db := app.binding.unprepared)
    fill(engine, names, case, count)

    @app.action
    def send(ctx: Context) -> None: ...

    def visit(connection: Connection) -> None:
        connection.execute(text("INSERT INTO visit VALUES ('home')"))

    def start(connection: Connection) -> None:
        given = {**names, **_PENDING, "id": "CAST(:id AS text)", "source": ""}
        run = {"id": f"new-{next(ids)}"}
        for insert in (_RUN, _WAKE):
            connection.execute(text(insert.format(**given)), run)

    with ThreadPoolExecutor() as threads:
        waits = [threads.submit(longest, engine, write, stop) for write in (visit, start)]
        try:
            time.sleep(0.2)
            began = time.monotonic()
            send.start()
            first = time.monotonic() - began
            schema.finish(db)
            total = time.monotonic() - began
        finally:
            stop.set()
    db.close()
    engine.dispose()
    return [total, first, *(each.result() for each in waits)]


@contextlib.contextmanager
def new_database(postgres: Postgres | None) -> Iterator[str]:
    if postgres:
        with database(postgres) as url:
            yield url
    else:
        with tempfile.TemporaryDirectory() as folder:
            yield f"sqlite:///{Path(folder) / 'app.db'}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.upgrade", description=__doc__)
    kinds = ["PostgreSQL", "SQLite"]
    parser.add_argument("--runs", type=int, default=1_000_000, help="default: 1,000,000")
    parser.add_argument("--databases", nargs="+", choices=kinds, default=kinds)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    options = parser.parse_args()
    if options.runs < 1:
        parser.error("--runs must be above 0")
    if "PostgreSQL" in options.databases and not Postgres.available():
        parser.error("install PostgreSQL, or put its `initdb` on PATH")
    print(
        f"| Database | {options.runs:,} | Whole upgrade | First `start()` "
        "| Longest write of the app's | Longest other start |\n|---|---|---|---|---|---|"
    )
    for kind in options.databases:
        with Postgres() if kind == "PostgreSQL" else contextlib.nullcontext() as postgres:
            for case in options.cases:
                with new_database(postgres) as url:
                    figures = " | ".join(f"{s:.2f} s" for s in measure(url, case, options.runs))
                print(f"| {kind} | {CASES[case]} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
