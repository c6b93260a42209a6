"""Keeps the rows that one transaction of a dry run has changed, for its report and its diff."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from corral.bulk.diff.writes import first_changes
from corral.bulk.executor import Executor
from corral.db.link import Link
from corral.db.rows.writes import VERBS, Counts, Recorder, Step, described, trimmed
from corral.engine.transaction import Redo, Transaction
from corral.model import limits
from corral.store import changes, undo

_SHOWN = "corral steps"


def show(transaction: Transaction, steps: Sequence[Step]) -> None:
    """Hands over what an undoable run or an undo has recorded, so that it is not recorded twice."""
    transaction.session.info.setdefault(_SHOWN, []).extend(steps)


class Listing:
    def __init__(self, executor: Executor, link: Link) -> None:
        self._db, self._run_id, self._link = executor.activity.db, executor.run.id, link
        rows = self._db.rows(link.own)
        self._catalog = rows.catalog
        self.lister = self._db.restorer(rows).lister()
        self.counter = self.lister.counter
        so_far = changes.of_run(self._db, link.own, self._run_id).values()
        listed = sum(each.inserted + each.changed + each.deleted - each.unlisted for each in so_far)
        self.is_on = listed < limits.PREVIEW_ROWS
        self._records = self.is_on and not executor.settings.undoable
        self._recorder: Recorder | None = None
        self._stands_back = False
        self._steps: list[Step] = []

    def begin_part(self, part: Transaction) -> None:
        if self._records and not self._stands_back:
            self._recorder = self.lister.recorder(part.session.connection())
        if self._recorder:
            self._link.before_sql.append(self._recorder.before_sql)

    def check_part(self) -> None:
        """The handler may have caught an error that only the recorder caused."""
        if self._recorder and self._recorder.has_failed:
            raise Redo

    def end_part(self, part: Transaction) -> bool:
        """Gives whether the part must be made again without a recorder, since that has failed.

        It does where the role may only write, or a key changes. No item may fail for that.
        """
        recorder, self._recorder = self._recorder, None
        if recorder:
            recorder.close()
        if part.is_done and self.is_on:
            self.lister.add(recorder.take() if recorder else part.session.info.pop(_SHOWN, []))
        self._stands_back = bool(recorder and recorder.has_failed)
        return self._stands_back

    def report(self, counts: Counts) -> dict[str, dict[str, Any]]:
        catalog = self._catalog
        steps = (trimmed(step, len(catalog[step.table].key)) for step in self.lister.steps)
        self._steps = [described(catalog, step) for step in steps if step]
        samples = first_changes(self._steps, changes.SAMPLE)
        return {
            name: {
                **dict(zip(VERBS, its, strict=True)),
                "sample": list(map(changes.sample_of, samples.get(name, ()))),
                "unlisted": self.lister.unlisted[name],
            }
            for name, its in counts.items()
            if any(its)
        }

    def store(self) -> None:
        """The record has no items, since nothing of it is to be taken back."""
        if self._steps:
            undo.add(self._db, self._catalog, self._run_id, undo.Record([], self._steps))
