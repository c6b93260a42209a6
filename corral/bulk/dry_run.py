"""Notes what a transaction changes, and then undoes it."""

from __future__ import annotations

import json
from collections import defaultdict
from typing import Any

from pydantic_core import to_jsonable_python
from sqlalchemy import Connection, event, inspect
from sqlalchemy.orm import Session

from corral.db.database import Database
from corral.db.link import SAVEPOINT
from corral.db.postgres.database import Postgres
from corral.engine.transaction import Transaction
from corral.model.errors import InvalidInput
from corral.model.text import shorten
from corral.store import changes

_COUNTS = ("inserted", "changed", "deleted")

Counts = dict[str, tuple[int, ...]]


class Rehearsal:
    """The database counts, so raw SQL, cascades and triggers count too. The ORM gives samples."""

    def __init__(self, db: Database, transaction: Transaction) -> None:
        self._transaction = transaction
        transaction.link.send("SAVEPOINT corral_dry_run")
        connection = transaction.session.connection()
        self._counter = (
            _SQLiteCounter(connection) if db.one_writer else _PostgresCounter(connection)
        )
        transaction.link.send(SAVEPOINT)
        self._samples: dict[str, list[dict[str, Any]]] = defaultdict(list)
        event.listen(transaction.session, "after_flush", self._sample)

    def undo(self, so_far: str | None) -> str:
        """Gives the lane's report, with this transaction's changes added."""
        transaction = self._transaction
        transaction.session.connection()
        self._counter.check_deferred()
        report = {
            table: {**dict(zip(_COUNTS, counts, strict=True)), "sample": self._samples[table]}
            for table, counts in self._counter.counts().items()
            if any(counts)
        }
        transaction.session.rollback()
        transaction.link.send("ROLLBACK TO corral_dry_run")
        return json.dumps(changes.merged([json.loads(so_far or "{}"), report]))

    def _sample(self, session: Session, _: object) -> None:
        groups = {"inserted": session.new, "changed": session.dirty, "deleted": session.deleted}
        for change, rows in groups.items():
            for row in rows:
                state = inspect(row)
                sample = self._samples[state.mapper.local_table.name]
                if len(sample) < changes.SAMPLE and (values := _values(state, change)):
                    key = [_plain(part) for part in state.identity or ()]
                    sample.append({"change": change, "key": key, **values})


def _values(state: Any, change: str) -> dict[str, dict[str, Any]]:
    before, after = {}, {}
    for name in state.mapper.column_attrs.keys():  # noqa: SIM118 (it iterates over values)
        added, unchanged, deleted = state.attrs[name].history
        former = [*deleted, *unchanged] if change == "deleted" else deleted
        if former:
            before[name] = _plain(former[0])
        if added and change != "deleted":
            after[name] = _plain(added[0])
    return {"before": before, "after": after} if before or after else {}


def _plain(value: object) -> Any:
    plain = to_jsonable_python(value, bytes_mode="hex", inf_nan_mode="strings", fallback=str)
    return shorten(str(plain), 200) if isinstance(plain, str | list | dict) else plain


class _PostgresCounter:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._before = self._totals()

    def _totals(self) -> Counts:
        query = f"""SELECT CASE WHEN pg_table_is_visible(relid) THEN relname
                               ELSE schemaname || '.' || relname END,
                          n_tup_ins, n_tup_upd, n_tup_del
                   FROM pg_stat_xact_user_tables WHERE schemaname <> '{Postgres.tables.schema}'"""
        return {table: tuple(counts) for table, *counts in self._connection.exec_driver_sql(query)}

    def counts(self) -> Counts:
        return {
            table: tuple(a - b for a, b in zip(now, self._before.get(table, (0,) * 3), strict=True))
            for table, now in self._totals().items()
        }

    def check_deferred(self) -> None:
        self._connection.exec_driver_sql("SET CONSTRAINTS ALL IMMEDIATE")


class _SQLiteCounter:
    """SQLite keeps no counts by table, so triggers do, which go with the rollback."""

    def __init__(self, connection: Connection) -> None:
        self._run = connection.exec_driver_sql
        tables = self._run(
            """SELECT name, sql LIKE '%INITIALLY%DEFERRED%' FROM sqlite_master
                JOIN pragma_table_list AS listed USING (name)
                WHERE listed.type = 'table' AND schema = 'main'
                  AND name NOT GLOB 'sqlite_*' AND name NOT GLOB 'corral_*'"""
        ).all()
        self._tables = [name for name, _ in tables]
        enforced = self._run("PRAGMA foreign_keys").scalar()
        self._deferring = [name for name, defers in tables if defers and enforced]
        self._broken = self._broken_keys()
        self._run(f"CREATE TEMP TABLE corral_counts (id INTEGER PRIMARY KEY, {', '.join(_COUNTS)})")
        quote = connection.dialect.identifier_preparer.quote_identifier
        for number, name in enumerate(self._tables):
            self._run("INSERT INTO corral_counts VALUES (?, 0, 0, 0)", (number,))
            for count, verb in zip(_COUNTS, ("INSERT", "UPDATE", "DELETE"), strict=True):
                self._run(
                    f"CREATE TEMP TRIGGER corral_{count}_{number} "
                    f"AFTER {verb} ON main.{quote(name)} "
                    f"BEGIN UPDATE corral_counts SET {count} = {count} + 1 WHERE id = {number}; END"
                )

    def counts(self) -> Counts:
        found = self._run("SELECT * FROM corral_counts")
        return {self._tables[number]: tuple(counts) for number, *counts in found}

    def check_deferred(self) -> None:
        for table, _, parent, _ in self._broken_keys() - self._broken:
            raise InvalidInput(f"The commit would break a foreign key from {table} to {parent}.")

    def _broken_keys(self) -> set[tuple[Any, ...]]:
        check = "SELECT * FROM pragma_foreign_key_check(?)"
        return {tuple(row) for table in self._deferring for row in self._run(check, (table,))}
