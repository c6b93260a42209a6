"""Which group of workers runs a task, and which groups one worker belongs to.

A task's group follows the code. It is not stored with a run, so a deploy can change it.
"""

from __future__ import annotations

from collections.abc import Collection

from corral.model.checks import suggestion
from corral.model.errors import InvalidInput
from corral.model.options import DEFAULT_GROUP
from corral.model.schedules import CHAIN_PREFIX
from corral.model.waits import Wait, WaitKind
from corral.tasks.registry import Registry


def of_task(registry: Registry, task: str) -> str | None:
    """None for a flow's own code and a schedule's ticks, which any worker runs.

    It is also None for a task that this code does not have.
    """
    definition = registry.by_name.get(task)
    if definition is None or definition.traits.is_replayed or task.startswith(CHAIN_PREFIX):
        return None
    return str(definition.options.get("worker_group", DEFAULT_GROUP))


def declared(registry: Registry) -> set[str]:
    return {DEFAULT_GROUP, *filter(None, (of_task(registry, each) for each in registry.by_name))}


def check(registry: Registry, names: Collection[str]) -> None:
    known = declared(registry)
    for name in names:
        if name not in known:
            raise InvalidInput(
                f"No task has worker_group={name!r}.{suggestion(name, known)} The app's groups "
                f"are: {', '.join(sorted(known))}."
            )


class Membership:
    """The groups of one worker. Without `chosen`, it belongs to all."""

    def __init__(self, registry: Registry, chosen: Collection[str] | None = None) -> None:
        check(registry, chosen or ())
        known = declared(registry)
        self.served = sorted(set(chosen or known)) if len(known) > 1 else []
        """The groups whose task queues it polls. An app that names no group needs none."""
        every = {task: of_task(registry, task) for task in registry.by_name} if chosen else {}
        self.left = {task: its for task, its in every.items() if its and its not in (chosen or ())}
        """The tasks that it leaves to other workers, each with its group."""

    def obstacle(self, task: str) -> Wait | None:
        group = self.left.get(task)
        return Wait(kind=WaitKind.GROUP, subject=group, task=task) if group else None
