"""Prunes for `App(keep=)`. One worker does it at a time.

It goes through the finished runs in the order of their ends, and remembers how far it has come. So
a round with nothing to do reads no run. It goes back to the beginning, for the runs that had to
stay, only if something has happened that may have freed one, and the less often the more they are.
"""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from corral.engine.threads import in_thread
from corral.engine.worker import WorkerState, log
from corral.model import timing
from corral.store import keeping, pruning, run_parts, uploads
from corral.store.pruning import Place, Pruning


@dataclass
class _Walk:
    """One pass over the finished runs, which each round takes further."""

    began: datetime
    """Its first round took the runs that ended after this for live ones."""
    place: Place | None = None
    stayed: int = 0
    has_gone_on: bool = False
    """Whether further runs have become old enough since its first round."""


class Pruner:
    def __init__(self, worker: WorkerState, stopping: threading.Event) -> None:
        self._worker, self._db, self._stopping = worker, worker.db, stopping
        self._walk: _Walk | None = None
        self._may_have_orphans = True
        self._charts_pruned: datetime | None = None
        self._uploads_pruned = worker.registry.clock.now()

    async def round(self) -> None:
        await asyncio.sleep(timing.PRUNING_PAUSE)
        now = self._worker.registry.clock.now()
        if now - self._uploads_pruned > timing.KEPT_FILES_PRUNING:  # with or without `keep`
            await in_thread(lambda: uploads.remove_old(self._db, now))
            self._uploads_pruned = now
        if self._worker.registry.keep:
            await in_thread(self.prune)

    def prune(self) -> None:
        """Removes all that is old enough by now, unless the worker stops first."""
        try:
            for _ in self._steps():
                if self._stopping.is_set():
                    return
        except Exception:
            self._may_have_orphans = True
            raise

    def _steps(self) -> Iterator[None]:
        db, now = self._db, self._worker.registry.clock.now()
        if (keep := self._keep_if_leading()) is None:
            return
        yield
        if self._may_have_orphans:  # An earlier prune may have been cut short.
            yield from run_parts.remove_orphans(db)
            self._may_have_orphans = False
        settled = now - timing.PRUNING_GRACE
        wanted, removed = Pruning(settled, min(now - keep, settled)), 0
        walk, is_new = self._walk_for(settled)
        while batch := wanted.batch(db, walk.place):
            gone = pruning.remove(db, wanted, batch.going)
            walk.place, walk.stayed = batch.last, walk.stayed + batch.seen - len(gone)
            walk.has_gone_on |= not is_new
            removed += len(gone)
            yield
            yield from run_parts.remove(db, gone)
            if self._keep_if_leading() != keep:
                return
        if removed:
            log.debug("Pruned %d runs that ended before %s.", removed, wanted.before)
        if self._charts_pruned is None or now - self._charts_pruned > timing.CHARTS_PRUNING:
            yield from pruning.remove_records(db, now - max(keep, timing.CHARTS_KEPT))
            self._charts_pruned = now

    def _keep_if_leading(self) -> timedelta | None:
        own = self._worker.registry.keep
        keep = keeping.if_leading(self._db, self._worker.id, own) if own else None
        if keep is None:
            self._walk, self._may_have_orphans = None, True
        return keep

    def _walk_for(self, settled: datetime) -> tuple[_Walk, bool]:
        """The walk to go on with, and whether it is a new one.

        With no run left behind, a new one is free, and finds a run whose end was committed late.
        """
        if walk := self._walk:
            if settled < walk.began + timing.SECOND_LOOK + walk.stayed * timing.SECOND_LOOK_EACH:
                return walk, False
            may_differ = walk.has_gone_on or keeping.has_any_ended(self._db, walk.began, settled)
            if walk.stayed and not may_differ:
                return walk, False
        self._walk = _Walk(settled)
        return self._walk, True
