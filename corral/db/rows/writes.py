"""Watches what a transaction writes: counted for a dry run, or recorded row by row for an undo."""

from __future__ import annotations

import itertools
import operator
import shlex
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NoReturn

from corral.db.rows.catalog import Catalog, Table
from corral.model import limits
from corral.model.errors import CorralError
from corral.model.roles import Refused

Row = Sequence[Any]
"""A row's values in a lossless form: text on PostgreSQL, and a number, text or blob on SQLite.

The primary key's columns come first.
"""

Verb = Literal["inserted", "changed", "deleted"]
VERBS: tuple[Verb, ...] = ("inserted", "changed", "deleted")

Counts = dict[str, tuple[int, ...]]
"""The number of rows for each of `VERBS`, by the table's name."""

Tallied = Counter[tuple[str, Verb]]
"""The number of rows, by a table's name and by what was done to them."""


class Unrecordable(CorralError):
    """An undoable run made a change that could not be taken back, so its item is rolled back."""


class TriggerWrites(Unrecordable, Refused):
    """A trigger writes rows that can't be recorded. No item is at fault, so the run ends."""

    def __init__(self, fact: str, written: str, recorded: Iterable[str]) -> None:
        """`fact` says that a trigger writes the table `written`. `recorded` are the run's own."""
        names = list(dict.fromkeys(recorded))
        if written in names or not names:
            mend = "No undo is possible here: give --no-undo, or leave out undoable in Python."
        else:
            flags = shlex.join(word for name in names for word in ("--record", name))
            mend = (
                f"To leave {written} to the trigger, which also fires for an undo, give {flags}, "
                f"or undoable={names} in Python."
            )
        super().__init__(f"{fact} {mend}")


class TooLarge(Unrecordable):
    def __init__(self) -> None:
        super().__init__(
            f"The change is too large to be undone: its rows, with those that cascades reach, are "
            f"over the limit of {limits.UNDO_BYTES // limits.MB} MB or {limits.UNDO_ROWS:,} rows "
            "for one item. Delete or change the child rows in a run of their own first."
        )


class SchemaChanged(Exception):
    """A table has gained a column since its description was read."""


class Columns(Sequence[Row]):
    """Rows that are kept as a list for each column, so that many of them make few objects."""

    def __init__(self, lists: Sequence[Sequence[Any]], size: int = 0) -> None:
        self.lists = lists
        self.size = size
        """How many bytes the database sent for them."""

    @classmethod
    def of(cls, rows: Sequence[Row]) -> Columns:
        return rows if isinstance(rows, Columns) else cls(list(zip(*rows, strict=True)))

    def __len__(self) -> int:
        return len(self.lists[0]) if self.lists else 0

    def __getitem__(self, at: Any) -> Any:
        values = [each[at] for each in self.lists]
        return Columns(values) if isinstance(at, slice) else values

    def __iter__(self) -> Iterator[Row]:
        return zip(*self.lists, strict=True)

    def where(self, keep: Sequence[bool]) -> Columns:
        if all(keep):
            return self
        return Columns([list(itertools.compress(each, keep)) for each in self.lists])

    def keys(self, width: int) -> Sequence[Any]:
        """A hashable key for each row, made of its first `width` columns."""
        if not self.lists:
            return []
        return self.lists[0] if width == 1 else list(zip(*self.lists[:width], strict=True))


@dataclass
class Step:
    """Rows of one table that were all inserted, all changed or all deleted."""

    table: str
    columns: list[str]
    old: Sequence[Row] | None
    new: Sequence[Row] | None
    derived: list[str] = field(default_factory=list)
    """Changed columns that the statement did not set, so a trigger or the model did."""
    owners: list[int] = field(default_factory=list)
    """For each row, the number of the item that changed it. That item is called its owner."""
    types: list[str] | None = None
    """The types of `columns` when they were read. Format version 2 did not store them."""
    stamps: list[str] = field(default_factory=list)
    """The columns that every write was known to set, such as `updated_at`."""
    version: str | None = None
    """The column that the app's model names as its `version_id_col`."""
    checksums: dict[str, int] | None = None
    """By key, a checksum of the columns that an update left alone, if the table has triggers."""
    fingerprints: dict[str, Any] | None = None
    """Checksums by which an undo tells a row from a later one that has reused its key."""
    whole: str = ""
    """The id of the table, or of its root if it is a partition. `described` sets it and the rest,
    so that a diff needs no catalog. Format version 2 did not store them."""
    name: str = ""
    width: int = 0
    """How many of `columns` are the key."""
    hidden: list[str] = field(default_factory=list)
    """The columns that a diff leaves out."""
    origins: list[int] = field(default_factory=list)
    """For each row, its `Write.origin` in a diff. It is not stored."""

    @property
    def verb(self) -> Verb:
        return "inserted" if self.old is None else "deleted" if self.new is None else "changed"

    @property
    def rows(self) -> Sequence[Row]:
        return self.old or self.new or []


def described(catalog: Catalog, step: Step) -> Step:
    """`step` with what is needed to show its rows."""
    table = catalog[step.table]
    whole, known = catalog.whole(table), [table.columns.get(name) for name in step.columns]
    return replace(
        step,
        types=step.types or [each.declared_type if each else "" for each in known],
        whole=whole.id,
        name=whole.name,
        width=len(table.key),
        hidden=list({*step.hidden, *(each.name for each in known if each and each.hidden)}),
    )


def same(one: Any, other: Any) -> bool:
    """SQLite stores 1 and 1.0 differently, though Python calls them equal."""
    return bool(one == other) and type(one) is type(other)


def trimmed(step: Step, key_width: int) -> Step | None:
    """`step` without the columns and rows that an UPDATE left as they were."""
    if step.old is None or step.new is None:
        return step
    old, new = Columns.of(step.old).lists, Columns.of(step.new).lists
    differs = {at: _differs(old[at], new[at]) for at in range(key_width, len(step.columns))}
    places = [at for at, rows in differs.items() if any(rows)]
    if not places:
        return None
    keep = differs[places[0]]
    for at in places[1:]:
        keep = list(map(operator.or_, keep, differs[at]))
    places = [*range(key_width), *places]
    columns = [step.columns[at] for at in places]
    return Step(
        step.table,
        columns,
        Columns([old[at] for at in places]).where(keep),
        Columns([new[at] for at in places]).where(keep),
        [name for name in step.derived if name in columns],
        list(itertools.compress(step.owners, keep)),
        hidden=step.hidden,
    )


def _differs(old: Sequence[Any], new: Sequence[Any]) -> list[bool]:
    if float in {*map(type, old), *map(type, new)}:  # Only then may 1 equal 1.0.
        return [not each for each in map(same, old, new)]
    return list(map(operator.ne, old, new))


class WriteCounter(ABC):
    """Counts writes from its creation on, including those of raw SQL, cascades and triggers."""

    def before_sql(self, sql: str) -> None:  # noqa: B027 (SQLite's counts roll back by themselves)
        """Call it before each of the app's statements, so that rollbacks are not counted."""

    @abstractmethod
    def check_deferred(self) -> None:
        """Raises the error that a commit would raise for a deferred constraint."""


class Tally(ABC):
    """Counts the writes to a few tables, by whatever SQL, in a transaction that may then commit.

    It may count too many, such as those that a savepoint has rolled back, but never too few. A row
    that one statement writes again, through a trigger, may count once.
    """

    @abstractmethod
    def end(self) -> Tallied: ...


class Recorder(ABC):
    """Notes the old and new values of each row that is written in the `wanted` tables.

    A write that it can't note raises `Unrecordable`: at once, and again from `finish`, in case
    the handler swallowed the error.
    """

    def __init__(self, wanted: Callable[[Table], bool]) -> None:
        self.wanted = wanted
        self.refusal: Unrecordable | None = None
        self.added: set[str] = set()
        """The names of the tables to which triggers have only added rows. Those rows stay."""
        self.before_change: Callable[[Table, Sequence[Row]], None] | None = None
        """Called with the whole rows of a table with triggers, before a statement writes them."""
        self.has_failed = False
        """Whether a dry run's recorder has raised an error which the app's SQL might not have."""
        self._bytes = self._rows_read = 0
        self._closed = False

    def count(self, rows: int, size: int) -> None:
        """Enforces one transaction's size limits. Each row is read before and after its write."""
        self._rows_read += rows
        self._bytes += size
        if self._bytes > limits.UNDO_BYTES or self._rows_read > 2 * limits.UNDO_ROWS:
            self.fail(TooLarge())

    @abstractmethod
    def before_sql(self, sql: str) -> None:
        """Must be given the text of each statement that the handler is about to run."""

    @abstractmethod
    def take(self) -> list[Step]:
        """What was written since the last call, in order."""

    def verify(self) -> None:
        """Raises unless every write so far has been recorded."""
        if self.refusal:
            raise self.refusal

    @abstractmethod
    def finish(self) -> None:
        """Verifies deferred writes too, and leaves nothing behind for the commit."""

    def close(self) -> None:
        """Stops recording, whether the transaction has succeeded or not."""
        self._closed = True

    def records_triggers_of(self, table: Table) -> bool:
        """Whether the steps may hold rows that a trigger on `table` wrote."""
        return False

    def refuse(self, name: str, cause: str, mend: str = "") -> NoReturn:
        leave_out = f"leave {name} out by listing the tables to record: undoable=[...], or --record"
        way_round = f"{mend}, or {leave_out}" if mend else leave_out.replace("l", "L", 1)
        said = f"The change to {name} could not be undone, because {cause}. {way_round}."
        self.fail(Unrecordable(said))

    def fail(self, refusal: Unrecordable) -> NoReturn:
        self.refusal = refusal
        raise refusal

    def refuse_keyless(self, table: Table) -> NoReturn:
        self.refuse(table.name, "the table has no primary key", "Give it one")

    def refuse_new_key(self, table: Table) -> NoReturn:
        mend = "Insert a row with the new key and delete the old one"
        self.refuse(table.name, "it changes a row's primary key", mend)
