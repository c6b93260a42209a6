"""An amount of work, as every process of the benchmark describes it."""

from dataclasses import dataclass, replace
from typing import Literal, Self

Figures = dict[str, float]
# The figures of each round by entrant. None stands for an entrant that failed.
Runs = dict[str, list[Figures] | None]

Kind = Literal[
    "each",  # modify each row in a transaction of its own
    "modify",
    "copy",
    "delete",
    "triggers",  # modify, under a stamp trigger, an audit trigger and a soft-delete hook
    "hooks",  # the same, and a flush hook
    "paced",  # modify, one item each millisecond
    "file",
    "action",
    "queue",
    "chain",
    "due",
    "idle",
    "latency",
    "start",
    "insert",  # what "start" stores, by hand
]


@dataclass(frozen=True)
class Load:
    kind: Kind
    items: int
    keys: int | None = None  # the accounts that share the items; None is one for each item
    first_id: int = 1
    undoable: bool = False
    undo: bool = False  # the time is that of the run's undo
    audited: bool = False  # a trigger stamps each row that is changed, and another logs it
    writers: int = 0  # the clients that write random rows meanwhile
    crowded: bool = False  # the app has other runs, which must not be in the way
    notice: float = 0  # the seconds for each item that pass before all of them fall due
    tenants: int = 0  # how many share the items
    shared: bool = False  # the tasks are `database_only`, where an app has both kinds
    history: bool = False  # also report the largest history in Temporal

    @property
    def ids(self) -> range:
        return range(self.first_id, self.first_id + (self.keys or self.items))

    @property
    def has_triggers(self) -> bool:
        return self.kind in ("triggers", "hooks")

    @property
    def per_account(self) -> int:
        return self.items // len(self.ids)

    def resized(self, items: float) -> Self:
        """The same work with about this many items, and equally many for each key."""
        keys = self.keys or 1
        return replace(self, items=max(1, round(items / keys)) * keys)
