"""Guesses from triggers' source which tables they write. Only trials and counts can be sure."""

from __future__ import annotations

from dataclasses import dataclass, field

from corral.db.rows.access import Wanted
from corral.db.rows.catalog import Write
from corral.db.rows.restoring import Restorer


@dataclass
class Forecast:
    added: set[str] = field(default_factory=set)
    """The names of the recorded tables to which triggers may add rows."""
    unrecordable: dict[str, str] = field(default_factory=dict)
    """For each recorded table whose rows a trigger may change unseen, that trigger's name."""


def forecast(restorer: Restorer, write: Write, recorded: Wanted) -> Forecast:
    """The tables written by the triggers that `write` and its cascades can fire."""
    found, catalog = Forecast(), restorer.catalog
    for each in catalog.cascade(write):
        for trigger in (t for t in each.table.triggers if t.fires(each.event, each.columns)):
            for event, written in catalog.written_by(trigger):
                if recorded(written) and event == "INSERT":
                    found.added.add(written.name)
                elif recorded(written) and not restorer.overrules_triggers:
                    found.unrecordable[written.name] = trigger.name
    found.added -= found.unrecordable.keys()
    return found
