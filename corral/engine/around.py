"""Runs a transaction's work inside the app's `@app.around` functions."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Generator, Sequence
from typing import Any

from corral.model.context import Work
from corral.model.errors import InvalidInput
from corral.model.rows import RunRow

# What each attribute tells of a run. The task gives the arguments their types.
_TELLING = {
    "task": ["task"],
    "args": ["task", "args"],
    "run_id": ["run_id"],
    "__dict__": ["run_id"],
}


class NotedWork(Work):
    """Notes what the functions read of it. They would treat alike any run that agrees in that."""

    _read: set[str]

    def __init__(self, work: Work, read: set[str]) -> None:
        super().__init__(work.session, work.task, work.run_id, work.args)
        object.__setattr__(self, "_read", read)

    def __getattribute__(self, name: str) -> Any:
        if name in _TELLING:
            self._read.update(_TELLING[name])
        return super().__getattribute__(name)


def as_seen(run: RunRow, read: Collection[str]) -> list[str]:
    """What functions that read only those parts of their `Work` can know of `run`."""
    if not read:
        return []
    step = run.current
    known = {"task": step.task, "run_id": run.id, "args": step.args}
    return [known[name] for name in read]


def run(
    arounds: Sequence[Callable[[Work], Any]],
    work: Work,
    body: Callable[[], None],
    unseen: tuple[type[BaseException], ...],
) -> None:
    """Errors of `body` pass through each function, which may replace but not swallow them.

    Those of the classes `unseen` are Corral's own signals, and only close the generators.
    """
    if not arounds:
        return body()
    generator: Generator[None, None, None] = arounds[0](work)
    with contextlib.closing(generator):
        if _ends(generator.send, None):
            raise InvalidInput(
                f"The @app.around function {generator.__name__} returned before its `yield`, so "  # type: ignore[attr-defined]
                "the work was not done. To refuse work, raise an error."
            )
        try:
            run(arounds[1:], work, body, unseen)
        except unseen:
            raise
        except BaseException as error:
            _ends(generator.throw, error)
            raise
        if not _ends(generator.send, None):
            raise InvalidInput("An @app.around function must yield only once.")
    return None


def _ends(resume: Callable[[Any], None], given: object) -> bool:
    try:
        resume(given)
    except StopIteration:
        return True
    return False
