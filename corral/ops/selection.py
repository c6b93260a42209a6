"""Chooses runs by what a person has typed: a filter, or one of a run's names."""

import functools
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import unquote

from sqlalchemy import ColumnElement, Connection

from corral.api.app import App
from corral.db.database import Database
from corral.model import naming
from corral.model.checks import label, one_of
from corral.model.errors import InvalidInput, RunNotFound
from corral.model.rows import RunRow
from corral.model.text import printable, shorten
from corral.ops.words import time_of
from corral.store import attention, identities, pending, runs, searches
from corral.store.searches import Search
from corral.tasks import tenants

_SHORTEST_PREFIX = 4
TIMES = {
    "due_after": "Due from",
    "due_before": "Due before",
    "finished_after": "Finished from",
    "finished_before": "Finished before",
}
"""The times of a filter, each with its label on a page."""


class Only(NamedTuple):
    words: str
    condition: Callable[[App, Database, Connection], ColumnElement[bool]]


ONLY = {
    "holding": Only("failed jobs that hold their line", lambda _, db, __: attention.holding(db)),
    "stuck": Only("runs that are stuck", lambda _, db, __: attention.stuck(db)),
    "throttled": Only("runs that a throttle holds", lambda _, db, __: attention.throttled(db)),
    "unanswered": Only("flows that await an answer", lambda _, db, __: attention.unanswered(db)),
    "unapproved": Only("requests that await approval", lambda _, db, __: attention.unapproved(db)),
    "unsettled": Only(
        "runs that are no preview, hold no line and have not been undone",
        lambda _, db, __: attention.unsettled(db),
    ),
    "overdue": Only(
        "runs that are overdue",
        lambda app, db, connection: pending.is_overdue(
            db, connection, app.now(), app.registry.queues
        ),
    ),
}
"""The kinds of run that findings count, by which the lists that they open are narrowed too."""


def filter_of(app: App, given: Mapping[str, Any], zone: str | None = None) -> Search:
    """`given` has texts by the names of the options of `corral list`, and a list as status.

    A page gives the `zone` for times that name none. Errors then call them by their labels.
    """
    after, before, finished_after, finished_before = (
        time_of(given[name], label if zone else f"--{name.replace('_', '-')}", zone)
        if given.get(name)
        else None
        for name, label in TIMES.items()
    )
    task, queue, parent = given.get("task"), given.get("queue"), given.get("parent")
    which = app.filter(given.get("status"), task, given.get("key"), after, before)
    which.queue, which.parent = queue and printable(queue), parent and printable(parent)
    which.finished_after, which.finished_before = finished_after, finished_before
    if given.get("only"):
        which.only = functools.partial(ONLY[one_of(given["only"], "only", *ONLY)].condition, app)
    which.schedule = given.get("schedule") and label(given["schedule"], "A schedule's name")
    which.tenant = tenants.text(given["tenant"]) if given.get("tenant") else None
    known = app.registry.by_name.get(task or "")
    which.outside_queues = known is not None and known.queue is None
    return which


@dataclass(frozen=True)
class Named:
    run: RunRow
    is_line: bool = False
    """The name was that of a queue's line, and `run` is the job that it is on."""


def named(app: App, name: str) -> Named:
    """Finds a run by its id, a unique prefix of that, or a workflow's id from Temporal's UI."""
    name = shorten(printable(unquote(name.strip())), 300)
    if (its := app.registry.schedules.get(name)) and app.tenant() in (None, its.tenant):
        raise InvalidInput(f"{name} is a schedule, not a run. Give it as --schedule {name}.")
    workflow, _, identity = name.rpartition("@")
    if found := re.fullmatch(r"[^/~]+/([^/~]+)(/lane-\d+)?", naming.undivided(workflow or name)):
        name = found[1]
    elif workflow:
        return Named(_of_line(app, workflow, identity), is_line=True)
    with app.reading() as (db, connection):
        some = searches.beginning_with(db, connection, name, 3)
        if not some or len(name) < _SHORTEST_PREFIX or some[0].id == name:
            return Named(runs.get(db, connection, name))
    if len(some) > 1:
        ids = ", ".join(run.id for run in some)
        raise InvalidInput(f"Several runs begin with {name}, such as {ids}. Give more of the id.")
    return Named(some[0])


def _of_line(app: App, line: str, identity: str) -> RunRow:
    if identity != identities.current(app.binding.db):
        raise RunNotFound(f"The workflow {line}@{identity} belongs to another database.")
    if job := app.read(searches.of_line, line):
        return job
    raise RunNotFound(f"The workflow {line} has no stored job. Its jobs may have been pruned.")
