"""Lets a cancel on SQLite reach the handler that has the write lock which the cancel needs.

While a cancel waits, it holds a lock on a file that is named after its run. The handler's watchdog
sees that, and ends the call. A request can't outlive its process, since the lock goes with that.
"""

from __future__ import annotations

import contextlib
import fcntl
from collections.abc import Iterator
from pathlib import Path

from corral.db.database import Database
from corral.model.rows import RunRow
from corral.model.text import digest


@contextlib.contextmanager
def asking(db: Database, run_id: str, tenant: str | None) -> Iterator[None]:
    """Asks the run's call to stop, for the length of the block. A tenant reaches only its own."""
    with contextlib.ExitStack() as stack:
        if db.one_writer:
            with contextlib.suppress(OSError):  # The cancel then waits for the call to end.
                path = _path(db, run_id, tenant)
                file = stack.enter_context(path.open("a"))
                stack.callback(path.unlink, missing_ok=True)
                fcntl.flock(file, fcntl.LOCK_SH)
        yield


def is_asked(db: Database, run: RunRow) -> bool:
    """A flow that is compensating is never asked, since it can't be cancelled."""
    if not db.one_writer or run.ending:
        return False
    return any(_is_locked(_path(db, run.id, asker)) for asker in {None, run.tenant or None})


def _path(db: Database, run_id: str, tenant: str | None) -> Path:
    return db.folder("") / f"stop-{digest(repr((run_id, tenant or None)))}"


def _is_locked(path: Path) -> bool:
    try:
        with path.open() as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
