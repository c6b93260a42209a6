"""A limit on calls, and what Corral reports about one."""

from __future__ import annotations

import math
from dataclasses import dataclass

from corral.model.checks import label, whole
from corral.model.errors import InvalidInput
from corral.model.info import Record
from corral.model.times import Duration, seconds


@dataclass(frozen=True)
class Limit:
    """Make it with `app.limit`, and give it to tasks as `limit=`."""

    name: str
    rate: float | None
    per: float
    concurrency: int | None

    @classmethod
    def checked(cls, name: str, rate: object, per: Duration, concurrency: int | None) -> Limit:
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
        return cls(label(name, "A limit's name"), rate, length, most)

    @property
    def spacing(self) -> float:
        """The seconds between the beginnings of two calls."""
        return self.per / self.rate if self.rate else 0.0


class LimitInfo(Record):
    name: str
    rate: float | None
    per: float
    concurrency: int | None
    tasks: list[str]
    """The tasks that name it."""
    calling: int
    waiting: int
    """Jobs, steps, flows and lanes of bulk runs. Jobs behind them in their lines are left out."""
