"""A bulk run's list, stored a page to a row."""

from __future__ import annotations

import functools
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection, Executable, bindparam, select

from corral.db.database import Database
from corral.model import limits
from corral.model.errors import InvalidInput

ITEMS = 1000
BYTES = limits.MB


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

    @property
    def end(self) -> int:
        return self.first + len(self.items)


def rows(run_id: str, pages: Iterable[Page]) -> Iterator[dict[str, Any]]:
    """The table's rows for a whole list."""
    first = size = 0
    for page in pages:
        content = json.dumps({**vars(page), "first": first}, separators=(",", ":"))
        yield {"run_id": run_id, "first": first, "size": len(page.items), "content": content}
        first, size = first + len(page.items), size + len(content)
        if first > limits.LIST_ITEMS or size > limits.LIST_BYTES:
            raise too_long()


def too_long() -> InvalidInput:
    return InvalidInput(
        f"The list is over the limit of {limits.LIST_ITEMS:,} items or "
        f"{limits.LIST_BYTES // limits.MB:,} MB. Split it into several runs."
    )


@functools.cache
def _holding(db: Database, whole: bool) -> Executable:
    pages = db.tables.pages
    query = select(pages.c.content if whole else pages.c.first + pages.c.size).where(
        pages.c.run_id == bindparam("run_id"), pages.c.first <= bindparam("position")
    )
    return query.order_by(pages.c.first.desc()).limit(1)


def holding(db: Database, connection: Connection, run_id: str, position: int) -> Page:
    given = {"run_id": run_id, "position": position}
    return Page(**json.loads(connection.execute(_holding(db, True), given).scalar_one()))


def end(db: Database, connection: Connection, run_id: str, position: int) -> int:
    """Where the page that holds `position` ends."""
    given = {"run_id": run_id, "position": position}
    return int(connection.execute(_holding(db, False), given).scalar_one())
