"""The one rule for taking turns: by priority, then among tasks, and then among a task's tenants."""

from __future__ import annotations

import collections
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from corral.model import naming

Priority = Literal["high", "normal", "low"]
HIGH, NORMAL, LOW = 1, 0, -1
LEVELS: dict[Priority, int] = {"high": HIGH, "normal": NORMAL, "low": LOW}
"""Each priority as it is stored."""
PRIORITIES = {level: name for name, level in LEVELS.items()}

_MOST_PASSED = 9  # A lower level gets one turn in ten.
_MOST_REMEMBERED = 4096


class Turn(NamedTuple):
    """Whose work something is. Work with equal turns is first come, first served."""

    level: int = NORMAL
    group: str = ""
    """A task, or the queue of a job."""
    tenant: str = ""

    @classmethod
    def of(cls, workflow: str, level: int) -> Turn:
        return cls(level, naming.group_of(workflow), naming.tenant_of(workflow))


@dataclass
class Rota:
    """Remembers who has had a turn. Its user keeps two threads from using it at once."""

    passed: dict[int, int] = field(default_factory=dict)
    """For each level, how many turns have gone to others while it waited."""
    last: dict[str, int] = field(default_factory=dict)
    """When each group, and each tenant in a group, last had a turn. The oldest comes first."""
    clock: int = 0

    def order(self, busy: Iterable[Turn] = ()) -> Callable[[Turn], tuple[int, ...]]:
        """A key that sorts the next turn first. `busy` has the turn of each call under way.

        Whoever has fewer calls under way goes first. Otherwise a task with quick calls would get
        only one of them for each of another's slow ones.
        """
        calls = collections.Counter(name for turn in busy for name in _names(turn))

        def key(turn: Turn) -> tuple[int, ...]:
            passed = self.passed.get(turn.level, 0)
            group, tenant = _names(turn)
            return (
                *(-passed if passed >= _MOST_PASSED else 0, -turn.level),
                *(calls[group], self.last.get(group, 0), calls[tenant], self.last.get(tenant, 0)),
            )

        return key

    def last_turn(self, turn: Turn) -> int:
        """When its tenant last had a turn in its group. Nothing is longer ago than 0."""
        return self.last.get(_names(turn)[1], 0)

    def serve(self, turn: Turn, waiting: Collection[int] | None = None) -> None:
        """Notes that `turn` was taken. `waiting` has the levels that competed, if any could."""
        self.clock += 1
        if waiting is not None:
            self.passed = {n: self.passed.get(n, 0) + 1 for n in waiting if n != turn.level}
        for name in _names(turn):
            self.last.pop(name, None)
            self.last[name] = self.clock
        while len(self.last) > _MOST_REMEMBERED:
            del self.last[next(iter(self.last))]


def _names(turn: Turn) -> tuple[str, str]:
    group = f"{turn.level} {turn.group}"
    return group, f"{group}/{turn.tenant}"
