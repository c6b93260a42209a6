"""Keeps handlers that conflict from starving each other, on PostgreSQL.

Every handler's transaction passes two gates, which are advisory locks: that of its run, queue or
task, and one for the whole app. After a conflict it takes a gate for itself alone. Each committed
call earns a credit and each repeated one costs 200, and a gate in debt admits one at a time. So
at most one call in 200 is a repeat.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any
from weakref import WeakValueDictionary

from corral.db.database import Database
from corral.db.link import Link
from corral.db.postgres.database import Postgres
from corral.model.options import Settings
from corral.store.claims import Claim, Fenced

COST = 200
_APP = "gate"
_CONFLICTS_FOR_APP = 3
_PATIENCE = 2
_REMEMBERED = 2000


def gate_of(run: Any) -> str:
    return f"gate {run.id if run.kind == 'bulk' else run.queue or run.task}"


class Credits:
    def __init__(self) -> None:
        self._by_gate: collections.OrderedDict[str, int] = collections.OrderedDict()
        self._turns: WeakValueDictionary[str, threading.Semaphore] = WeakValueDictionary()
        self._mutex = threading.Lock()

    @contextlib.contextmanager
    def queue(self, gate: str) -> Iterator[bool]:
        """Lets one thread at a time wait at `gate`, since waiting there takes a connection."""
        with self._mutex:
            turn = self._turns.setdefault(gate, threading.Semaphore())
        is_next = turn.acquire(timeout=_PATIENCE)
        try:
            yield is_next
        finally:
            if is_next:
                turn.release()

    def of(self, gate: str) -> int:
        return self._by_gate.get(gate, 0)

    def add(self, gate: str, amount: int, settings: Settings) -> None:
        most = COST * (5 + settings.commit_every)
        with self._mutex:
            self._by_gate[gate] = min(self._by_gate.pop(gate, 0) + amount, most)
            if len(self._by_gate) > _REMEMBERED:
                self._by_gate.popitem(last=False)


def enter(
    db: Database,
    claim: Claim,
    settings: Settings,
    credits: Credits,
    conflicts: int,
    stopping: Callable[[], bool],
) -> Link:
    """Begins a handler's transaction, once its gates let it. Raises `Fenced` if it may not."""
    gate = gate_of(claim.run)
    waits = conflicts > 0 or credits.of(gate) < 0
    while True:
        holder = None
        if waits and isinstance(db, Postgres):
            alone = conflicts > 0 or credits.of(gate) < 0
            gates = {gate: alone, _APP: conflicts >= _CONFLICTS_FOR_APP}
            with credits.queue(gate) if alone else contextlib.nullcontext(True) as is_next:
                holder = db.hold_gates(gates, _PATIENCE) if is_next else None
            if holder is None and claim.run.kind == "bulk" and conflicts < _CONFLICTS_FOR_APP:
                if stopping():
                    raise Fenced
                continue
            if holder is None:  # one slow job must not hold up other users' lines
                credits.add(gate, max(0, -credits.of(gate)), settings)
        try:
            link, passed, (epoch, held) = db.enter(
                settings.isolation,
                settings.timeout,
                claim.tag,
                () if waits else (gate, _APP),
                claim.checks,
            )
        except BaseException:
            if holder:
                db.release(holder)
            raise
        if holder:
            link.on_end.append(functools.partial(db.release, holder))
        stands = epoch == claim.row.epoch and not held
        if passed and stands:
            return link
        db.release(link)
        if not stands:
            raise Fenced
        waits = True
