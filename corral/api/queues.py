"""Queues: for each key a line of jobs, which run one at a time."""

from __future__ import annotations

from enum import Enum
from typing import Any, ParamSpec, TypeVar, Unpack, overload

from corral.api.base import AppBase
from corral.api.decorators import Async, MakesJob, Plain, decorator
from corral.api.run import AnySession
from corral.api.tasks import Task
from corral.engine.threads import async_version
from corral.model import options
from corral.model.errors import InvalidInput
from corral.model.queues import QueueRules
from corral.store import lines
from corral.tasks.definition import key_text

P = ParamSpec("P")
R = TypeVar("R")


class Whole(Enum):
    QUEUE = "the whole queue"


class Queue:
    def __init__(self, app: AppBase, rules: QueueRules) -> None:
        self._app, self._rules = app, rules
        self.name, self.key = rules.name, rules.key

    @overload
    def task(self, fn: Async[P, R], /) -> Task[P, R]: ...
    @overload
    def task(self, fn: Plain[P, R], /) -> Task[P, R]: ...
    @overload
    def task(self, /, **given: Unpack[options.HandlerOptions]) -> MakesJob: ...
    def task(self, fn: Any = None, /, **given: Any) -> Any:
        """Defines a job of this queue: a handler `(ctx, ...)`."""
        return decorator(self._app, "job", fn, given, queue=self._rules)

    def pause(self, key: object = Whole.QUEUE, *, session: AnySession | None = None) -> None:
        """Lets no job begin in the line of `key`, or in any line, later ones included."""
        line = self._line(key)
        with self._app.steering(session) as steering:
            steering.pause_lines(self.name, line)

    def resume(self, key: object = Whole.QUEUE, *, session: AnySession | None = None) -> None:
        """Lifts the pause that was set with the same `key`."""
        line = self._line(key)
        with self._app.steering(session) as steering:
            steering.resume_lines(self.name, line)

    pause_async = async_version(pause)
    resume_async = async_version(resume)

    def _line(self, key: object) -> str | None:
        if key is Whole.QUEUE:
            return None
        if key is None or self.key is None:
            raise InvalidInput(
                f"The queue {self.name} has no line for the key {key!r}. "
                "Leave the key out to mean the whole queue."
            )
        return lines.name(self.name, key_text(key))
