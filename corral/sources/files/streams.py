"""Saves a stream, such as an upload's, because working out a file's form takes several readings."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import IO

from corral.model.errors import InvalidInput
from corral.sources.files import limits
from corral.sources.files.options import File


@contextmanager
def on_disk(file: File) -> Iterator[File]:
    """Give `file` if it has a path, or else a temporary copy of it. The stream is left open."""
    if isinstance(file.path, str | os.PathLike):
        yield file
        return
    with tempfile.NamedTemporaryFile(prefix="corral-") as copy:
        try:
            _copy(file.path, copy)
        except (OSError, ValueError) as error:
            raise InvalidInput(f"Can't read {file.label}: {error}.") from error
        yield replace(file, path=copy.name, name=file.label)


def _copy(stream: IO[bytes], copy: IO[bytes]) -> None:
    rewinds = hasattr(stream, "seekable") and stream.seekable()
    if rewinds:
        stream.seek(0)  # The app may have read it already, to check or hash it.
    while chunk := stream.read(limits.MIB):
        if isinstance(chunk, str):
            raise ValueError("its stream gives text. Open it in binary mode")
        if copy.tell() + len(chunk) > limits.FILE_BYTES:
            raise ValueError(f"it is over the limit of {limits.FILE_BYTES // limits.MIB:,} MiB")
        copy.write(chunk)
    if not rewinds and not copy.tell():
        raise ValueError("its stream is empty, or was read before")
    copy.flush()
