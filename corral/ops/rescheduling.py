"""What a person should know before they move the time that runs wait for."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from corral.api.app import App
from corral.model.rows import RunRow
from corral.ops.words import counted, span
from corral.store import moved
from corral.store.moved import Moved
from corral.store.searches import Search, Span

_STILL_NOW = timedelta(minutes=2)  # A browser's picker has no seconds, and a form takes a while.


@dataclass(frozen=True)
class Move:
    """A reschedule of one run or of many, before it is made."""

    moved: Moved
    is_one: bool

    @classmethod
    def of_run(cls, run: RunRow) -> "Move":
        kinds = run.endless is False, run.traits.has_steps, run.expires_at is not None
        return cls(Moved(*kinds), is_one=True)

    @classmethod
    def of_filter(cls, app: App, which: Search, within: Span) -> "Move":
        with app.reading() as (db, connection):
            conditions = [db.tables.runs.c.seq.between(*within), *which.conditions(db, connection)]
            return cls(moved.count(db, connection, conditions), is_one=False)

    def notes(self) -> list[str]:
        """What holds whatever the new time is."""
        if not self.moved.deadlines:
            return []
        whose = self._among(self.moved.deadlines, "flow")
        return [
            f"This moves a deadline. {whose} waiting for an answer or for another run. At the new "
            "time the wait times out, and the flow goes on as its code does without an answer."
        ]

    def warnings(self, at: datetime, now: datetime) -> list[str]:
        """What a person must confirm: a time in the past, and one that ends a wait at once."""
        if at > now + _STILL_NOW:
            return []
        found, ago = [], now - at
        if self.moved.deadlines:
            whose = self._among(self.moved.deadlines, "flow")
            found.append(f"{whose} waiting with a deadline, and would time out at once.")
        if ago <= _STILL_NOW:
            return found
        found.insert(0, f"That time is {span(ago.total_seconds())} in the past.")
        if self.catches_up(at, now):
            daily = f" A daily one would make {counted(ago.days + 1, 'step')}." * bool(ago.days)
            found.append(
                f"{self._among(self.moved.chains, 'chain')} affected. A chain that counts each "
                f"step's time from the one before makes up every step since then, at once.{daily}"
            )
        if self.moved.expiring:
            found.append(
                f"{self._among(self.moved.expiring, 'run')} set to expire. The expiry moves too, "
                "so a run may end as expired without being called."
            )
        return found

    def catches_up(self, at: datetime, now: datetime) -> bool:
        """Whether a chain may make many steps at once."""
        return bool(self.moved.chains) and now - at > _STILL_NOW

    def _among(self, count: int, noun: str) -> str:
        if self.is_one:
            return f"This {noun} is"
        return f"Among these, {counted(count, noun)} {'is' if count == 1 else 'are'}"
