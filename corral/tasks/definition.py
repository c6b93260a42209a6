"""What a decorator was given, and the settings that follow from it."""

from __future__ import annotations

import functools
import inspect
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from pydantic_core import to_jsonable_python

from corral.model.errors import InvalidInput
from corral.model.kinds import KINDS, Kind, Traits
from corral.model.options import FIXED_AT_THE_START, Settings, from_a_row
from corral.model.queues import QueueRules
from corral.model.rows import RunRow
from corral.model.schedules import Declaration
from corral.values.signature import Signature

Mode = Literal["handler", "statement", "undo"]


def key_text(value: object) -> str:
    """The text that names a key's line, by which 7 and "7" are one key."""
    plain = to_jsonable_python(value, bytes_mode="base64", fallback=str)
    return plain if isinstance(plain, str) else json.dumps(plain, sort_keys=True)


@dataclass(frozen=True, eq=False)
class Definition:
    kind: Kind
    name: str
    fn: Callable[..., Any]
    signature: Signature
    options: Mapping[str, Any]
    """The decorator's options, on top of the app's defaults."""
    on_finish: Definition | None = None
    queue: QueueRules | None = None
    mode: Mode = "handler"
    """What does the work of a bulk run."""
    code: str | None = None
    """For a task that needs approval, a digest of its function's source and its decorator."""

    @property
    def traits(self) -> Traits:
        return KINDS[self.kind]

    @property
    def takes_a_list(self) -> bool:
        """Whether `over=` gives its items. A statement and an undo find their own."""
        return self.traits.has_items and self.mode == "handler"

    @functools.cached_property
    def is_async(self) -> bool:
        return inspect.iscoroutinefunction(self.fn) or inspect.iscoroutinefunction(
            inspect.unwrap(self.fn)
        )

    @property
    def option_kind(self) -> str:
        """The name under which model/options.py lists the options that it takes."""
        return self.kind if self.mode == "handler" else "statement"

    def settings(self, run: RunRow | None = None, *later: Mapping[str, Any]) -> Settings:
        """The decorator's options, overridden by the run's own, and those by `later`.

        Options that a start did not give follow the code, so a deploy can change them.
        """
        stored = run.options if run else None
        if not any(later):
            return self._settings(stored)
        return Settings.of(functools.reduce(lambda a, b: {**a, **b}, later, self._given(stored)))

    @functools.cached_property
    def _settings(self) -> Callable[[str | None], Settings]:
        return functools.lru_cache(64)(lambda stored: Settings.of(self._given(stored)))

    def _given(self, stored: str | None) -> Mapping[str, Any]:
        if stored is None:
            return self.options
        own = from_a_row(json.loads(stored))
        # Only the code says whether the handler takes a list. A run from before it did gets lists
        # of one, whose idempotency keys are those that the items had.
        own["batch"] = (own.get("batch") or 1) if self.signature.takes_lists else None
        return {**self.options, **dict.fromkeys(FIXED_AT_THE_START, False), **own}

    def key_of(self, arguments: Mapping[str, str]) -> str | None:
        """The key of a job with these stored arguments."""
        if self.queue is None or (name := self.queue.key) is None:
            return None
        value = self.signature.parameters[name].default
        if name in arguments:
            value = self.signature.codecs[name].read(arguments[name])
        if value is None:
            raise InvalidInput(
                f"{name} is None, but it names the line of {self.name} in the queue "
                f"{self.queue.name}. Give it a value."
            )
        return key_text(value)


@dataclass(frozen=True, eq=False)
class Scheduled:
    """A schedule as a worker knows it: what it starts, and with what."""

    declaration: Declaration
    definition: Definition
    options: Mapping[str, Any]
    """The task's options from `using`."""
    arguments: tuple[str, str | None]
    """The arguments as JSON, and a job's key."""
    tenant: str | None
