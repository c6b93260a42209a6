"""Whether a dry run's report is what the real run would do, and if not, why."""

from __future__ import annotations

from enum import StrEnum


class Exactness(StrEnum):
    """Each lane stores one. Where lanes differ, the one listed first here is reported."""

    UNCOUNTED = "uncounted"
    SETTING = "setting"
    GAVE_WAY = "gave way"
    SLOW = "slow"
    PACED = "paced"
    LONG = "long"
    SPLIT = "split"
    EXACT = "exact"

    @property
    def caveat(self) -> str | None:
        return _CAVEATS.get(self)


_SPLIT = "so it took several transactions, and an item did not see those of the other ones."
_CAVEATS = {
    Exactness.UNCOUNTED: "It truncated, altered or locked a table, or wrote a foreign, virtual "
    "or attached one. Such changes are not counted.",
    Exactness.SETTING: "An item may have left a setting or a temporary table behind, which the "
    "real run would not pass on to the next.",
    Exactness.GAVE_WAY: f"It gave way to other writers, {_SPLIT}",
    Exactness.SLOW: f"It ran for too long to keep its locks, {_SPLIT}",
    Exactness.PACED: f"It kept to an interval or a rate, {_SPLIT}",
    Exactness.LONG: f"Its list is longer than commit_every, {_SPLIT}",
    Exactness.SPLIT: f"Some of its items were tried apart or again, {_SPLIT}",
}
