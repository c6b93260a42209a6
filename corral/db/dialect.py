"""What each kind of database does in its own way, apart from connections and transactions."""

from __future__ import annotations

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

from sqlalchemy import (
    URL,
    Column,
    ColumnElement,
    Connection,
    FromClause,
    Insert,
    Select,
    Table,
    TableValuedAlias,
    select,
)

from corral.db.catalog import Catalog
from corral.db.link import Link
from corral.db.rows.access import Rows
from corral.db.rows.restoring import Restorer
from corral.db.rows.writes import Tally
from corral.db.server import Server
from corral.model.roles import Previewed, Roles
from corral.model.tables import Tables


class Dialect(ABC):
    tables: Tables
    catalog: Catalog
    name: str
    """The name of the database's dialect in SQLAlchemy."""
    drivers: tuple[str, ...]
    """The drivers that it works with. The first is used where only a URL is given."""
    async_drivers: tuple[str, ...]
    """Those of them that an async app can use."""
    one_writer = False
    """Whether only one transaction can write at a time."""
    is_local = False
    """Whether it is a file on this machine, so that the embedded Temporal server suits it."""

    @staticmethod
    @abstractmethod
    def own_url(url: URL) -> URL:
        """`url` with the first of the drivers, for an Engine that Corral makes itself."""

    @abstractmethod
    def _own_insert(self, table: Table) -> Any:
        """An INSERT of SQLAlchemy's class for this database."""

    def insert(self, table: Table, *, unless: Iterable[str], adding: Iterable[str] = ()) -> Insert:
        """An INSERT that adds no row where one has the same values in the `unless` columns.

        That row's `adding` columns are raised by the given values instead.
        """
        own, key = self._own_insert(table), list(unless)
        sums = {name: table.c[name] + own.excluded[name] for name in adding}
        insert: Insert = (
            own.on_conflict_do_update(index_elements=key, set_=sums)
            if sums
            else own.on_conflict_do_nothing(index_elements=key)
        )
        return insert

    @abstractmethod
    def rows(self, connection: Connection, cache: dict[Any, Any] | None = None) -> Rows:
        """The app's rows in the transaction of `connection`. `cache` keeps their tables' shapes."""

    @abstractmethod
    def restorer(self, rows: Rows) -> Restorer:
        """Records `rows`, and writes them back for an undo."""

    @abstractmethod
    def tally(self, link: Link, tables: Collection[str]) -> Tally:
        """Starts counting the writes to all tables of these names."""

    @abstractmethod
    def texts(self, parameter: str) -> TableValuedAlias:
        """A table with the column `value`, made of a parameter that is a JSON array of texts."""

    @abstractmethod
    def watch_uncounted(self, link: Link) -> Callable[[], bool]:
        """Gives a function that tells whether rows may have changed uncounted, as by TRUNCATE."""

    def roles(self, connection: Connection) -> Roles:
        return Roles()

    def read_session(self, link: Link, sql: str, tables: Sequence[str]) -> Previewed:
        """The role and settings on which the rows depend that a preview of `sql` has just read."""
        return Previewed(list(tables))

    def restore_session(self, link: Link, session: Previewed) -> bool:
        """Makes the transaction like the preview's. False if that takes a new connection."""
        return True

    def own_role(self, connection: Connection) -> str | None:
        """The role that one of Corral's connections had as it opened, whichever it has now."""
        return None

    def acting_as(
        self, connection: Connection, role: str | None, search_path: str | None = None
    ) -> contextlib.AbstractContextManager[None]:
        """Has the block's SQL run with that role, and with that search path if one is given."""
        return contextlib.nullcontext()

    def among(self, column: ColumnElement[Any], few: Select[Any]) -> ColumnElement[bool]:
        """`column IN (few)`, written so that the rows are looked up by that column."""
        return column.in_(few)

    def expect_lookups(self, connection: Connection) -> None:  # noqa: B027 (most need no hint)
        """Says that the rest of the transaction finds few rows at a time, each by an index."""

    def for_each(self, given: FromClause, key: Column[Any], few: Select[Any]) -> Select[Any]:
        """The values of a table's `key` that `few` gives for each row of `given`, by its index."""
        found = key.table.alias()
        is_found = found.c[key.name].in_(few.correlate(given))
        return select(found.c[key.name]).select_from(given.join(found, is_found))

    @abstractmethod
    def server(self) -> Server: ...

    @abstractmethod
    def place(self, connection: Connection) -> str:
        """A text that differs between this database and a copy of it."""

    @abstractmethod
    def folder(self, identity: str) -> Path:
        """Where the embedded server keeps its files."""

    @abstractmethod
    def is_reached_by(self, connection: Connection) -> bool | None:
        """Whether a caller's connection is on this database. None if only Corral's tables tell."""

    @abstractmethod
    def evict(self, connection: Connection, tags: Iterable[str]) -> None:
        """Ends the handlers' transactions that have `tags`, and waits for their locks to go."""

    def add_tag(self, link: Link, tag: str) -> bool:
        """Gives a handler's transaction a further tag. False while `is_busy` has barred it."""
        return True

    def is_busy(self, connection: Connection, tag: str) -> bool:
        """Whether a call with `tag` is under way here, or is in a transaction anywhere.

        If there is none, none can begin until the transaction of `connection` ends.
        """
        return False

    def lock_name(self, connection: Connection, name: str) -> None:  # noqa: B027 (one writer)
        """Waits until no other transaction has locked `name`, and holds it until this one ends."""

    def calls(self) -> dict[str, float]:
        """The tags of this process's calls, and for how many seconds each has held a snapshot."""
        return {}

    def has_writer(self) -> bool:
        """Whether a worker is writing now, where that delays its sign of life."""
        return False

    def blocks_own_writes(self, connection: Connection) -> bool:
        """Whether a caller's transaction may keep Corral's own connections from writing."""
        return False

    def check_exists(self) -> None:  # noqa: B027 (a server's database is never made by accident)
        """Refuses a database that connecting would make."""

    def left_clean(self) -> contextlib.AbstractContextManager[None]:
        """Takes back what a test stores during the block, where tests share the database."""
        return contextlib.nullcontext()

    def set_up(self) -> None:  # noqa: B027 (most databases need nothing)
        """Makes the database fit for Corral, at the first use."""

    def before_migration(self, connection: Connection) -> None:  # noqa: B027
        """Keeps other migrations out until the transaction ends, and makes room for the tables."""

    def lock_tables(  # noqa: B027 (the only writer needs no further lock)
        self, connection: Connection, names: Sequence[str], *, stops_reads: bool
    ) -> None:
        """Stops others' writes to tables that a migration changes, until the transaction ends."""
