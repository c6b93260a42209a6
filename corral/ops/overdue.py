"""Overdue work by task, with its cause and what to do, for needs.py."""

from collections.abc import Iterable
from dataclasses import dataclass

from corral.api.app import App
from corral.model.info import RunInfo, Status
from corral.model.waits import WaitKind
from corral.ops.words import counted, span
from corral.store import lines, pending, reading, searches

_NO_OBSTACLE = (None, WaitKind.TURN)


@dataclass(frozen=True)
class Overdue:
    task: str
    runs: int
    seconds: float
    """For how long the oldest has been due."""
    example: RunInfo
    """The one that was started first."""
    front: RunInfo
    """That run, or the job that is next in its line."""
    limit: str | None

    @property
    def title(self) -> str:
        verb = "is" if self.runs == 1 else "are"
        up_to = "" if self.runs == 1 else "up to "
        return (
            f"{counted(self.runs, 'run')} of {self.task} {verb} overdue, "
            f"by {up_to}{span(self.seconds)}"
        )

    @property
    def advice(self) -> str:
        front, kind = self.front, self.front.wait and self.front.wait.kind
        who = f"Run {self.example.id}"
        if is_behind := front.id != self.example.id:
            who += f" is in line behind {front.id} of {front.task}, which"
        if front.wait and kind not in _NO_OBSTACLE:
            said = f"{who} waits for {front.wait.words(detailed=False)}."
            if kind is WaitKind.TASK:
                said += " No live worker runs that task: start one that does, or cancel the runs."
            return said
        if is_behind and front.status is Status.CALCULATING:
            said = (
                f"{who} is running. A line makes one call at a time, so more workers won't help: "
                "make its calls quicker, or give the queue a finer key."
            )
        else:
            said = "The workers are behind: add workers or slots."
        return said + (f" The limit {self.limit} may be what slows them." if self.limit else "")


def among(app: App, counts: Iterable[pending.Count]) -> list[Overdue]:
    """The task that has waited longest comes first."""
    found, now, registry = [], app.now(), app.registry
    late = {each.first_overdue: each for each in counts if each.first_overdue is not None}
    with app.reading() as (db, connection):
        examples = searches.with_seqs(db, connection, list(late))
        workflows = {run.workflow for run in examples}
        fronts = lines.fronts(db, connection, workflows, now, registry.queues)
        reader = reading.Reader(db, connection, now)
        for run in examples:
            # The counts may be older than this reading, so the example may have ended since.
            front = fronts[run.workflow].run if run.workflow in fronts else run
            count, definition = late[run.seq], registry.by_name.get(run.task)
            limit = definition.settings().limit if definition else None
            infos = reader.info(run, None), reader.info(front, None)
            found.append(
                Overdue(run.task, count.overdue, count.seconds, *infos, limit and limit.name)
            )
    return sorted(found, key=lambda each: -each.seconds)
