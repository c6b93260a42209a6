"""Queues: for each key a line of jobs, which run one at a time."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from enum import Enum
from typing import TYPE_CHECKING, Any, Concatenate, Literal, ParamSpec, TypeVar, Unpack, overload

from pydantic_core import to_jsonable_python

from corral.api.tasks import Definition, Task
from corral.engine.threads import twin
from corral.model import options
from corral.model.context import Context
from corral.model.errors import InvalidInput
from corral.store import lines

if TYPE_CHECKING:
    from corral.api.app import App

P = ParamSpec("P")
R = TypeVar("R")


class Whole(Enum):
    QUEUE = "the whole queue"


def key_text(value: object) -> str:
    """The text that names a key's line: 7 and "7" are one key."""
    plain = to_jsonable_python(value, bytes_mode="base64", fallback=str)
    return plain if isinstance(plain, str) else json.dumps(plain, sort_keys=True)


class Queue:
    def __init__(
        self,
        app: App,
        name: str,
        key: str | None,
        on_failure: Literal["continue", "hold"],
        newest_first: bool,
    ) -> None:
        self.app = app
        self.name = options.label(name, "A queue's name")
        self.key = key
        self.rules = {
            "on_failure": options.one_of("continue", "hold")(on_failure, "on_failure"),
            "newest_first": options.flag(newest_first, "newest_first"),
        }

    @overload
    def task(self, fn: Callable[Concatenate[Context, P], R], /) -> Task[P, R]: ...
    @overload
    def task(
        self, /, **given: Unpack[options.TaskOptions]
    ) -> Callable[[Callable[Concatenate[Context, P], R]], Task[P, R]]: ...
    def task(self, fn: Any = None, /, **given: Any) -> Any:
        """Defines a job of this queue: a handler `(ctx, ...)`."""
        return self.app.registry.decorator(Task, "job", fn, given, queue=self)

    def key_of(self, definition: Definition, arguments: Mapping[str, str]) -> str | None:
        if self.key is None:
            return None
        default = definition.signature.parameters[self.key].default
        value = json.loads(arguments[self.key]) if self.key in arguments else default
        if value is None:
            raise InvalidInput(
                f"{self.key} is None, but it names the line of {definition.name} in the queue "
                f"{self.name}. Give it a value."
            )
        return key_text(value)

    def pause(
        self, key: object = Whole.QUEUE, *, session: options.AnySession | None = None
    ) -> None:
        """Lets no job begin in the line of `key`, or in any line, later ones included."""
        line = self._line(key)
        with self.app.steering(session) as steering:
            steering.hold(lines.LINE + line if line else lines.QUEUE + self.name)

    def resume(
        self, key: object = Whole.QUEUE, *, session: options.AnySession | None = None
    ) -> None:
        """Lifts the pause that was set with the same `key`."""
        line = self._line(key)
        with self.app.steering(session) as steering:
            steering.resume_lines(self.name, line)

    pause_async = twin(pause)
    resume_async = twin(resume)

    def _line(self, key: object) -> str | None:
        if key is Whole.QUEUE:
            return None
        if key is None or self.key is None:
            raise InvalidInput(
                f"The queue {self.name} has no line for the key {key!r}. "
                "Leave the key out to mean the whole queue."
            )
        return lines.name(self.name, key_text(key))
