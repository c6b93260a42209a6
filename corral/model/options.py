"""A task's options. Each is declared once, with its type, check, default and description.

Type checkers read the declarations as keyword arguments, and pydantic checks values by them. The
command line (starter/flags.py) and the dashboard's forms (web/task_forms.py) are made from them.
The class in which an option stands says which tasks take it, and whether `adjust` does.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from types import SimpleNamespace, UnionType
from typing import Annotated, Any, Literal, TypedDict, Union, get_args, get_origin, get_type_hints

from pydantic import AfterValidator, BaseModel, Field, StrictBool, ValidationError, create_model

from corral.model import limits
from corral.model.checks import checked_by, label, suggestion, whole
from corral.model.errors import InvalidInput
from corral.model.times import Duration, above_zero, moment, seconds
from corral.model.turns import Priority

Isolation = Literal["read committed", "repeatable read", "serializable"]
ISOLATIONS: tuple[Isolation, ...] = get_args(Isolation)

DEFAULT_GROUP = "default"
"""The group of workers that runs the tasks which name none."""


@dataclass(frozen=True)
class Option:
    default: Any
    description: str
    scope: Literal["start", "run", "fixed"] = "run"
    """`start`: only the start uses it. `run`: it is stored with the run if `using` gave it, and
    otherwise follows the code. `fixed`: it stays as it was at the start, wherever it was
    given, so that no deploy can turn a dry run into a real one."""
    in_forms: bool = True
    takes: Any = Any
    """What a person types for it, such as `int` or `timedelta`. It is read from the annotation."""
    choices: tuple[Any, ...] = ()
    """The values of a `Literal`. They are read from the annotation too."""


def _between(least: int, most: int = 10**9) -> Any:
    return checked_by(functools.partial(whole, least=least, most=most))


def _within_a_week(length: float) -> float:
    if not 0 < length <= 7 * 86400:
        raise InvalidInput(f"timeout must be above 0 and at most 7 days, not {length:g} s.")
    return length


def _first_and_longest(given: Any, name: str) -> tuple[float, float]:
    if not isinstance(given, list | tuple) or len(given) != 2:
        raise InvalidInput(
            f"{name} must be the first wait and the longest, such as (2, 300), not {given!r}."
        )
    first, longest = (seconds(each, name) for each in given)
    if not 0 < first <= longest:
        raise InvalidInput(
            f"The first wait of {name} must be above 0 and at most the longest, not {given!r}."
        )
    return first, longest


def _exceptions(given: Any, name: str) -> tuple[type[BaseException], ...]:
    listed = tuple(given) if isinstance(given, list | tuple) else (given,)
    if not all(isinstance(each, type) and issubclass(each, BaseException) for each in listed):
        raise InvalidInput(f"{name} must be an exception class, or a tuple of them, not {given!r}.")
    return listed


def _table_names(given: Any, name: str) -> bool | list[str]:
    if isinstance(given, bool):
        return given
    listed = given if isinstance(given, list | tuple) else ()
    tables = (table for each in listed for table in _tables_of(each))
    names: list[Any] = [getattr(each, "fullname", each) for each in tables]
    if not names or not all(isinstance(each, str) for each in names):
        raise InvalidInput(
            f"{name} must be True, or a list of mapped classes, tables or names, not {given!r}."
        )
    return list(dict.fromkeys(names))


def _tables_of(given: Any) -> list[Any]:
    """A mapped class stands for the tables of the classes above and below it too."""
    if (mapper := getattr(given, "__mapper__", None)) is None:
        return [given]
    return [table for each in mapper.self_and_descendants for table in each.tables]


_Name = Annotated[str, checked_by(label)]
_Seconds = Annotated[Duration, checked_by(seconds)]
_Span = Annotated[Duration, checked_by(above_zero)]
_Moment = Annotated[datetime, checked_by(moment)]
_Count = Annotated[int, _between(0)]
_Positive = Annotated[int, _between(1)]


class _Urgency(TypedDict, total=False):
    priority: Annotated[Priority, Option(None, "Whether it goes before other work.", "start")]


class StartOptions(_Urgency, total=False):
    session: Annotated[Any, Option(None, "The session whose transaction the start joins.", "start")]
    context: Annotated[
        Mapping[str, Any] | None,
        Option(None, "Values for the app's carried variables, by name.", "start"),
    ]
    dedupe_key: Annotated[
        str | None,
        Field(min_length=1),
        Option(None, "A second start with this key gives the first run.", "start"),
    ]
    at: Annotated[_Moment | None, Option(None, "When the run is due.", "start")]
    after: Annotated[_Seconds | None, Option(None, "How long from now the run is due.", "start")]
    expires: Annotated[
        _Span | None, Option(None, "How long after it is due the run may still begin.", "start")
    ]
    retries: Annotated[_Count, Option(0, "Further attempts after the handler raises.")]
    backoff: Annotated[
        tuple[Duration, Duration],
        checked_by(_first_and_longest),
        Option((1.0, 600.0), "The first wait between attempts, and the longest.", in_forms=False),
    ]
    timeout: Annotated[
        _Seconds, AfterValidator(_within_a_week), Option(600.0, "How long one call may take.")
    ]


class ChainOptions(StartOptions, total=False):
    max_iterations: Annotated[_Positive | None, Option(10, "The most steps that the chain makes.")]


class PaceOptions(TypedDict, total=False):
    concurrency: Annotated[
        int, _between(1, limits.CONCURRENCY), Option(8, "Transactions at a time.")
    ]
    interval: Annotated[_Seconds, Option(0.0, "How far apart the items start.")]
    commit_every: Annotated[_Positive, Option(1, "The most items in one transaction.")]


class AdjustOptions(PaceOptions, _Urgency, total=False):
    """What `adjust` can change. Only a bulk run has a pace."""


class StatementOptions(StartOptions, PaceOptions, total=False):
    max_failures: Annotated[
        _Count | None, Option(None, "The run stops once more items than this have failed.")
    ]
    # A browser may not skip the preview, or turn off the recording that the code has asked for.
    dry_run: Annotated[
        StrictBool,
        Option(False, "Shows the changes, and rolls them back.", "fixed", in_forms=False),
    ]
    undoable: Annotated[
        bool | Sequence[Any],
        checked_by(_table_names),
        Option(False, "Keeps old values, of all tables or of these.", "fixed", in_forms=False),
    ]


class BulkOptions(StatementOptions, total=False):
    over: Annotated[Any, Option(None, "The list of items.", "start")]
    in_order: Annotated[StrictBool, Option(False, "One item at a time, in order.", "fixed")]
    keep_results: Annotated[StrictBool, Option(False, "Stores what each call returns.", "fixed")]
    batch: Annotated[
        int,
        _between(1, limits.CALL_ITEMS),
        Option(None, "The most items in the list that one call gets.", "fixed"),
    ]


class TaskOptions(StartOptions, total=False):
    """This and the classes below add what only a decorator can give."""

    name: Annotated[_Name, Option(None, "The name under which runs are stored.")]
    aliases: Annotated[Sequence[_Name], Option((), "The task's former names.")]
    isolation: Annotated[Isolation | None, Option(None, "PostgreSQL's level for the handler.")]
    on_finish: Annotated[Any, Option(None, "An action that follows each end of a run.")]
    limit: Annotated[Any, Option(None, "A limit on the calls, from app.limit.")]
    needs_tenant: Annotated[
        StrictBool, Option(True, "With App(tenant=), a start that has no tenant is refused.")
    ]
    approval: Annotated[
        StrictBool, Option(False, "A person's start or undo waits for another's approval.", "fixed")
    ]
    retry_on: Annotated[
        type[BaseException] | Sequence[type[BaseException]],
        checked_by(_exceptions),
        Option((BaseException,), "The exceptions that earn another attempt."),
    ]


class _Placement(TypedDict, total=False):
    worker_group: Annotated[_Name, Option(DEFAULT_GROUP, "The group of workers that runs it.")]


class HandlerOptions(TaskOptions, _Placement, total=False):
    database_only: Annotated[
        StrictBool, Option(False, "The handler has no effect outside the database.")
    ]


class JobOptions(HandlerOptions, total=False):
    debounce: Annotated[
        _Span | None, Option(None, "How long a job waits for a further start in its line.")
    ]
    debounce_at_most: Annotated[
        _Span | None, Option(None, "How long further starts can keep a job waiting.")
    ]


class ChainTaskOptions(HandlerOptions, ChainOptions, total=False):
    pass


class StatementTaskOptions(TaskOptions, _Placement, StatementOptions, total=False):
    throttle: Annotated[
        Sequence[Callable[[Any], str | None]] | None,
        Option(None, "Checks that can hold the run, in place of the app's."),
    ]


class BulkTaskOptions(HandlerOptions, StatementTaskOptions, BulkOptions, total=False):
    recheck: Annotated[StrictBool, Option(True, "Skips rows that no longer match.")]


class _EveryOption(BulkTaskOptions, ChainOptions, JobOptions, total=False):
    pass


_ALLOWED: dict[str, tuple[Any, Any]] = {  # in using(), and in the decorator
    "action": (StartOptions, HandlerOptions),
    "job": (StartOptions, JobOptions),
    "flow": (StartOptions, TaskOptions),
    "chain": (ChainOptions, ChainTaskOptions),
    "bulk": (BulkOptions, BulkTaskOptions),
    "statement": (StatementOptions, StatementTaskOptions),
    "adjustment": (AdjustOptions, AdjustOptions),
}

_HINTS = get_type_hints(_EveryOption, include_extras=True)


def _declared(name: str, plain_type: Any) -> Option:
    is_union = get_origin(plain_type) in (Union, UnionType)
    first = get_args(plain_type)[0] if is_union else plain_type
    choices = get_args(first) if get_origin(first) is Literal else ()
    option: Option = _HINTS[name].__metadata__[-1]
    return replace(option, takes=get_origin(first) or first, choices=choices)


OPTIONS = {name: _declared(name, plain) for name, plain in get_type_hints(_EveryOption).items()}


def fields(kind: str) -> dict[str, Option]:
    """The options that `using` takes for a kind of task."""
    return {name: OPTIONS[name] for name in _ALLOWED[kind][0].__annotations__}


IN_USING = {name: option for kind in _ALLOWED for name, option in fields(kind).items()}
FIXED_AT_THE_START = tuple(name for name, option in OPTIONS.items() if option.scope == "fixed")


def to_store(given: Mapping[str, Any]) -> dict[str, Any]:
    """Leaves out what only the start uses."""
    return {k: v for k, v in given.items() if k not in OPTIONS or OPTIONS[k].scope != "start"}


def from_a_row(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Leaves out what only a decorator may give. `isolation`, for one, becomes a part of SQL."""
    return {k: v for k, v in stored.items() if k not in OPTIONS or k in IN_USING}


@functools.cache
def _model() -> type[BaseModel]:
    declared: Any = {name: (hint, OPTIONS[name].default) for name, hint in _HINTS.items()}
    model: type[BaseModel] = create_model("Options", **declared)
    return model


def checked(kind: str, options: Mapping[str, Any], *, decorator: bool = False) -> dict[str, Any]:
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
    try:
        valid = _model()(**options)
    except ValidationError as error:
        fault = error.errors()[0]
        name = str(fault["loc"][0])
        said = f"{name} is not valid. {fault['msg']}, not {options[name]!r}."
        raise fault.get("ctx", {}).get("error") or InvalidInput(said) from None
    return {name: getattr(valid, name) for name in options}


def check_together(options: Mapping[str, Any]) -> None:
    quiet, longest = options.get("debounce"), options.get("debounce_at_most")
    if longest and not (quiet and quiet <= longest):
        raise InvalidInput("debounce_at_most needs a debounce that is no longer than it.")
    if quiet and options.get("approval"):
        raise InvalidInput(
            "A task can't have both approval and debounce, since a debounced job may be served "
            "with other arguments than those that were approved."
        )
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


def check_batch(task: str, declared: int | None, given: int | None) -> None:
    """A start may ask for shorter lists than the decorator, and for nothing else."""
    if given and not declared:
        raise InvalidInput(
            f"{task} takes one item at a time. To have it take lists, give batch in its decorator."
        )
    if given and declared and given > declared:
        raise InvalidInput(
            f"{task} takes up to {declared:,} items in a call, so batch can't be {given:,}. "
            "Raise it in the decorator."
        )


class Settings(SimpleNamespace):
    """Every option as an attribute, with the value that governs a run. Durations are seconds."""

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Settings:
        values = {name: option.default for name, option in OPTIONS.items()}
        if given.get("in_order"):
            values["max_failures"] = 0
        values |= {"commit_every": max(1000, given.get("batch") or 0), **given}
        if not given.get("database_only"):
            values["commit_every"] = 1
        return cls(**values)
