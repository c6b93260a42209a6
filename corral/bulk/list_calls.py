"""Calls the handler of a run with `batch`, once for a list of items."""

from __future__ import annotations

import bisect
import hashlib
import itertools
import operator
from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import select
from sqlalchemy.exc import DBAPIError

from corral.bulk.calling import CallingExecutor
from corral.bulk.executor import Applied, Batch
from corral.bulk.items import GONE, MappedRows
from corral.db.shortcuts.key_lists import among
from corral.engine.sizer import Rule
from corral.engine.transaction import SIGNALS, Redo, Transaction
from corral.model.errors import InvalidInput
from corral.model.faults import CallId
from corral.model.options import Settings
from corral.model.pages import Page, page_of
from corral.model.rows import LaneRow
from corral.sources.loader import Key, Loader
from corral.values import keys

# Drivers take 32,000 values in a statement, and PostgreSQL's stack ends at a few thousand tuples.
_KEYS_IN_A_STATEMENT, _TUPLES_IN_A_STATEMENT = 25_000, 1000


def places_of(positions: Sequence[int]) -> str:
    """A name for exactly these positions, in which a single one is named as any item is."""
    first, last = positions[0] + 1, positions[-1] + 1
    if last - first + 1 == len(positions):
        return str(first) if first == last else f"{first}-{last}"
    digest = hashlib.blake2b(repr(list(positions)).encode(), digest_size=10)
    return f"{first}-{last}-{digest.hexdigest()}"


class ListExecutor(CallingExecutor):
    locks_first = False
    """Whether to lock the rows before the call, so that a repeat meets no conflict on them."""
    _unreadable = range(0)
    """One of these items can't be loaded, so they are loaded one by one."""

    def most_shared(self, settings: Settings) -> int:
        return int(min(settings.batch, settings.commit_every))

    def size_rule(self, lane: LaneRow) -> Rule:
        return Rule.FULL

    def apply(self, transaction: Transaction, batch: Batch) -> Applied:
        positions, items = batch.positions, self._load(transaction, batch)
        gone = tuple(at for at, item in zip(positions, items, strict=True) if item is GONE)
        applied = Applied(skipped=len(gone))
        transaction.begin_call(CallId(positions[0], positions[-1] + 1, gone=gone))
        if gone:
            there = [item is not GONE for item in items]
            positions = list(itertools.compress(positions, there))
            items = list(itertools.compress(items, there))
        if items:
            returned = self._call(transaction, batch, positions, given := items.copy())
            if self.settings.keep_results:
                if len(given) != len(items) or not all(map(operator.is_, given, items)):
                    raise InvalidInput(
                        f"{self.definition.name} has changed its list, so it is not known which "
                        "item each result is for. Leave the list as it is, and sort a copy."
                    )
                stored = self.definition.signature.results(returned, len(positions))
                applied.results = dict(zip(positions, stored, strict=True))
            transaction.session.flush_strictly(last=True)
        return applied

    def _call(
        self, transaction: Transaction, batch: Batch, positions: list[int], items: list[Any]
    ) -> Any:
        args, places = self._arguments(), places_of(positions)
        return transaction.call(
            self.definition, positions[0] + 1, batch.due, (items,), args, places
        )

    def _load(self, transaction: Transaction, batch: Batch) -> list[Any]:
        """An item that can't be loaded fails alone, and the list is made without it."""
        positions, link = batch.positions, transaction.link
        if positions[0] not in self._unreadable:
            try:
                items = self._at_once(transaction, batch)
            except Exception as error:
                if link.trouble or isinstance(error, SIGNALS):
                    raise
                self._unreadable = range(positions[0], positions[-1] + 1)
                raise Redo from None
            if items is not None:
                return items
        whole, items = transaction.watch.call, []
        for position in positions:
            transaction.begin_call(CallId.at(position))
            page = page_of(batch.pages, position)
            items.append(self._items.one(transaction.session, page, position))
        transaction.begin_call(whole)
        return items

    def _at_once(self, transaction: Transaction, batch: Batch) -> list[Any] | None:
        """None if they must be loaded one by one."""
        session, source = transaction.session, self._items
        if not isinstance(source, MappedRows):
            return _joined(source.many(session, page, its) for page, its in by_page(batch))
        loader, wanted = source.loader(session), []
        for page, its in by_page(batch):
            wanted += keys.keys_of(loader.mapper, page, [page.items[at - page.first] for at in its])
        if self.locks_first and not self.activity.db.one_writer:
            _lock(transaction, loader, wanted)
        rows = _joined(loader.at_once(session, some) for some in _in_statements(wanted))
        return rows and [GONE if row is None else row for row in rows]


def by_page(batch: Batch) -> Iterator[tuple[Page, list[int]]]:
    """The batch's positions on each page that has some."""
    for page in batch.pages:
        first, end = (bisect.bisect_left(batch.positions, each) for each in (page.first, page.end))
        if first < end:
            yield page, batch.positions[first:end]


def _joined(parts: Iterator[list[Any] | None]) -> list[Any] | None:
    whole = []
    for part in parts:
        if part is None:
            return None
        whole += part
    return whole


def _in_statements(wanted: list[Key]) -> Iterator[list[Key]]:
    size = _KEYS_IN_A_STATEMENT if len(wanted[0]) == 1 else _TUPLES_IN_A_STATEMENT
    return (wanted[first : first + size] for first in range(0, len(wanted), size))


def _lock(transaction: Transaction, loader: Loader, wanted: list[Key]) -> None:
    """A row that has changed again is a conflict now, before the handler has had any effect."""
    connection, key = transaction.session.connection(), loader.mapper.primary_key
    try:
        with connection.begin_nested():
            for some in _in_statements(wanted):
                condition, values = among(connection.dialect, key, some)
                locking = select(*key).where(condition).with_for_update(key_share=True)
                connection.execute(locking, values)
    except DBAPIError:  # The rows can't be locked, as when the role may only read them.
        if transaction.link.trouble:
            raise
