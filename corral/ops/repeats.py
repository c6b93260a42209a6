"""Finds the runs in which a task has already had a file, so that a person can be warned."""

from dataclasses import dataclass

from sqlalchemy import Connection

from corral.api.app import App
from corral.api.tasks import Task
from corral.db.database import Database
from corral.model.info import RunInfo
from corral.model.rows import RunRow
from corral.model.waits import WaitKind
from corral.ops import progress
from corral.ops.words import counted, when
from corral.store import files, reading, starts
from corral.tasks import carrying, tenants


@dataclass(frozen=True)
class Repeat:
    """The newest real run that had a file with the same bytes, and the same sheet of it."""

    run: RunInfo
    name: str
    """What the file was called then."""
    times: int

    @property
    def outcome(self) -> str:
        if self.run.wait and self.run.wait.kind is WaitKind.APPROVAL:
            return "That is a request, which still waits for approval."
        counts = f": {progress.counts(self.run)}" if self.run.started_at else ""
        before = f" It had {counted(self.times - 1, 'such run')} before." * (self.times > 1)
        return f"Its status is {self.run.status.value}{counts}.{before}"

    def __str__(self) -> str:
        return (
            f"{self.run.task} has already been run with this file, as {self.name}, in run "
            f"{self.run.id} of {when(self.run.created_at)}. {self.outcome}"
        )


def tenant_of(app: App, task: Task[..., object]) -> str | None:
    """The tenant that a start would have. The task's `context` goes before the caller's."""
    given = {**task.definition.options, **task.options}.get("context")
    return tenants.carried(app.registry, carrying.capture(app.registry, given))


def is_deduplicated(app: App, task: Task[..., object]) -> bool:
    """Whether a run has the task's dedupe key already, so that a start would add none."""
    key = {**task.definition.options, **task.options}.get("dedupe_key")
    names = app.registry.names_of(task.name)
    return bool(key and app.read(starts.with_key, names, key, tenant_of(app, task)))


def of_start(app: App, task: Task[..., object], digest: str, sheet: str | None) -> Repeat | None:
    with app.reading() as (db, connection):
        names = app.registry.names_of(task.name)
        found = files.runs_with(db, connection, digest, names, tenant_of(app, task))
        return _newest(app, db, connection, found, sheet)


def of_run(app: App, run: RunRow) -> Repeat | None:
    """For a run that is yet to be confirmed. What its own confirmation has started is left out."""
    with app.reading() as (db, connection):
        if not (file := files.of_run(db, connection, run.id)):
            return None
        names = app.registry.names_of(run.task)
        found = files.runs_with(db, connection, file.digest, names, run.tenant)
        others = [each for each in found if run.id not in (each.id, each.parent)]
        return _newest(app, db, connection, others, file.options.get("sheet"))


def _newest(
    app: App, db: Database, connection: Connection, found: list[RunRow], sheet: str | None
) -> Repeat | None:
    real = [
        (run, file)
        for run in found
        if files.counts_as_run(run)
        and (file := files.of_run(db, connection, run.id))
        and _is_same_sheet(file.options.get("sheet"), sheet)
    ]
    if not real:
        return None
    run, file = real[0]
    return Repeat(reading.info(db, connection, run.id, app.now()), file.name, len(real))


def _is_same_sheet(one: str | None, other: str | None) -> bool:
    """A workbook is read with no sheet named only if just one of them fits."""
    return not (one and other) or one.strip().casefold() == other.strip().casefold()
