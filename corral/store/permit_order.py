"""Who goes next on a waitlist.

A `Rota` chooses the level and the task. It could choose the tenant too, but only by reading a row
of each. So a row gets a round when it joins, and an index then gives a task's rows in their order.
"""

from __future__ import annotations

import copy
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from corral.model.turns import Rota, Turn
from corral.store.permit_rows import Entry


@dataclass
class Order:
    """It is stored in the waitlist's row of `limits`."""

    rota: Rota = field(default_factory=Rota)
    rounds: dict[Turn, int] = field(default_factory=dict)
    """The latest round in which each level and task has had a call."""

    @classmethod
    def loads(cls, stored: str | None) -> Order:
        if stored is None:
            return cls()
        passed, last, clock, rounds = json.loads(stored)
        return cls(Rota(dict(passed), last, clock), {Turn(*turn): n for turn, n in rounds})

    def dumps(self) -> str:
        rota = self.rota
        return json.dumps([[*rota.passed.items()], rota.last, rota.clock, [*self.rounds.items()]])

    def next_round(self, turn: Turn, tenants_last: int) -> int:
        """Nobody joins a round that has begun, or newcomers could keep it from ever ending."""
        return max(self.rounds.get(turn, 0), tenants_last) + 1

    def serve(self, entry: Entry, others: Iterable[Entry]) -> None:
        self.rota.serve(entry.turn, {each.level for each in others})
        self.rounds[entry.turn] = max(self.rounds.get(entry.turn, 0), entry.round)

    def of(self, entries: Iterable[Entry], busy: Iterable[Entry]) -> Iterator[Entry]:
        """The order in which `entries` would call if nobody else came, and no `busy` call ended."""
        left: dict[Turn, list[Entry]] = {}
        for entry in sorted(entries, key=lambda each: (each.round, each.seq), reverse=True):
            left.setdefault(entry.turn, []).append(entry)
        rota, calls = copy.deepcopy(self.rota), [each.turn for each in busy]
        while len(left) > 1:
            key = rota.order(calls)
            turn = min(left, key=lambda each: (key(each), left[each][-1].seq))
            rota.serve(turn, {each.level for each in left})
            yield left[turn].pop()
            if calls:
                calls.append(turn)
            if not left[turn]:
                del left[turn]
        for rest in left.values():
            yield from reversed(rest)
