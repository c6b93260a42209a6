"""The checks, which change nothing. Those of the set-up are here, and needs.py has the rest."""

import asyncio
from collections.abc import Callable, Collection, Iterator
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

from corral.api.app import App
from corral.model import limits
from corral.model.errors import CorralError, Unavailable
from corral.model.waits import WaitKind
from corral.ops import needs
from corral.ops.findings import Check, Finding
from corral.ops.words import span
from corral.runtime import embedded
from corral.store import (
    claims,
    identities,
    outbox,
    runs,
    schema,
    workers,
)

if TYPE_CHECKING:
    from corral.runtime.connect import Server

_LAG = timedelta(seconds=15)
ONLY_IN_DOCTOR = ("database", "temporal", "former workflows")
"""The dashboard never calls Temporal, and has no page without the database."""


def names() -> list[str]:
    return [*_OF_THE_SET_UP, *needs.CHECKS]


def checks(
    app: App, only: Collection[str] | None = None, *, recent: bool = False
) -> Iterator[Check]:
    """The one source of what `doctor`, the overview and the Workers page report.

    With `recent`, a count of a large backlog may be some seconds old, which suits a live page.
    """
    of_the_work = needs.CHECKS | (needs.RECENT if recent else {})
    for name in names() if only is None else only:
        run, title = _OF_THE_SET_UP.get(name, (None, f"The {name} can't be checked"))
        try:
            if run:
                yield Check(name, [], run(app))
            else:
                yield Check(name, [*of_the_work[name](app)], needs.ALL_WELL.get(name, "none"))
        except CorralError as error:
            yield Check(name, [Finding(name, title, str(error), button="See workers")])
            if name in ("database", "tables"):  # the rest need them
                return


def _database(app: App) -> str:
    db = app.binding.unprepared
    releases = schema.supported_releases(db)
    with db.read():
        return ", ".join([str(db), *(each.words() for each in releases)])


def _settings(app: App) -> str:
    """Checks this session's settings. Workers have the same if they log in as the same role."""
    db, slots = app.binding.unprepared, []
    with db.read() as connection:
        if schema.stored(db, connection).is_usable:
            known = workers.listed(db, connection)
            slots = [each.slots or limits.SLOTS for each in known if each.is_alive]
    connections = sum(slots) + len(slots) * (limits.HIGH_SLOTS + limits.BOOKKEEPING_CONNECTIONS)
    seconds = max([limits.DRY_RUN_SECONDS, *(task.settings().timeout for task in app.registry)])
    if faults := db.server().faults(connections=connections, seconds=seconds):
        raise Unavailable(" ".join(faults))
    return "as Corral needs them"


def _tables(app: App) -> str:
    found = schema.check(app.binding.unprepared)
    if not found.is_usable:
        state = f"at version {found.version}" if found.version else "not made yet"
        raise Unavailable(f"They are {state}. Run `corral migrate`, or start any task.")
    if found.needs_finishing:
        raise Unavailable("Their upgrade is not finished. Run `corral migrate`, or start a worker.")
    newer = f", which this Corral of version {schema.VERSION} may still use"
    return f"version {found.version}{newer if found.version > schema.VERSION else ''}"


def _server(app: App) -> "Server | None":
    from corral.runtime.connect import Server, configured  # Temporal is slow to import.

    db, server = app.binding.db, configured()
    if server is None and (running := embedded.running(db.folder(identities.current(db)))):
        return Server({"target_host": running[0]}, running[1])
    return server


def _temporal(app: App) -> str:
    if server := _server(app):
        client = asyncio.run(server.connect())
        return f"{server.options['target_host']}, namespace {client.namespace}"
    if not app.binding.db.is_local:
        raise Unavailable("No server is set. Set TEMPORAL_ADDRESS, or run `corral dev`.")
    program = embedded.installed("temporal", "CORRAL_TEMPORAL_BIN") or "downloaded at first use"
    return f"embedded ({program}), not running now"


def _former_workflows(app: App) -> str:
    """A database that is renamed, restored or copied gets a new identity, and new workflows."""
    from corral.runtime.upgrade import open_workflows  # Temporal is slow to import.

    async def left_open(server: "Server") -> dict[str, int]:
        client = await server.connect()
        return {q: (await client.count_workflows(q)).count for q in map(open_workflows, former)}

    db = app.binding.db
    former = identities.former(db, identities.current(db))
    if not former or not (server := _server(app)):
        return "none"
    for query, count in asyncio.run(left_open(server)).items():
        if count:
            raise Unavailable(
                f"{count:,} are open under a former identity of this database. If this is a copy "
                "and its original still runs, leave them. Otherwise nothing will end them but: "
                f'temporal workflow terminate --query "{query}"'
            )
    return "none"


def _retries(app: App) -> str:
    retrying = app.read(workers.live).retrying
    for workflow, wait in retrying.items():
        raise Unavailable(f"{len(retrying):,}, such as {workflow}, which waits for {wait.words()}")
    return "none"


def _long_transactions(app: App) -> str:
    held = app.read(workers.live).snapshots
    long = [tag for tag, seconds in held.items() if seconds > limits.LONG_TRANSACTION_SECONDS]
    if not long:
        return "none"
    oldest = max(long, key=held.__getitem__)
    run = app.read(runs.get, claims.run_of(oldest))
    raise Unavailable(
        f"{len(long):,}, such as that of run {run.id} of {run.task}, for {span(held[oldest])}. Its "
        "snapshot holds up vacuum and CREATE INDEX CONCURRENTLY. Do slow work before the first use "
        "of ctx.session, or split it into steps."
    )


def _workers(app: App) -> str:
    live = app.read(workers.live)
    if not live.tasks:
        raise Unavailable("No worker is alive. Start `corral worker` or `corral dev`.")
    waits = filter(None, (live.lacks(task.name) for task in app.registry))
    if down := sorted({each.subject for each in waits if each.kind is WaitKind.GROUP}):
        flags = " ".join(f"--group {each}" for each in down)
        raise Unavailable(
            f"No live worker runs the tasks of {', '.join(down)}. Start `corral worker {flags}`."
        )
    if unknown := sorted(task.name for task in app.registry if not live.knowing(task.name)):
        raise Unavailable(f"No worker knows {', '.join(unknown)}. Restart them with this code.")
    return f"{len(live.tasks)} alive"


def _relay(app: App) -> str:
    oldest = app.read(outbox.oldest_due, app.now())
    lag = datetime.now(UTC) - oldest if oldest else timedelta(0)
    if lag > _LAG:
        raise Unavailable(
            f"A change has waited {span(lag.total_seconds())} to reach Temporal. "
            "Check that a worker is alive, and read its log."
        )
    return f"{span(lag.total_seconds())} behind"


_OF_THE_SET_UP: dict[str, tuple[Callable[[App], str], str]] = {
    "database": (_database, "The database can't be used"),
    "settings": (_settings, "The database's settings get in Corral's way"),
    "tables": (_tables, "Corral's tables need an upgrade"),
    "temporal": (_temporal, "Temporal can't be reached"),
    "workers": (_workers, "Workers are missing"),
    "retries": (_retries, "Workers keep trying again"),
    "long transactions": (_long_transactions, "A transaction has been open for long"),
    "relay": (_relay, "Changes are not reaching Temporal"),
    "former workflows": (_former_workflows, "Workflows of a former database are open"),
}
"""Each returns what it found or raises, and has a title for its fault."""
