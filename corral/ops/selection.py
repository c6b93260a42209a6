"""Chooses runs by what a person has typed: a filter, or one of a run's names."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from corral.api.app import App
from corral.model import naming
from corral.model.checks import label
from corral.model.errors import InvalidInput, RunNotFound
from corral.model.rows import RunRow
from corral.model.text import printable, shorten
from corral.ops.words import time_of
from corral.store import identities, runs, searches
from corral.store.searches import Search
from corral.tasks import tenants

_SHORTEST_PREFIX = 4


def filter_of(
    app: App,
    given: Mapping[str, Any],
    labels: tuple[str, str] = ("--due-after", "--due-before"),
    zone: str | None = None,
) -> Search:
    """`given` has texts by the names of the options of `corral list`, and a list as status.

    Errors call the two times by their `labels`. `zone` is for a time that names none.
    """
    after, before = (
        time_of(given[name], label, zone) if given.get(name) else None
        for name, label in zip(("due_after", "due_before"), labels, strict=True)
    )
    task, queue, parent = given.get("task"), given.get("queue"), given.get("parent")
    which = app.filter(given.get("status"), task, given.get("key"), after, before)
    which.queue, which.parent = queue and printable(queue), parent and printable(parent)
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
