"""The file from which a bulk run's list was read, stored with the run in compressed parts.

It gives the rows for a download of failures, fills the form again, and shows a repeated import.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from sqlalchemy import Connection, func, literal, select

from corral.db.database import Database
from corral.model.errors import InvalidInput
from corral.model.info import Status
from corral.model.rows import RunRow
from corral.store.runs import fetch, get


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
    mends: str | None = None
    """If it is a download of failures, the id of the run that had them."""


def add(
    db: Database, connection: Connection, run_id: str, file: StoredFile, parts: Iterable[bytes]
) -> None:
    """Part 0 describes the file, and the next hold it. Part -1 puts `mends` into the index."""
    insert, about = db.tables.files.insert().values(run_id=run_id), json.dumps(asdict(file))
    connection.execute(insert, {"part": 0, "digest": file.digest, "content": about.encode()})
    if file.mends:
        connection.execute(insert, {"part": -1, "digest": file.mends, "content": b""})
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


def counts_as_run(run: RunRow) -> bool:
    """False for a dry run, and for one that has ended before it began."""
    return not run.option("dry_run") and bool(run.started_at or not Status(run.status).final)


def mended_by(db: Database, connection: Connection, run: RunRow) -> RunRow | None:
    """The run that was given the download of its failures, if nothing but those is left of it."""
    if not run.option("list") or not (
        found := runs_with(db, connection, run.id, [run.task], run.tenant)
    ):
        return None
    lanes = db.tables.lanes
    handled = select(func.sum(lanes.c.done + lanes.c.skipped + lanes.c.failed))
    if connection.scalar(handled.filter_by(run_id=run.id)) != run.total:
        return None
    return next(filter(counts_as_run, found), None)


def check_mends(db: Database, connection: Connection, run_id: str) -> None:
    """Refuses a download of failures whose rows a retry has taken on since."""
    file, runs = of_run(db, connection, run_id), db.tables.runs
    if not (file and file.mends):
        return
    own = get(db, connection, run_id)
    query = select(runs).filter_by(id=file.mends, task=own.task).with_for_update(read=True)
    for first in fetch(connection, query):
        is_retried = first.status == Status.COMPLETE or not first.finished_at
        if first.tenant == own.tenant and is_retried:
            raise InvalidInput(
                f"Can't use {file.name}: it has failures of run {first.id}, which is now "
                f"{first.status}. Its rows could be done twice. If that run ends with failures, "
                "download those."
            )
