"""Reports of progress on SQLite: a small file for each run, in the folder beside the database."""

from __future__ import annotations

import fcntl
import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, cast

from sqlalchemy import select

from corral.db.database import Database
from corral.db.sqlite.database import SQLite
from corral.model.text import digest


class Report(NamedTuple):
    """A row of the table `progress`, or the content of a file."""

    run_id: str
    epoch: int
    """The run's epoch during the call. It is 0 for the items of a bulk run, which have no order."""
    call: int
    """The number of the call among all of the run's, from 1."""
    content: str
    """A `RunProgress`, as JSON."""


def write(db: Database, reports: Sequence[Report]) -> None:
    folder, runs = _folder(db), db.tables.runs
    folder.mkdir(parents=True, exist_ok=True)
    query = select(runs.c.id, runs.c.epoch).where(runs.c.id.in_(each.run_id for each in reports))
    mode = cast(SQLite, db).path.stat().st_mode

    def like_the_database(path: str, flags: int) -> int:
        return os.open(path, flags, mode & 0o666)

    with (folder / "lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            with db.read() as connection:
                epochs = {run.id: run.epoch for run in connection.execute(query)}
            for report in (each for each in reports if each.run_id in epochs):
                path = folder / digest(report.run_id)
                # An epoch beyond the run's own is from before the database was restored.
                if (old := _load(path)) and report.epoch < old.epoch <= epochs[report.run_id]:
                    continue
                with open(folder / "draft", "w", opener=like_the_database) as draft:
                    json.dump(report, draft)
                (folder / "draft").replace(path)
        finally:
            fcntl.flock(lock, fcntl.LOCK_UN)  # A child that a handler has forked shares the file.


def read(db: Database, run_ids: Iterable[str]) -> list[Report]:
    folder = _folder(db)
    return [report for each in run_ids if (report := _load(folder / digest(each)))]


def remove(db: Database, run_ids: Iterable[str]) -> None:
    folder = _folder(db)
    for run_id in run_ids:
        (folder / digest(run_id)).unlink(missing_ok=True)


def _folder(db: Database) -> Path:
    return db.folder("") / "progress"


def _load(path: Path) -> Report | None:
    try:
        return Report(*json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):  # A power cut may leave a file empty.
        return None
