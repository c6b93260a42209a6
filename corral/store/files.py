"""The file from which a bulk run's list was read, stored with the run in compressed parts.

It gives the rows for a download of failures, fills the form again, and shows a repeated import.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from sqlalchemy import Connection, literal, select

from corral.db.database import Database
from corral.model.rows import RunRow
from corral.store.runs import fetch


@dataclass(frozen=True)
class StoredFile:
    name: str
    digest: str
    """Of its bytes."""
    options: dict[str, Any]
    """Those that `File` was given."""
    shape: dict[str, Any]
    """The columns that the item type asked for, since the code may change later."""
    first_line: int
    """The line of its first item."""


def add(
    db: Database, connection: Connection, run_id: str, file: StoredFile, parts: Iterable[bytes]
) -> None:
    """Part 0 describes the file, and the others hold it."""
    insert, about = db.tables.files.insert().values(run_id=run_id), json.dumps(asdict(file))
    connection.execute(insert, {"part": 0, "digest": file.digest, "content": about.encode()})
    for part, content in enumerate(parts, 1):
        connection.execute(insert, {"part": part, "content": content})


def copy(db: Database, connection: Connection, from_run: str, run_id: str) -> None:
    files = db.tables.files
    its = select(literal(run_id), *files.c["part", "digest", "content"])
    insert = files.insert().from_select(
        ["run_id", "part", "digest", "content"], its.where(files.c.run_id == from_run)
    )
    connection.execute(insert)


def of_run(db: Database, connection: Connection, run_id: str) -> StoredFile | None:
    about = _part(db, connection, run_id, 0)
    return None if about is None else StoredFile(**json.loads(about))


def parts(db: Database, connection: Connection, run_id: str) -> Iterator[bytes]:
    part = 1
    while (content := _part(db, connection, run_id, part)) is not None:
        yield content
        part += 1


def _part(db: Database, connection: Connection, run_id: str, part: int) -> bytes | None:
    query = select(db.tables.files.c.content).filter_by(run_id=run_id, part=part)
    content: bytes | None = connection.scalar(query)
    return content


def runs_with(
    db: Database, connection: Connection, digest: str, tasks: Sequence[str], tenant: str | None
) -> list[RunRow]:
    """One tenant's runs of `tasks` that had a file with these bytes, newest first."""
    runs, files = db.tables.runs, db.tables.files
    db.expect_lookups(connection)
    query = select(runs).where(runs.c.id.in_(select(files.c.run_id).filter_by(digest=digest)))
    found = [run for run in fetch(connection, query) if (run.tenant or None) == (tenant or None)]
    return sorted((run for run in found if run.task in tasks), key=lambda run: -run.seq)
