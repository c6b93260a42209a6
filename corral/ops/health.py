"""Checks of the set-up, which change nothing. Each says what it found, or raises its fault."""

import asyncio
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta

from corral.api.app import App
from corral.model.errors import CorralError, Unavailable
from corral.ops.words import span
from corral.runtime import embedded
from corral.store import identities, outbox, reading, schema, searches, workers

_LAG = timedelta(seconds=15)
_OVERDUE = timedelta(minutes=5)


def findings(app: App) -> Iterator[tuple[str, bool, str]]:
    """Each check's name, whether it passed, and what it says."""
    for name, check in _CHECKS.items():
        try:
            yield name, True, check(app)
        except CorralError as error:
            yield name, False, str(error)
            if name in ("database", "tables"):  # the rest need them
                return


def _database(app: App) -> str:
    with app.binding.unprepared.read():
        return str(app.binding.unprepared)


def _tables(app: App) -> str:
    db = app.binding.unprepared
    with db.read() as connection:
        version = schema.stored_version(db, connection)
    if version != schema.VERSION:
        state = f"at version {version}" if version else "not made yet"
        raise Unavailable(f"They are {state}. Run `corral migrate`, or start any task.")
    return f"version {version}"


def _temporal(app: App) -> str:
    from corral.runtime.connect import Server, configured  # most commands are spared this import

    db, server = app.binding.db, configured()
    if server is None and (running := embedded.running(db.folder(identities.current(db)))):
        server = Server({"target_host": running[0]}, running[1])
    if server:
        client = asyncio.run(server.connect())
        return f"{server.options['target_host']}, namespace {client.namespace}"
    if not db.is_local:
        raise Unavailable("No server is set. Set TEMPORAL_ADDRESS, or run `corral dev`.")
    program = embedded.installed("temporal", "CORRAL_TEMPORAL_BIN") or "downloaded at first use"
    return f"embedded ({program}), not running now"


def _workers(app: App) -> str:
    with app.reading() as (db, connection):
        live = workers.live(db, connection)
    if not live.tasks:
        raise Unavailable("None is alive. Start `corral worker` or `corral dev`.")
    if unknown := sorted(task.name for task in app.registry if not live.knowing(task.name)):
        raise Unavailable(f"None knows {', '.join(unknown)}. Restart them with this code.")
    return f"{len(live.tasks)} alive"


def _relay(app: App) -> str:
    with app.reading() as (db, connection):
        oldest = outbox.oldest_due(db, connection, app.now())
    lag = datetime.now(UTC) - oldest if oldest else timedelta(0)
    if lag > _LAG:
        raise Unavailable(
            f"A change has waited {span(lag.total_seconds())} to reach Temporal. "
            "Check that a worker is alive, and read its log."
        )
    return f"{span(lag.total_seconds())} behind"


def _capped(app: App) -> str:
    if found := app.list_runs(status="capped", limit=3):
        ids = ", ".join(run.id for run in found)
        raise Unavailable(f"{ids}. `corral list --status capped` lists all.")
    return "none"


def _stuck(app: App) -> str:
    """Those that wait for a person or a deploy, or for no reason that Corral knows."""
    now = app.now()
    with app.reading() as (db, connection):
        count, first = searches.stuck(db, connection, now - _OVERDUE)
        if not count:
            return "none"
        info = reading.info(db, connection, first, now)
    why = f"waits for {info.waiting_for}" if info.waiting_for else "has failed and holds its line"
    raise Unavailable(f"{count:,}, such as {info.id} of {info.task}, which {why}.")


_CHECKS: dict[str, Callable[[App], str]] = {
    "database": _database,
    "tables": _tables,
    "temporal": _temporal,
    "workers": _workers,
    "relay": _relay,
    "capped runs": _capped,
    "stuck runs": _stuck,
}
