"""A task form's file: newly chosen, kept through an error, or taken from an earlier run.

A browser can't be given a file back, so the form names it in its hidden field `kept`. That field
stays when the file has gone, so that the task's own list never takes the file's place unasked.
"""

import contextlib
import functools
import os
import tempfile
from dataclasses import dataclass
from typing import IO, Any

from starlette.datastructures import UploadFile

from corral.model import limits
from corral.model.errors import RunNotFound
from corral.model.rows import RunRow
from corral.ops.words import counted
from corral.sources import originals
from corral.sources.files import File
from corral.sources.iterables import Paged
from corral.store import files, pages, runs, uploads
from corral.store.uploads import Sender
from corral.web.visit import Visit

_GONE = "gone"


@dataclass
class Attachment:
    name: str
    kept: str = ""
    """`upload ID`, `run ID` or `gone`. It is empty for a file that came with this request."""
    stream: IO[bytes] | None = None
    items: Paged | None = None
    """The list of a run that had no file."""
    fault: str = ""
    """Why it has to be chosen again."""

    @functools.cached_property
    def digest(self) -> str:
        return originals.digest_of(self.stream) if self.stream else ""

    def as_list(self, file_format: dict[str, Any]) -> File | Paged | None:
        return File(self.stream, name=self.name, **file_format) if self.stream else self.items


def of_run(visit: Visit, run: RunRow) -> Attachment | None:
    """What a form shows of a run's list. None if the run used its task's own."""
    if not run.option("list"):
        return None
    file = visit.app.read(files.of_run, run.id)
    name = file.name if file else f"the {counted(run.total or 0, 'item')} of run {run.id[:8]}"
    return Attachment(name, f"run {run.id}")


def sent(
    visit: Visit, sender: Sender, has_own_list: bool, stack: contextlib.ExitStack
) -> Attachment | None:
    """What the form came with. A kept file is in a temporary one until `stack` is closed."""
    upload, kept = visit.form.get("file"), str(visit.form.get("kept", ""))
    if isinstance(upload, UploadFile) and upload.filename:
        return Attachment(upload.filename, stream=upload.file)
    if not kept or (has_own_list and visit.form.get("own_list")):
        return None
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    kind, _, id = kept.partition(" ")
    found = None
    if id.isascii() and id.isalnum():
        found = (_from_run if kind == "run" else _from_upload)(visit, sender, id, copy)
    name = str(visit.form.get("kept_name") or "The file")
    return found or Attachment(name, _GONE, fault=f"{name} is no longer kept. Choose it again.")


def _from_upload(visit: Visit, sender: Sender, id: str, copy: IO[bytes]) -> Attachment | None:
    with visit.app.reading(visit.app.binding.db) as (db, connection):
        if not (name := uploads.name_of(db, connection, sender, id, visit.app.now())):
            return None
        originals.unpack(uploads.parts(db, connection, id), copy)
    return Attachment(name, f"upload {id}", copy)


def _from_run(visit: Visit, sender: Sender, id: str, copy: IO[bytes]) -> Attachment | None:
    app = visit.app
    try:
        run = app.read(runs.get, id)
    except RunNotFound:
        return None
    if run.task not in app.registry.names_of(sender.task) or not (found := of_run(visit, run)):
        return None
    if not app.read(files.of_run, run.id):
        found.items = Paged(pages.whole_list(app.visible, run.id))
    elif originals.restore(app.visible, run.id, copy):
        found.stream = copy
    else:
        return None
    return found


def keep(visit: Visit, sender: Sender, file: Attachment) -> None:
    """Stores a new file for a form that is shown again, or notes why that can't be done."""
    if file.kept or not file.stream:
        return
    app, size = visit.app, file.stream.seek(0, os.SEEK_END)
    if size > limits.KEPT_FILE_BYTES:
        why = f"a form keeps no file over {limits.KEPT_FILE_BYTES // limits.MB} MB"
    else:
        parts = list(originals.packed(file.stream))  # before the transaction, which others wait for
        if id := uploads.add(app.binding.db, sender, file.name, size, parts, app.now()):
            file.kept = f"upload {id}"
            return
        why = "there is no room to keep it just now"
    file.kept, file.fault = _GONE, f"Choose {file.name} again, since {why}."
