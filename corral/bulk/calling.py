"""What the executors that call a bulk task's handler have in common: its list and arguments."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from sqlalchemy import Executable

from corral.bulk.executor import Executor
from corral.bulk.items import MappedRows, Values, rechecks, source_of
from corral.engine import sharing
from corral.engine.transaction import Transaction
from corral.model.errors import InvalidInput
from corral.model.pages import Page
from corral.model.rows import LaneRow
from corral.sources import iterables, selects


class CallingExecutor(Executor):
    def pages(self, transaction: Transaction) -> Iterator[Page]:
        definition, session = self.definition, transaction.session
        source = source_of(definition, self.run.args, session)
        if isinstance(source, Executable):
            item_type, recheck = definition.signature.item_type, rechecks(definition, self.settings)
            return selects.pages(source, session, item_type, definition.name, recheck)
        return iterables.paged(source, definition.signature.item_type, definition.name)

    def prepare(self, page: Page, lane: LaneRow) -> None:
        if self.settings.dry_run and not self.settings.database_only:
            raise InvalidInput(
                f"{self.run.task} is no longer database_only, so its dry run has ended."
            )
        self._items: Values | MappedRows = (
            Values(self.definition.signature.item_type)
            if page.key_types is None
            else MappedRows(self.definition, self.run, self.settings, page)
        )
        args = self._read_arguments()
        is_fixed = sharing.is_immutable(args.values())
        self._arguments: Callable[[], dict[str, Any]] = (
            args.copy if is_fixed else self._read_arguments
        )

    def _read_arguments(self) -> dict[str, Any]:
        return self.definition.signature.read(self.run.args)

    def reads_first(self, page: Page) -> bool:
        return page.key_types is not None
