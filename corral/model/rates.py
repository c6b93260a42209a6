"""A limit on calls, and what Corral reports about one."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from corral.model.checks import label, whole
from corral.model.errors import InvalidInput
from corral.model.info import Record
from corral.model.times import Duration, seconds

TENANT_MARK = "/"
"""It parts a limit's name from a tenant's. No limit's own name has one."""


@dataclass(frozen=True)
class Limit:
    """Make it with `app.limit`, and give it to tasks as `limit=`."""

    name: str
    rate: float | None
    per: float
    concurrency: int | None
    per_tenant: bool

    @classmethod
    def checked(
        cls, name: str, rate: object, per: Duration, concurrency: int | None, per_tenant: object
    ) -> Limit:
        if not isinstance(per_tenant, bool):
            raise InvalidInput(f"per_tenant must be True or False, not {per_tenant!r}.")
        if rate is None and concurrency is None:
            raise InvalidInput(f"Give the limit {name} a rate, a concurrency, or both.")
        if rate is not None and (
            isinstance(rate, bool) or not isinstance(rate, int | float) or not 0 < rate < math.inf
        ):
            raise InvalidInput(
                f"rate must be a number above 0, not {rate!r}. To stop the calls, pause their runs."
            )
        if not (length := seconds(per, "per")):
            raise InvalidInput("per must be above 0. It is the time in which `rate` calls begin.")
        seconds(length / (rate or 1), "The time between two calls")
        most = None if concurrency is None else whole(concurrency, "concurrency", 1)
        return cls(label(name, "A limit's name"), rate, length, most, per_tenant)

    @property
    def spacing(self) -> float:
        """The seconds between the beginnings of two calls."""
        return self.per / self.rate if self.rate else 0.0

    def next_after(self, last: datetime | None) -> datetime | None:
        """When the rate allows a call, if the last one began then."""
        return last + timedelta(seconds=self.spacing) if last and self.rate else None

    def of_tenant(self, tenant: str) -> Limit:
        """The limit as it counts this tenant's calls. Its name is that of their waitlist."""
        is_own = self.per_tenant and tenant
        return replace(self, name=self.name + TENANT_MARK + tenant) if is_own else self


def declared_name(waitlist: str) -> str:
    """The name of the limit that a waitlist belongs to."""
    return waitlist.partition(TENANT_MARK)[0]


class LimitInfo(Record):
    name: str
    rate: float | None
    per: float
    concurrency: int | None
    per_tenant: bool
    """Whether each tenant has this rate and concurrency to itself."""
    tasks: list[str]
    """The tasks that name it."""
    calling: int
    waiting: int
    """Jobs, steps, flows and lanes of bulk runs. Jobs behind them in their lines are left out."""
