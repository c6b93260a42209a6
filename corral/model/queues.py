"""What `app.queue` was given. store/lines.py turns it into the order of a line's jobs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class QueueRules:
    name: str
    key: str | None
    on_failure: Literal["continue", "hold"]
    newest_first: bool
    has_tenants: bool
    """Whether the app has tenants, each with lines of its own."""

    def stored(self) -> dict[str, object]:
        """What each job keeps among its options, for processes that lack the app's code."""
        return {"on_failure": self.on_failure, "newest_first": self.newest_first}

    def words(self) -> str:
        order = "newest first" if self.newest_first else "in order"
        failure = "holds its line" if self.on_failure == "hold" else "lets the next one go on"
        return f"Jobs run one at a time, {order}. One that fails {failure}."


Queues = Mapping[str, QueueRules]
"""An app's queues, by name."""
