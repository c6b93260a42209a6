"""Loads a batch's rows with one statement, and confirms that each was as it would be in its turn.

That holds if the load reads each row by itself, and if nothing that it read is written before the
row's turn. So the database must count no write to those tables but each item's own.
"""

from __future__ import annotations

import collections
import contextlib
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from sqlalchemy import Connection, CursorResult, event
from sqlalchemy.orm.attributes import instance_state

from corral.bulk.executor import Batch
from corral.bulk.items import GONE, MappedRows, Values
from corral.db import sql_text
from corral.db.catalog import Facts, Schema
from corral.db.internals import dml, hooks
from corral.db.rows.writes import Tallied, Verb
from corral.engine import sharing
from corral.engine.transaction import Transaction
from corral.model.errors import InvalidInput
from corral.model.ways import Slower, Way

_LOCK = re.compile(r" FOR [A-Z ]+ OF [^()]+$")
_AT_A_LOAD = (
    *("loaded_as_persistent", "before_attach", "after_attach"),
    *("detached_to_persistent", "persistent_to_detached"),
)


class LoadAhead:
    def __init__(
        self, transaction: Transaction, schema: Schema, source: Values | MappedRows, batch: Batch
    ) -> None:
        self._transaction, self._schema = transaction, schema
        self._source, self._batch = source, batch
        session, link = transaction.session, transaction.link
        if (tables := source.tables(session)) is None:
            raise _in_turn("a select that has a join, a subquery, an option or SQL text")
        if heard := [each for each in hooks.listeners(session) if tables and each in _AT_A_LOAD]:
            raise _in_turn(f"a listener for `{heard[0]}`")
        self.tables = tables
        """The tables that hold the items' rows. There are none if the items are values."""
        link.sent.clear()
        info, session.reached = session.info.copy(), False
        loaded = source.many(session, batch.page, batch.positions)
        has_changed = session.info != info or hooks.pending_mappers(session)
        if session.reached or has_changed or len(link.sent) > 1:
            raise _in_turn("a listener that acts on each load")
        if loaded is None:
            raise _in_turn("a hook that changes the select, or a key that is listed twice")
        self.items: list[Any] = loaded
        self.others = self._read_by(link.sent.pop()) if tables else set()
        """The further tables that the load has read, as for a policy."""
        self.own: Tallied = collections.Counter()
        """The writes of items to their own rows."""
        self._item: Any = None

    def _read_by(self, sql: str) -> set[str]:
        schema, own = self._schema, self.tables
        if not all(_is_counted(schema.named([name])) for name in own):
            raise _in_turn("a view, a rule or a table whose writes the database does not count")
        sql = _LOCK.sub("", sql_text.without_columns_or_settings(sql, own))
        has_subquery = sql_text.selects(sql) > 1
        if any(sql_text.mentions(sql, name) > (len(own) == 1 or not has_subquery) for name in own):
            raise _in_turn("a load that reads other rows of the same table")
        others: set[str] = set()
        seen: set[str] = set()
        todo = [sql]
        while todo:
            code = todo.pop()
            if sql_text.may_last(code) or (code is not sql and sql_text.may_write(code)):
                raise _in_turn("a load that may write, or read the state of its transaction")
            if code is not sql and any(sql_text.mentions(code, name) for name in own):
                raise _in_turn("a policy or a function that reads other rows of the same table")
            for each in schema.named(sql_text.names(code) - seen):
                if each.lasts or (each.acts and not each.code):
                    raise _in_turn(f"`{each.name}`, of which Corral can't tell what it reads")
                if each.is_table and each.name.lower() not in map(str.lower, own):
                    others.add(each.name)
                todo.append(sql_text.without_columns_or_settings(each.when_read, own))
            seen |= sql_text.names(code)
        return others

    @contextlib.contextmanager
    def confirming(self) -> Iterator[None]:
        """Surrounds all of the batch's writes. It raises `Slower` unless they were harmless."""
        if not self.tables:
            yield
            return
        transaction, link = self._transaction, self._transaction.link
        try:
            tally = transaction.db.tally(link, {*self.tables, *self.others})
        except InvalidInput:
            raise _in_turn("the server's setting `track_counts = off`") from None
        sent = {*link.sent}
        link.before_sql.append(sent.add)
        try:
            yield
        finally:
            link.before_sql.remove(sent.add)
        counted = tally.end()
        for name, verb in counted.keys() | self.own.keys():
            is_new_row = verb == "inserted" and name in self.tables
            if counted[name, verb] != self.own[name, verb] and not is_new_row:
                raise _outdated(self._writer_of(name, sent))
        codes = [*sent, *(each.code for each in sharing.reached(self._schema, sent))]
        if any(map(sql_text.may_replace, codes)):
            raise _outdated("SQLite's REPLACE, whose deletes are not counted")
        self._look_again()

    def _look_again(self) -> None:
        """A row that the load has missed may have been added since."""
        batch, session = self._batch, self._transaction.session
        missed = [at for at, item in zip(batch.positions, self.items, strict=True) if item is GONE]
        if missed and self._source.many(session, batch.page, missed) != [GONE] * len(missed):
            raise _outdated("items that add the rows of later items")

    def _writer_of(self, table: str, sent: Collection[str]) -> str:
        reached = sharing.reached(self._schema, sent)
        verbs = {sql.split()[0].lower() for sql in sent if sql_text.may_write(sql)}
        triggers = [(its, each.name) for each in reached for its in each.triggers]
        # Those that the items' own statements can fire come first.
        triggers.sort(key=lambda pair: verbs.isdisjoint(sql_text.names(pair[0].head)))
        for trigger, its_table in triggers:
            codes = sharing.with_its_calls(self._schema, trigger.code)
            if any(sql_text.may_write(each) and sql_text.mentions(each, table) for each in codes):
                return f"the trigger `{trigger.name}` on `{its_table}`"
        for each in reached:
            if table in each.followers:
                return f"a cascade from `{each.name}` to `{table}`"
        if table in self.tables:
            return f"items that write other rows of `{table}` than their own"
        return f"writes to `{table}`, which the load reads"

    def detach(self) -> None:
        """Empties the session, so that `attach` can give each item one that holds only itself."""
        session = self._transaction.session
        session.expunge_all()
        if self.tables:
            event.listen(session.connection(), "after_execute", self._count_if_own)

    def attach(self, item: Any) -> None:
        if self.tables and item is not GONE:
            self._transaction.session.add(item)
            state = instance_state(item)
            self._item = state.mapper, state.identity

    def _count_if_own(
        self,
        _: Connection,
        statement: Any,
        many: Any,
        one: Mapping[str, Any],
        __: Any,
        result: CursorResult[Any],
    ) -> None:
        if self._item and not many and dml.writes_only_row(statement, one, *self._item):
            verb: Verb = "changed" if statement.is_update else "deleted"
            self.own[statement.table.name, verb] += result.rowcount


def _is_counted(facts: list[Facts]) -> bool:
    tables = [each for each in facts if each.is_table]
    return bool(tables) and all(each.is_counted for each in tables)


def _in_turn(cause: str) -> Slower:
    return Slower(Way.IN_TURN, cause)


def _outdated(cause: str) -> Slower:
    """A row may have changed between the load and its turn, which need not happen in each batch."""
    return Slower(Way.IN_TURN, cause, is_setback=True)
