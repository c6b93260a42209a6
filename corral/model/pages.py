"""A page: a part of a bulk run's list, which is stored as one row."""

from __future__ import annotations

import bisect
import json
import operator
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Page:
    items: list[Any]
    """JSON values. For rows, each is a primary key: one value, or a list of them."""
    key_types: list[str] | None = None
    lines: list[int] | None = None
    """Where each item begins in the list's file."""
    errors: dict[str, str] = field(default_factory=dict)
    """Why the file's row is bad, by its index in `items`."""
    first: int = 0
    columns: dict[str, str] | None = None
    """The name and type of each column, where the items are the rows of a select of columns."""
    parts: list[list[int]] | None = None
    """Where an undo finds the old values of these items."""
    table: str | None = None
    """The table and columns of which the items are keys, in the list of a statement."""
    watched: bool | None = None
    """Each range of the statement must check that triggers and functions wrote no other row."""

    @property
    def end(self) -> int:
        return self.first + len(self.items)

    def stored(self, first: int) -> str:
        fields = {**vars(self), "first": first}
        for name in ("columns", "parts", "table", "watched"):
            if fields[name] is None:
                del fields[name]
        return json.dumps(fields, separators=(",", ":"))


def page_of(pages: Sequence[Page], position: int) -> Page:
    """The one of some consecutive pages that holds `position`."""
    return pages[bisect.bisect(pages, position, key=operator.attrgetter("first")) - 1]
