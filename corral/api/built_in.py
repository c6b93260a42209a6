"""The tasks that every app has, so that any worker can run them: undo, and changes with no code."""

from collections.abc import Callable
from typing import Any

from corral.bulk.statements.no_code import NoCode
from corral.store.undo import UNDO
from corral.tasks.defining import define
from corral.tasks.registry import BUILT_IN, Registry


def undo(run: str, force: bool) -> None:
    """Takes back the changes of another run."""


def modify(table: str, set: list[str], where: str | None) -> Any:
    """Sets columns in the rows of a table."""
    return NoCode("modify", table, where, tuple(set))


def delete(table: str, where: str | None) -> Any:
    """Deletes rows of a table."""
    return NoCode("delete", table, where)


def copy(table: str, into: str, set: list[str], where: str | None) -> Any:
    """Copies rows of a table into another."""
    return NoCode("copy", table, where, tuple(set), into)


def define_all(registry: Registry) -> None:
    statements: list[Callable[..., Any]] = [modify, delete, copy]
    # A person sees in the preview which rows a statement reaches, and an undo follows its run.
    for_anyone: dict[str, Any] = {"needs_tenant": False}
    for fn in statements:
        define(
            registry, "bulk", fn, for_anyone | {"name": BUILT_IN + fn.__name__}, mode="statement"
        )
    # One lane, since items that changed the same row must be taken back in order.
    define(registry, "bulk", undo, for_anyone | {"name": UNDO, "concurrency": 1}, mode="undo")
