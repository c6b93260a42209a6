"""The file behind a list, on its way into the database and back."""

from __future__ import annotations

import contextlib
import hashlib
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import IO, Any

from pydantic import TypeAdapter
from sqlalchemy import Connection

from corral.db.database import Database
from corral.model import limits
from corral.sources.files import File
from corral.sources.files.shape import shape_of
from corral.store import files


class Original(contextlib.ExitStack):
    """Holds the file of a list that is being checked, until the run is stored."""

    def __init__(self) -> None:
        super().__init__()
        self.of_run: str | None = None
        """The run whose list this is, and whose file is copied."""
        self._file: files.StoredFile | None = None
        self._sizes: list[int] = []

    def take(self, file: File, item_type: Any, first_line: int) -> None:
        """`file` is on the disk. It is compressed now, and not in the caller's transaction."""
        self._packed = self.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        with Path(str(file.path)).open("rb") as stream:
            self._sizes = [self._packed.write(part) for part in packed(stream)]
            digest = digest_of(stream)
        from corral.sources.files import formats  # its libraries are slow to import

        shape, name = shape_of(TypeAdapter(item_type)), Path(file.label).name
        mends = formats.source(file, shape).mends
        self._file = files.StoredFile(name, digest, file.options, asdict(shape), first_line, mends)

    def store(self, db: Database, connection: Connection, run_id: str) -> None:
        if self.of_run:
            files.copy(db, connection, self.of_run, run_id)
        elif self._file:
            self._packed.seek(0)
            files.add(db, connection, run_id, self._file, map(self._packed.read, self._sizes))
        if self.of_run or self._file:
            files.check_mends(db, connection, run_id)


def packed(stream: IO[bytes]) -> Iterator[bytes]:
    stream.seek(0)
    while some := stream.read(limits.MB):
        yield zlib.compress(some, 1)


def unpack(parts: Iterable[bytes], into: IO[bytes]) -> None:
    into.writelines(map(zlib.decompress, parts))
    into.flush()


def digest_of(stream: Any) -> str:
    stream.seek(0)
    return hashlib.file_digest(stream, "sha256").hexdigest()


def restore(db: Database, run_id: str, into: IO[bytes]) -> files.StoredFile | None:
    """Writes a run's file. None if it has none, or if pruning has taken a part of it."""
    with db.read() as connection:
        if file := files.of_run(db, connection, run_id):
            unpack(files.parts(db, connection, run_id), into)
    return file if file and digest_of(into) == file.digest else None
