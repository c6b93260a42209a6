"""All that an app has defined, by name. It is what a worker knows of the app."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from corral.model.checks import suggestion
from corral.model.context import Work
from corral.model.errors import InvalidInput
from corral.model.queues import QueueRules
from corral.model.rates import Limit
from corral.model.rows import RunRow
from corral.model.times import Clock
from corral.tasks.definition import Definition, Scheduled

BUILT_IN = "corral."
"""The names of the tasks that every app has begin with this."""


@dataclass(eq=False)
class Registry:
    max_iterations: int | None
    max_depth: int
    carry: Sequence[ContextVar[Any]] = ()
    throttle: Sequence[Callable[[Any], str | None]] = ()
    tenant: ContextVar[Any] | None = None
    """The one of the carried variables that divides runs."""
    keep: timedelta | None = None
    """How long finished runs stay, if workers are to prune them."""
    arounds: list[Callable[[Work], Iterator[None]]] = field(default_factory=list)
    by_name: dict[str, Definition] = field(default_factory=dict)
    """Each task under its name and under each of its aliases."""
    queues: dict[str, QueueRules] = field(default_factory=dict)
    limits: dict[str, Limit] = field(default_factory=dict)
    schedules: dict[str, Scheduled] = field(default_factory=dict)
    clock: Clock = field(default_factory=Clock)

    def __iter__(self) -> Iterator[Definition]:
        """The app's own tasks, without those that are built in."""
        named = self.by_name.items()
        return (each for name, each in named if name == each.name and not name.startswith(BUILT_IN))

    def __getitem__(self, name: str) -> Definition:
        if name in self.schedules and name not in self.by_name:
            raise InvalidInput(f"{name} is a schedule, not a task. Give it as --schedule {name}.")
        if name not in self.by_name:
            known = ", ".join(sorted(each.name for each in self))
            raise InvalidInput(
                f"There is no task {name}.{suggestion(name, self.by_name)} The app's tasks are: "
                f"{known or 'none'}. The module that names the app must import every module that "
                "defines one."
            )
        return self.by_name[name]

    def add(self, definition: Definition) -> Definition:
        names = (definition.name, *definition.options.get("aliases", ()))
        for name in self.by_name.keys() & names:
            raise InvalidInput(f"The app already has a task {name}. Give this one another name=.")
        self.by_name = self.by_name | dict.fromkeys(names, definition)
        return definition

    def find(self, name: str, *kinds: str) -> Definition | None:
        found = self.by_name.get(name)
        return found if found and found.kind in kinds else None

    def owns(self, definition: object) -> bool:
        return (
            isinstance(definition, Definition) and self.by_name.get(definition.name) is definition
        )

    def names_of(self, name: str) -> list[str]:
        """Every name under which the task's runs may be stored."""
        found = self.by_name.get(name)
        return [each for each, other in self.by_name.items() if other is found] or [name]

    def for_retry(self, run: RunRow) -> dict[str, Any]:
        """A retry takes up a smaller `batch`, since the size may be why the lists have failed."""
        definition = self.find(run.task, "bulk")
        batch = definition and definition.options.get("batch")
        return {"batch": batch} if batch and batch < (run.option("batch") or 0) else {}

    def cap_of(self, chain: RunRow, *later: Mapping[str, Any]) -> int | None:
        """The most steps that a chain may make. The cap of its first task covers every step."""
        first = self.find(chain.task, "chain")
        return first.settings(chain, *later).max_iterations if first else self.max_iterations
