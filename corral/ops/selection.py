"""Chooses runs by a filter that a person has typed, and steers all of them."""

from collections.abc import Callable, Iterator
from typing import Any

from corral.api.app import App
from corral.api.run import Run
from corral.model.errors import CorralError, RunNotFound, WrongState
from corral.model.text import printable
from corral.ops.words import time_of
from corral.store import reading, searches


def filter_of(app: App, given: dict[str, Any]) -> reading.Filter:
    """`given` has the texts task, status (a list), queue, key, due_after and due_before."""
    names = ("due_after", "due_before")
    after, before = (given[n] and time_of(given[n], f"--{n.replace('_', '-')}") for n in names)
    which = app.filter(given["status"], given["task"], given["key"], after or None, before or None)
    which.queue = given["queue"] and printable(given["queue"])
    return which


def steer(
    app: App, which: reading.Filter, act: Callable[[Run[Any]], None]
) -> Iterator[CorralError | None]:
    """Acts on each run that matches, and gives its refusal if there is one."""
    # A line is cancelled from its back, so that no job moves up and begins meanwhile.
    for run_id in searches.ids(app.binding.db, which, newest_first=act is Run.cancel):
        try:
            act(Run(app, run_id))
            yield None
        except (WrongState, RunNotFound) as error:
            yield error
