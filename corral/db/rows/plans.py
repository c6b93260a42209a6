"""What the database says that a statement would read, write and call, without running it."""

from __future__ import annotations

import contextlib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from sqlalchemy import ClauseElement, Executable
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import NO_LINTING

from corral.db.rows.catalog import Table, Write

Resolution = Literal["ignore", "replace", "update"]
"""What becomes of a row that conflicts with another, where that is not an error."""


@dataclass(frozen=True)
class Plan:
    """Tables are named by id. A partition or an inheriting table has an id of its own."""

    reads: Counter[str]
    """How many times it scans each table, through views and subqueries too."""
    writes: frozenset[str]
    volatile: bool
    """It calls a function such as random(), or takes a sample of a table."""
    once: bool
    """It does so in a part that runs once for the whole statement, not once for each row."""
    random: bool
    """It calls a built-in volatile function. The app's own may be declared so needlessly."""
    unknown: str | None = None
    """The type of a plan node whose reads Corral can't determine."""
    functions: Mapping[str, bool] = field(default_factory=dict)
    """The app's own functions that it may call, each with whether it is volatile."""
    rereads: frozenset[tuple[str, str | None]] = frozenset()
    """The tables and columns that it reads anew between its own writes. None is any column."""
    trigger_reads: frozenset[str] = frozenset()
    trigger_writes: frozenset[str] = frozenset()
    """These two are known only where a plan includes the triggers."""


@dataclass(frozen=True)
class Code:
    """What the source of some functions mentions, including the functions that they call.

    It only decides which checks to make. What the functions really do is measured.
    """

    exists: bool = False
    words: frozenset[str] = frozenset()
    builds_sql: bool = False
    may_write: bool = False
    calls_volatile: bool = False
    uses_sequence: bool = False
    """It may call nextval(), which a rollback does not undo."""

    def may_use(self, names: Collection[str]) -> bool:
        return self.builds_sql or not self.words.isdisjoint(names)


@dataclass(frozen=True)
class Effects:
    """The app's code that the database runs for a statement."""

    triggers: Code = Code()
    functions: Code = Code()
    """Those of its expressions, and of the tables' defaults, checks and policies."""
    needs_trial: bool = False
    """It fires statement-level triggers, or triggers that use a table which it writes."""
    is_deferred: bool = False
    """Some of its triggers are deferred until the commit."""


@dataclass(frozen=True)
class Term:
    sql: str
    """A column's quoted name, or an expression over the table's columns."""
    collation: str | None = None
    """As it is written in SQL."""


@dataclass(frozen=True)
class Unique:
    """A primary key or unique index. An exclusion constraint is one with no terms."""

    terms: tuple[Term, ...]
    where: str | None = None
    nulls_differ: bool = True


class Explain(Executable, ClauseElement):
    inherit_cache = False

    def __init__(self, prefix: str, statement: ClauseElement) -> None:
        self.prefix, self.statement = prefix, statement


@compiles(Explain)
def _explain(element: Explain, compiler: Any, **options: Any) -> str:
    compiler.linting = NO_LINTING  # A query that is only planned may join every row to every other.
    sql = compiler.process(element.statement, **options)
    compiler.isinsert = compiler.isupdate = compiler.isdelete = False
    return f"{element.prefix} {sql}"


class Planner(ABC):
    shows_foreign_keys: bool
    """Whether the plan of a write also has the reads by which its foreign keys are checked."""

    def planning(self) -> contextlib.AbstractContextManager[object]:
        """Surrounds the calls of `plan`, so that they leave nothing in the transaction."""
        return contextlib.nullcontext()

    @abstractmethod
    def plan(self, query: ClauseElement, options: Mapping[str, Any]) -> Plan:
        """Has the database check `query` without running it."""

    @abstractmethod
    def effects(self, plan: Plan, writes: Sequence[Write]) -> Effects:
        """The code that a statement runs. `writes` begins with the statement's own write."""

    def code(self, functions: Collection[str]) -> Code:
        """What the source of a plan's `functions` mentions."""
        return Code()

    def stored(self, table: Table) -> frozenset[str]:
        """The ids of the tables in which the rows of `table` are kept."""
        return frozenset([table.id])

    def repeats_keys(self, table: Table) -> bool:
        """Whether two rows of `table` may have the same key."""
        return False

    @abstractmethod
    def uniques(self, table: Table) -> list[Unique]: ...

    def resolution(self, table: Table) -> Resolution | None:
        """What the table's own constraints do about a conflict."""
        return None

    @abstractmethod
    def default(self, table: Table, name: str) -> str:
        """The SQL for the value that a column has unless it is given one."""
