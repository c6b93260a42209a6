"""Takes some items of a run back, in the open transaction, each whole or not at all."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from sqlalchemy.exc import DBAPIError

from corral.bulk.undo import checking
from corral.bulk.undo.changes import Change, Conflict, changes_of
from corral.bulk.undo.plan import Place, Plan
from corral.bulk.undo.stamps import Findings, Stamps
from corral.bulk.undo.waves import waves
from corral.db.link import Link
from corral.db.rows.access import Wanted
from corral.db.rows.restoring import Restorer
from corral.db.rows.writes import Columns, Step, Unrecordable
from corral.store.undo import Record

FAILURES = (Conflict, Unrecordable, DBAPIError)
"""What an attempt raises if one of its items can't be taken back."""


def steps_of(record: Record, owners: Mapping[int, int]) -> Iterator[Step]:
    """The changes of some items, last first. `owners` maps their old numbers to new ones."""
    for step in reversed(record.steps):
        keep = [owner in owners for owner in reversed(step.owners)]
        if any(keep):
            old, new = (
                rows and Columns.of(rows)[::-1].where(keep) for rows in (step.old, step.new)
            )
            theirs = [owners[owner] for owner in reversed(step.owners) if owner in owners]
            yield dataclasses.replace(step, old=old, new=new, owners=theirs)


class TakingBack:
    """Undoes items. In a dry run, `assumed` has rows as its earlier transactions left them."""

    def __init__(
        self,
        restorer: Restorer,
        recorded: Wanted,
        findings: Findings,
        force: bool = False,
        assumed: Sequence[Any] = (),
    ) -> None:
        self._restorer, self._recorded, self._force = restorer, recorded, force
        self._stamps, self._assumed = Stamps(restorer, recorded, findings), assumed
        self._left: dict[Place, int] = {}
        self._plan: Plan | None = None
        self.written: list[Step] = []
        """What has been written, as the record by which it can be undone in its turn."""
        self.failures: dict[int, Exception] = {}
        """The error of each item that could not be undone, by owner."""

    def all_of(self, steps: Sequence[Step]) -> None:
        """Takes all the items back at once, or raises one of `FAILURES`. It needs a savepoint."""
        for conflict in self._attempt(changes_of(self._restorer, steps)).values():
            raise conflict

    def each_of(
        self,
        link: Link,
        steps: Sequence[Step],
        left: Mapping[int, Exception],
        goes_on: Callable[[], bool],
    ) -> int | None:
        """Undoes every item that it can, except those in `left`.

        The items are tried together, and after a failure in halves. If `goes_on` stops that, it
        gives the first owner that it has not reached.
        """
        changes = changes_of(self._restorer, steps)
        self._leave(changes, left)
        todo, first = [changes], min((each.owner for each in changes), default=0)
        while todo:
            changes = [each for each in todo.pop() if each.owner not in self.failures]
            owners = sorted({each.owner for each in changes})
            if not owners:
                continue
            if owners[0] > first and not goes_on():
                return owners[0]
            try:
                with self._restorer.rows.savepoint():
                    self._leave(changes, self._attempt(changes))
            except FAILURES as error:
                if link.trouble:
                    raise
                if blamed := self._explain(is_alone=len(owners) == 1):
                    self._leave(changes, blamed)
                    todo.append(changes)
                elif len(owners) == 1:
                    self._leave(changes, {owners[0]: error})
                else:
                    middle = owners[len(owners) // 2]
                    todo.append([each for each in changes if each.owner >= middle])
                    todo.append([each for each in changes if each.owner < middle])
        return None

    def _attempt(self, changes: Sequence[Change]) -> dict[int, Conflict]:
        """Writes and checks the items that have no conflict, and gives the others."""
        restorer, self._plan = self._restorer, None
        assumed = [each for each in self._assumed if not self.written]
        plan = self._plan = Plan(restorer, self._stamps, changes, self._left, self._force, assumed)
        written: list[Step] = []
        if tables := list(dict.fromkeys(change.table for change in plan.changes)):
            with restorer.writing(tables, self._recorded) as writer:
                for wave in waves(plan.changes):
                    writer.write(wave)
                    # A record is read backwards, and a changed parent must go before its children.
                    written += reversed(wave) if wave[0].verb == "changed" else wave
                checking.check(restorer, writer, plan, self._stamps, self._recorded)
        self.written += written
        return plan.conflicts

    def _explain(self, is_alone: bool) -> dict[int, Conflict]:
        restorer, recorded = self._restorer, None if is_alone else self._recorded
        # The undo's role may lack the right to read the children.
        with contextlib.suppress(DBAPIError), restorer.rows.savepoint():
            return checking.new_children(restorer, self._plan, recorded) if self._plan else {}
        return {}

    def _leave(self, changes: Sequence[Change], failures: Mapping[int, Exception]) -> None:
        self.failures.update(failures)
        for owner, table, key, *_ in changes if failures else ():
            if owner in failures:
                self._left[table, key] = min(owner, self._left.get((table, key), owner))
