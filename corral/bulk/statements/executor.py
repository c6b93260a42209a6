"""Applies a statement to one range of its list."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from sqlalchemy.exc import DBAPIError

from corral.bulk.executor import Applied, Batch, Executor
from corral.bulk.statements import trial
from corral.bulk.statements.checks import check_hooks, checked, statement_of
from corral.bulk.statements.ranged import Ranged
from corral.bulk.statements.watching import Watch, check_range
from corral.bulk.undo.forecast import Forecast, forecast
from corral.bulk.undo.items import Untraceable
from corral.bulk.undo.recording import Recording, wanted_by
from corral.db.rows.access import Key, Rows, as_items, as_keys
from corral.db.rows.catalog import Table
from corral.db.rows.writes import TooLarge, TriggerWrites, Unrecordable
from corral.engine.activity import Activity
from corral.engine.sizer import Rule
from corral.engine.transaction import Redo, Transaction
from corral.model import limits
from corral.model.errors import InvalidInput
from corral.model.pages import Page
from corral.model.rows import LaneRow, RunRow

_OPTIONS: Any = {"synchronize_session": False, "preserve_rowcount": True}
_TRIAL_ROWS = 16
_SUSPECT_ROWS = 1000  # where a trigger's source suggests that it changes other rows


class StatementExecutor(Executor):
    def __init__(self, activity: Activity, run: RunRow) -> None:
        super().__init__(activity, run)
        self._catalog: dict[Any, Any] = {}
        self._recording = Recording(self) if self.settings.undoable else None
        self._row_by_row = False
        self._rehearses = False

    def _open(self, transaction: Transaction) -> tuple[Rows, Ranged]:
        options = transaction.session.connection().get_execution_options()
        rows = self.activity.db.rows(transaction.own, self._catalog)
        if "ranged" not in self.learned:
            statement = statement_of(self.definition, self.run.args)
            self.learned["ranged"] = checked(rows, statement, self.settings.undoable, options)
        return rows, self.learned["ranged"]

    @property
    def needs_undo_trial(self) -> bool:
        """Whether a trigger or the like could prevent an undo. Ask after `pages` has begun."""
        tables = (each.table for each in self.learned["ranged"].verdict.reach.writes)
        return bool(self._recording) and not all(t.stores_as_given(t.columns) for t in tables)

    def check(self, transaction: Transaction) -> bool | None:
        """Refuses what can't be run in ranges. Gives what the list's pages store as `watched`."""
        rows, ranged = self._open(transaction)
        watched = self._try(rows, ranged) or None
        ranged.check_order(rows)
        check_hooks(rows, transaction.session, ranged)
        return watched

    def pages(self, transaction: Transaction) -> Iterator[Page]:
        watched = self.check(transaction)
        rows, ranged = self._open(transaction)
        source = ranged.parts.source
        keys = ranged.keys(rows).execution_options(yield_per=limits.STATEMENT_ROWS)
        found = transaction.session.connection().execute(keys)
        if source.has_integer_key:
            for numbers in found.scalars().partitions():
                yield Page(list(numbers), table=_table_and_key(source), watched=watched)
            return
        for part in found.partitions():
            if any(None in key for key in part):
                raise InvalidInput(
                    f"A row of {source.name} has NULL in its primary key, so it can't be listed. "
                    "Give it a key, or leave it out in the WHERE."
                )
            yield Page(as_items(source, part), table=_table_and_key(source), watched=watched)

    def _try(self, rows: Rows, ranged: Ranged) -> bool:
        """Tries the triggers on a sample. Gives whether each range must be watched."""
        db = self.activity.db
        if not (db.one_writer and ranged.verdict.needs_trial):
            return trial.try_out(rows, ranged)
        with db.write(durable=False) as connection:  # The listing transaction is read-only.
            return trial.try_out(db.rows(connection), ranged)

    def try_undo(self, transaction: Transaction, page: Page | None = None) -> Forecast:
        """Tries the undo on some rows, so that a cause which they share is refused only once.

        The rows are taken from `page`, or else from the two ends of the list, and are rolled back.
        """
        assert self._recording is not None
        rows, ranged = self._open(transaction)
        restorer, recorded = self.activity.db.restorer(rows), wanted_by(self.settings.undoable)
        found = forecast(restorer, ranged.verdict.reach.writes[0], recorded)
        if ranged.verdict.plan.volatile and not found.unrecordable:
            return found  # A trial would use up numbers that the single statement gives its rows.
        size = _SUSPECT_ROWS if found.unrecordable else _TRIAL_ROWS
        if page:
            keys = as_keys(ranged.parts.source, page.items[:: 1 + len(page.items) // size])
        else:
            keys = ranged.outermost(rows, size)
        refusal = self._refusal(transaction, keys) if keys else None
        if refusal and (
            isinstance(refusal, TriggerWrites) or self._mostly_refused(transaction, keys)
        ):
            raise refusal
        found.added |= self._recording.added
        return found

    def _mostly_refused(self, transaction: Transaction, keys: list[Key]) -> bool:
        """Whether half of a few rows are refused singly. If not, the bad rows will fail alone."""
        some = keys[:: 1 + len(keys) // 5]
        return 2 * sum(bool(self._refusal(transaction, [key])) for key in some) >= len(some)

    def _refusal(self, transaction: Transaction, keys: list[Key]) -> Unrecordable | None:
        rows, ranged = self._open(transaction)
        try:
            with rows.trial():
                self._write(
                    transaction, rows, ranged, as_items(ranged.parts.source, keys), keys, None
                )
        except Redo:
            return self._refusal(transaction, keys)
        except Unrecordable as refusal:
            return None if isinstance(refusal, TooLarge) else refusal
        except DBAPIError:  # A row that breaks a constraint will fail alone.
            if transaction.link.trouble:
                raise
        return None

    def size_rule(self, lane: LaneRow) -> Rule:
        return Rule.TIMED

    def apply(self, transaction: Transaction, batch: Batch) -> Applied:
        rows, ranged = self._open(transaction)
        page, applied = batch.page, Applied()
        if page.table != _table_and_key(ranged.parts.source):
            raise InvalidInput(
                f"The run has listed the keys of {page.table}, but the statement is now for "
                f"{_table_and_key(ranged.parts.source)}. Cancel the run, and start a new one."
            )
        items = batch.items()
        keys = as_keys(ranged.parts.source, items)
        watch = None
        if page.watched and (self._rehearses or ranged.verdict.effects.is_deferred):
            check_range(rows, ranged, keys)
        elif page.watched:
            watch = Watch(rows, ranged, transaction.session.connection())
        transaction.count_call()
        with self.sizer.timing(len(keys)):
            matched = self._write(transaction, rows, ranged, items, keys, watch)
        if watch and watch.has_doubt:
            self._rehearses = True
            raise Redo
        applied.skipped = len(keys) - matched
        return applied

    def _write(
        self,
        transaction: Transaction,
        rows: Rows,
        ranged: Ranged,
        items: list[Any],
        keys: list[Key],
        watch: Watch | None,
    ) -> int:
        """Gives how many of the rows still matched."""

        def execute(some: list[Key]) -> int:
            most = ranged.count_keys(rows, some) if ranged.multiplies else len(some)
            statement = ranged.for_keys(rows, some)
            with watch.over(some) if watch else contextlib.nullcontext():
                result: Any = transaction.session.execute(statement, execution_options=_OPTIONS)
            return min(rows.written(result), most)

        if self._recording is None:
            return execute(keys)
        parts = ranged.parts
        with self._recording.watching(transaction) as recorder:
            if len(keys) > 1 and not (self._row_by_row or recorder.sees_triggers(parts.target)):
                matched = execute(keys)
                with contextlib.suppress(Untraceable):
                    recorder.by_row(parts.target, parts.deletes)
                    return matched
                self._row_by_row = True
                raise Redo
            matched = 0
            for item, key in zip(items, keys, strict=True):
                recorder.begin_item(item)
                matched += execute([key])
            return matched


def _table_and_key(table: Table) -> str:
    return f"{table.name} ({', '.join(table.key)})"
