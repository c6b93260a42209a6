"""The ways in which a bulk run's items share transactions, and why a lane takes a slow one."""

from __future__ import annotations

import enum
import json
from typing import NamedTuple


class Way(enum.IntEnum):
    """From the quickest to the slowest."""

    TOGETHER = 1
    IN_ORDER = 2
    FLUSH_EACH = 3
    IN_TURN = 4
    ALONE = 5


_WORDS = {
    Way.TOGETHER: "loaded and written together",
    Way.IN_ORDER: "loaded together and written in order",
    Way.FLUSH_EACH: "loaded together and flushed item by item",
    Way.IN_TURN: "item by item",
    Way.ALONE: "a transaction for each item",
}


class Sharing(NamedTuple):
    """What a lane has learned. Its stored form sorts by the way."""

    way: Way = Way.TOGETHER
    cause: str = ""
    """What rules out the next quicker way. It completes the words "because of"."""
    until: int | None = None
    """Once the lane has handled so many items, the quicker ways get another try."""
    setbacks: int = 0
    """How many such tries have failed in a row."""

    @classmethod
    def read(cls, stored: str) -> Sharing:
        way, *others = json.loads(stored)
        return cls(Way(way), *others)

    def stored(self) -> str:
        return json.dumps(self)

    def words(self) -> str:
        return f"{_WORDS[self.way]}, because of {self.cause}" if self.cause else _WORDS[self.way]


class Slower(Exception):
    """The batch must be made again, in `way`. After a setback, quicker ways get another try."""

    def __init__(self, way: Way, cause: str, *, is_setback: bool = False) -> None:
        super().__init__(cause)
        self.way, self.cause, self.is_setback = way, cause, is_setback
