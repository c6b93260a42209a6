"""A bulk run's list, stored a page to a row."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from typing import Any

from sqlalchemy import Connection, Executable, bindparam, select

from corral.db.caching import per_database
from corral.db.database import Database
from corral.model import limits
from corral.model.errors import InvalidInput
from corral.model.pages import Page
from corral.store import runs

ITEMS = 1000
BYTES = limits.MB


def rows(run_id: str, pages: Iterable[Page]) -> Iterator[dict[str, Any]]:
    """The table's rows for a whole list."""
    first = size = 0
    for page in pages:
        content = page.stored(first)
        yield {"run_id": run_id, "first": first, "size": len(page.items), "content": content}
        first, size = first + len(page.items), size + len(content)
        if first > limits.LIST_ITEMS or size > limits.LIST_BYTES:
            raise too_long()


def too_long() -> InvalidInput:
    return InvalidInput(
        f"The list is over the limit of {limits.LIST_ITEMS:,} items or "
        f"{limits.LIST_BYTES // limits.MB:,} MB. Split it into several runs."
    )


@per_database
def _holding(db: Database, whole: bool) -> Executable:
    pages = db.tables.pages
    columns = (pages.c.content, pages.c.role) if whole else (pages.c.first + pages.c.size,)
    query = select(*columns).where(
        pages.c.run_id == bindparam("run_id"), pages.c.first <= bindparam("position")
    )
    return query.order_by(pages.c.first.desc()).limit(1)


def with_writer(
    db: Database, connection: Connection, run_id: str, position: int
) -> tuple[Page, str | None]:
    """The page that holds `position`, and the role that wrote it."""
    given = {"run_id": run_id, "position": position}
    content, role = connection.execute(_holding(db, True), given).one()
    return Page(**json.loads(content)), role


def holding(db: Database, connection: Connection, run_id: str, position: int) -> Page:
    return with_writer(db, connection, run_id, position)[0]


def end(db: Database, connection: Connection, run_id: str, position: int) -> int:
    """Where the page that holds `position` ends."""
    given = {"run_id": run_id, "position": position}
    return int(connection.execute(_holding(db, False), given).scalar_one())


def add(db: Database, connection: Connection, stored: Iterable[dict[str, Any]]) -> None:
    """Stores rows from `rows`, a few at a time."""
    for some in in_chunks(stored):
        connection.execute(db.tables.pages.insert(), some)


def in_chunks(stored: Iterable[dict[str, Any]]) -> Iterator[list[dict[str, Any]]]:
    chunk, size = [], 0
    for row in stored:
        chunk.append(row)
        if (size := size + len(row["content"])) > BYTES:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def clear(db: Database, connection: Connection, run_id: str) -> None:
    connection.execute(db.tables.pages.delete().filter_by(run_id=run_id))


def whole_list(db: Database, run_id: str) -> Iterator[Page]:
    """It is read from one snapshot, so that pruning can't leave half of it."""
    with db.read() as connection:
        runs.get(db, connection, run_id)
        for content in contents(db, connection, run_id):
            yield Page(**json.loads(content))


def contents(db: Database, connection: Connection, run_id: str) -> Iterator[str]:
    """The stored pages of a list, in order, read one at a time."""
    pages, position = db.tables.pages, 0
    query = select(pages.c.content, pages.c.size).filter_by(run_id=run_id)
    while found := connection.execute(query.filter_by(first=position)).first():
        yield found.content
        position += found.size
