"""Limits on calls, over all tasks, runs and workers."""

from __future__ import annotations

from corral.api.base import AppBase
from corral.engine.threads import async_version
from corral.model.errors import InvalidInput
from corral.model.rates import Limit, LimitInfo
from corral.model.times import Duration
from corral.store import permits


class Limits(AppBase):
    """The part of `App` that has to do with limits."""

    def limit(
        self,
        name: str,
        *,
        rate: float | None = None,
        per: Duration = 1,
        concurrency: int | None = None,
    ) -> Limit:
        """Defines a limit for tasks to share: `rate` calls begun in each `per`, evenly spaced,
        and `concurrency` calls at a time. It delays calls, and never drops one.
        """
        limit = Limit.checked(name, rate, per, concurrency)
        if self.registry.limits.setdefault(name, limit) is not limit:
            raise InvalidInput(f"The app already has a limit {name}. Give this one another name.")
        return limit

    def list_limits(self) -> list[LimitInfo]:
        found = []
        with self.reading() as (db, connection):
            for name, limit in sorted(self.registry.limits.items()):
                calling, waiting = permits.counts(db, connection, name, self.now())
                tasks = sorted(d.name for d in self.registry if d.options.get("limit") is limit)
                found.append(
                    LimitInfo(**vars(limit), tasks=tasks, calling=calling, waiting=waiting)
                )
        return found

    list_limits_async = async_version(list_limits)
