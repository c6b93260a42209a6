"""Reads from triggers' source which tables they may write. Only trials and counts can be sure."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from corral.db.rows.access import Wanted
from corral.db.rows.catalog import Table, Trigger
from corral.db.rows.restoring import Restorer


@dataclass
class Forecast:
    added: set[str] = field(default_factory=set)
    """The names of the recorded tables to which triggers may add rows."""
    unrecordable: dict[str, str] = field(default_factory=dict)
    """For each recorded table whose rows a trigger may change unseen, that trigger's name."""


def forecast(
    restorer: Restorer, table: Table, event: str, assigned: Collection[str], recorded: Wanted
) -> Forecast:
    """For an INSERT, an UPDATE of the columns `assigned`, or a DELETE."""
    found = Forecast()
    for trigger in _firing(restorer, table, event, assigned):
        for its_event, written in restorer.catalog.written_by(trigger):
            if recorded(written) and its_event == "INSERT":
                found.added.add(written.name)
            elif recorded(written) and not restorer.overrules_triggers:
                found.unrecordable[written.name] = trigger.name
    found.added -= found.unrecordable.keys()
    return found


def _firing(
    restorer: Restorer, table: Table, event: str, assigned: Collection[str]
) -> Iterator[Trigger]:
    """The triggers of `table` that the write can fire, and those of the tables it cascades to."""
    writes = [(table, event, frozenset(assigned))]
    for written, how, columns in writes:
        yield from (each for each in written.triggers if each.fires(how, columns))
        for key in written.children if how != "INSERT" else ():
            action = key.on_delete if how == "DELETE" else key.on_update
            is_reached = how == "DELETE" or not columns.isdisjoint(key.referenced)
            if is_reached and action != "refuse" and (child := restorer.catalog.get(key.child)):
                deletes = how == "DELETE" and action == "cascade"
                write = child, "DELETE" if deletes else "UPDATE", frozenset(key.columns)
                if write not in writes:
                    writes.append(write)
