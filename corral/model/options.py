"""A task's options: their defaults, their checks, and where each may be given."""

from __future__ import annotations

import dataclasses
import difflib
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from corral.model import limits
from corral.model.errors import InvalidInput
from corral.model.info import Kind
from corral.model.times import Duration, moment, seconds

if TYPE_CHECKING:
    from sqlalchemy.ext.asyncio import AsyncSession, async_scoped_session
    from sqlalchemy.orm import Session, scoped_session

    from corral.api.tasks import Task

    AnySession = Session | AsyncSession | scoped_session[Any] | async_scoped_session[Any]

Isolation = Literal["read committed", "repeatable read", "serializable"]
ISOLATIONS: tuple[Isolation, ...] = ("read committed", "repeatable read", "serializable")


class StartOptions(TypedDict, total=False):
    session: AnySession | None
    dedupe_key: str | None
    at: datetime | None
    after: Duration | None
    retries: int
    timeout: Duration


class ChainOptions(StartOptions, total=False):
    max_iterations: int | None


class BulkOptions(StartOptions, total=False):
    over: Any
    commit_every: int
    concurrency: int
    interval: Duration
    in_order: bool
    max_failures: int | None
    dry_run: bool


class TaskOptions(StartOptions, total=False):
    name: str
    aliases: Sequence[str]
    isolation: Isolation
    on_finish: Callable[..., Any] | Task[..., Any]


class ChainTaskOptions(TaskOptions, ChainOptions, total=False):
    pass


class BulkTaskOptions(TaskOptions, BulkOptions, total=False):
    recheck: bool
    database_only: bool


@dataclasses.dataclass(frozen=True)
class Settings:
    """The options that govern a run's work, with their defaults. Durations are in seconds."""

    retries: int = 0
    timeout: float = 600
    isolation: Isolation = "repeatable read"
    max_iterations: int | None = 10
    recheck: bool = True
    database_only: bool = False
    commit_every: int = 1
    concurrency: int = 8
    interval: float = 0
    in_order: bool = False
    max_failures: int | None = None
    dry_run: bool = False

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Settings:
        given = {name: value for name, value in options.items() if name in SETTINGS}
        if given.get("in_order"):
            given.setdefault("max_failures", 0)
        if given.get("database_only") and not given.get("interval"):
            given.setdefault("commit_every", 1000)
        else:
            given["commit_every"] = 1
        return cls(**given)


SETTINGS = frozenset(field.name for field in dataclasses.fields(Settings))

_ALLOWED: dict[Kind, tuple[Any, Any]] = {  # in using(), in the decorator
    "action": (StartOptions, TaskOptions),
    "job": (StartOptions, TaskOptions),
    "flow": (StartOptions, TaskOptions),
    "chain": (ChainOptions, ChainTaskOptions),
    "bulk": (BulkOptions, BulkTaskOptions),
}


def checked(kind: Kind, options: Mapping[str, Any], *, decorator: bool) -> dict[str, Any]:
    """`options` in their normal forms, or an error that names the one at fault."""
    in_using, in_decorator = (each.__optional_keys__ for each in _ALLOWED[kind])
    allowed = in_decorator if decorator else in_using
    for name in options.keys() - allowed:
        if name in in_decorator:
            raise InvalidInput(f"{name} can be given only in the decorator, not in using().")
        raise InvalidInput(
            f"The option {name} does not apply to this {kind}.{suggestion(name, allowed)} "
            f"Its options are: {', '.join(sorted(allowed))}."
        )
    if options.get("at") is not None and options.get("after") is not None:
        raise InvalidInput("Give at or after, not both.")
    return {
        name: _CHECKS[name](value, name) if name in _CHECKS else value
        for name, value in options.items()
    }


def check_together(options: Mapping[str, Any]) -> None:
    if options.get("database_only"):
        return
    for name, asked in (
        ("commit_every above 1", options.get("commit_every", 1) > 1),
        ("A dry run", options.get("dry_run")),
    ):
        if asked:
            raise InvalidInput(
                f"{name} calls the handler for work that may be rolled back. If the handler has no "
                "effect outside the database, say so with @app.bulk(database_only=True)."
            )


def suggestion(wrong: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(wrong, list(known), n=1)
    return f" Did you mean {close[0]}?" if close else ""


def label(value: object, name: str) -> str:
    """A task's, queue's or message's name. It stands in workflow ids, so it is kept plain."""
    if not isinstance(value, str) or not re.fullmatch(r"[\w.:-]{1,60}", value):
        raise InvalidInput(
            f"{name} must be 1 to 60 letters, digits, '_', '.', ':' or '-', not {value!r}."
        )
    return value


Check = Callable[[Any, str], Any]


def whole(least: int, most: int = 10**9) -> Check:
    def check(value: object, name: str) -> int:
        if isinstance(value, bool) or not isinstance(value, int) or not least <= value <= most:
            raise InvalidInput(
                f"{name} must be a whole number from {least} to {most:,}, not {value!r}."
            )
        return value

    return check


def one_of(*choices: object) -> Check:
    def check(value: object, name: str) -> object:
        if value not in choices:
            raise InvalidInput(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}.")
        return value

    return check


def _optional(check: Check) -> Check:
    return lambda value, name: None if value is None else check(value, name)


def _timeout(value: object, name: str) -> float:
    if not 0 < (length := seconds(value, name)) <= 7 * 86400:
        raise InvalidInput(f"{name} must be above 0 and at most 7 days, not {value!r}.")
    return length


def _text(value: object, name: str) -> str:
    if not isinstance(value, str) or not value:
        raise InvalidInput(f"{name} must be text that is not empty, not {value!r}.")
    return value


def _aliases(value: object, name: str) -> tuple[str, ...]:
    if not isinstance(value, list | tuple | set):
        raise InvalidInput(f"{name} must be a list of names, not {value!r}.")
    return tuple(label(each, "An alias") for each in value)


cap = _optional(whole(1))
flag = one_of(True, False)

_CHECKS: dict[str, Check] = {
    "name": label,
    "aliases": _aliases,
    "dedupe_key": _optional(_text),
    "at": _optional(moment),
    "after": _optional(seconds),
    "retries": whole(0),
    "timeout": _timeout,
    "isolation": one_of(*ISOLATIONS),
    "max_iterations": cap,
    "recheck": flag,
    "database_only": flag,
    "commit_every": whole(1),
    "concurrency": whole(1, limits.CONCURRENCY),
    "interval": seconds,
    "in_order": flag,
    "max_failures": _optional(whole(0)),
    "dry_run": flag,
}
