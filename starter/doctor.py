"""`doctor`: a check of the set-up, which changes nothing."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

import typer
from sqlalchemy import func, or_, select

from corral.api.app import App
from corral.model.errors import CorralError, Unavailable
from corral.runtime import embedded
from corral.starter.common import Json, chosen, say_json, say_table, span
from corral.store import reading, schema, workers

_LAG = timedelta(seconds=15)
_OVERDUE = timedelta(minutes=5)


def doctor(json: Json = False) -> None:
    """Check the database, the tables, Temporal, the workers and the runs. Exits 1 on a fault."""
    app, found = chosen.app, []
    for name, check in _CHECKS.items():
        try:
            found.append({"check": name, "ok": True, "says": check(app)})
        except CorralError as error:
            found.append({"check": name, "ok": False, "says": str(error)})
            if name in ("database", "tables"):  # the rest need them
                break
    if json:
        say_json(found)
    else:
        say_table(("ok" if e["ok"] else "FAULT", str(e["check"]), str(e["says"])) for e in found)
    raise typer.Exit(int(not all(each["ok"] for each in found)))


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
    if server is None and (running := embedded.running(db.folder(schema.identity(db)))):
        server = Server({"target_host": running[0]}, running[1])
    if server:
        client = asyncio.run(server.connect())
        return f"{server.options['target_host']}, namespace {client.namespace}"
    if not db.one_writer:
        raise Unavailable("No server is set. Set TEMPORAL_ADDRESS, or run `corral dev`.")
    program = embedded.installed("temporal", "CORRAL_TEMPORAL_BIN") or "downloaded at first use"
    return f"embedded ({program}), not running now"


def _workers(app: App) -> str:
    with app.reading() as (db, connection):
        crew = workers.crew(db, connection)
    if not crew.size:
        raise Unavailable("None is alive. Start `corral worker` or `corral dev`.")
    if unknown := sorted({task.name for task in app.registry} - crew.tasks):
        raise Unavailable(f"None knows {', '.join(unknown)}. Restart them with this code.")
    return f"{crew.size} alive"


def _relay(app: App) -> str:
    with app.reading() as (db, connection):
        oldest = connection.scalar(select(db.tables.wakes.c.at).order_by("seq").limit(1))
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
        runs = db.tables.runs
        head = runs.alias()
        has_head = select(head.c.seq).where(head.c.line == runs.c.line, head.c.stage == "head")
        overdue = (runs.c.scheduled_at < now - _OVERDUE) & (runs.c.status == "pending")
        stuck = or_(
            runs.c.status == "failed",
            runs.c.waiting_for.is_not(None),
            overdue & or_(runs.c.stage == "head", ~has_head.exists()),
        )
        query = select(func.count(), func.min(runs.c.id)).where(
            runs.c.stage.is_not(None), runs.c.awaits.is_(None), stuck, ~reading.is_paused(db)
        )
        count, first = connection.execute(query).one()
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
