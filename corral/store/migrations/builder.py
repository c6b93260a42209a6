"""What a migration makes tables with. It never imports tables.py, which goes on changing."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from alembic.migration import MigrationContext
from alembic.operations import Operations
from sqlalchemy import BigInteger, Column, Connection, DateTime, Index, Integer, Table, Text, text

from corral.db.database import Database

serial = BigInteger().with_variant(Integer(), "sqlite")
moment = DateTime(timezone=True)


class Builder:
    def __init__(self, db: Database, connection: Connection) -> None:
        self.db, self.connection = db, connection
        self._schema, self._prefix = db.tables.schema, db.tables.prefix
        self._op = Operations(MigrationContext.configure(connection))

    def name(self, name: str) -> str:
        """A table's or an index's name, as SQL has it."""
        return f"{self._schema}.{name}" if self._schema else self._prefix + name

    def sql(self, statement: str, **values: Any) -> Any:
        return self.connection.execute(text(statement), values)

    def table(self, name: str, *parts: Any, **options: Any) -> Table:
        return self._op.create_table(self._prefix + name, *parts, schema=self._schema, **options)

    def index(self, name: str, *columns: str, where: str = "", unique: bool = False) -> Index:
        """An index among the parts of a new table."""
        partial: dict[str, Any] = {f"{self.db.name}_where": text(where)} if where else {}
        return Index(self._prefix + name, *columns, unique=unique, **partial)

    def add_index(self, table: str, name: str, columns: str, where: str = "") -> None:
        """Writes to the table wait while it is built, so give it a transaction of its own."""
        name, partial = self._prefix + name, f" WHERE {where}" if where else ""
        self.db.lock_tables(self.connection, [self.name(table)], stops_reads=False)
        self.sql(f"CREATE INDEX IF NOT EXISTS {name} ON {self.name(table)} ({columns}){partial}")

    def lock(self, *tables: str) -> None:
        if tables:
            self.db.lock_tables(self.connection, list(map(self.name, tables)), stops_reads=True)

    def add_columns(self, table: str, *columns: Column[Any]) -> None:
        for column in columns:
            self._op.add_column(self._prefix + table, column, schema=self._schema)

    def alter(self, table: str, change: str) -> None:
        self.sql(f"ALTER TABLE {self.name(table)} {change}")

    def rename(self, table: str, new: str) -> None:
        self.alter(table, f"RENAME TO {self._prefix}{new}")


Begin = Callable[[], AbstractContextManager[Builder]]
"""Begins one of the transactions of a step's slow part."""


def required(name: str, kind: Any = Text) -> Column[Any]:
    return Column(name, kind, nullable=False)


def counter(name: str, kind: Any = BigInteger) -> Column[Any]:
    return Column(name, kind, nullable=False, server_default="0")


def run_id() -> Column[str]:
    return Column("run_id", Text, primary_key=True)


def part(name: str) -> Column[int]:
    return Column(name, BigInteger, primary_key=True, autoincrement=False)
