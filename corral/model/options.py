"""A task's options. Each is declared once, with its type, check, default and description.

Type checkers read the declarations as keyword arguments, and pydantic checks values by them.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from types import SimpleNamespace
from typing import Annotated, Any, Literal, TypedDict, get_type_hints

from pydantic import AfterValidator, BaseModel, Field, ValidationError, create_model
from pydantic.fields import FieldInfo

from corral.model import limits
from corral.model.checks import checked_by, label, suggestion, whole
from corral.model.errors import InvalidInput
from corral.model.times import Duration, moment, seconds

Isolation = Literal["read committed", "repeatable read", "serializable"]
ISOLATIONS: tuple[Isolation, ...] = ("read committed", "repeatable read", "serializable")


def _option(default: object, description: str, **constraints: Any) -> Any:
    return Field(default=default, description=description, **constraints)


def _whole(default: object, description: str, least: int, most: int = 10**9) -> Any:
    return _option(default, description, ge=least, le=most, strict=True)


def _within_a_week(length: float) -> float:
    if not 0 < length <= 7 * 86400:
        raise InvalidInput(f"timeout must be above 0 and at most 7 days, not {length:g} s.")
    return length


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
_Moment = Annotated[datetime, checked_by(moment)]


class StartOptions(TypedDict, total=False):
    session: Annotated[Any, _option(None, "The session whose transaction the start joins.")]
    context: Annotated[
        Mapping[str, Any] | None, _option(None, "Values for the app's carried variables, by name.")
    ]
    dedupe_key: Annotated[
        str | None, _option(None, "A second start with this key gives the first run.", min_length=1)
    ]
    at: Annotated[_Moment | None, _option(None, "When the run is due.")]
    after: Annotated[_Seconds | None, _option(None, "How long from now the run is due.")]
    retries: Annotated[int, _whole(0, "Further attempts after the handler raises.", 0)]
    timeout: Annotated[
        _Seconds, AfterValidator(_within_a_week), _option(600.0, "How long one call may take.")
    ]


class ChainOptions(StartOptions, total=False):
    max_iterations: Annotated[int | None, _whole(10, "The most steps that the chain makes.", 1)]


class PaceOptions(TypedDict, total=False):
    concurrency: Annotated[int, _whole(8, "Transactions at a time.", 1, limits.CONCURRENCY)]
    interval: Annotated[_Seconds, _option(0.0, "How far apart the items start.")]
    commit_every: Annotated[int, _whole(1, "The most items in one transaction.", 1)]


class StatementOptions(StartOptions, PaceOptions, total=False):
    max_failures: Annotated[
        int | None, _whole(None, "The run stops once more items than this have failed.", 0)
    ]
    dry_run: Annotated[bool, _option(False, "Shows the changes, and rolls them back.", strict=True)]
    undoable: Annotated[
        bool | Sequence[Any],
        checked_by(_table_names),
        _option(False, "Keeps old values, of all tables or of these."),
    ]


class BulkOptions(StatementOptions, total=False):
    over: Annotated[Any, _option(None, "The list of items.")]
    in_order: Annotated[bool, _option(False, "One item at a time, in order.", strict=True)]
    keep_results: Annotated[bool, _option(False, "Stores what each call returns.", strict=True)]


class TaskOptions(StartOptions, total=False):
    name: Annotated[_Name, _option(None, "The name under which runs are stored.")]
    aliases: Annotated[Sequence[_Name], _option((), "The task's former names.")]
    isolation: Annotated[Isolation | None, _option(None, "PostgreSQL's level for the handler.")]
    on_finish: Annotated[Any, _option(None, "An action that follows each end of a run.")]
    limit: Annotated[Any, _option(None, "A limit on the calls, from app.limit.")]


class ChainTaskOptions(TaskOptions, ChainOptions, total=False):
    pass


class StatementTaskOptions(TaskOptions, StatementOptions, total=False):
    throttle: Annotated[
        Sequence[Callable[[Any], str | None]] | None,
        _option(None, "Checks that can hold the run, in place of the app's."),
    ]


class BulkTaskOptions(StatementTaskOptions, BulkOptions, total=False):
    recheck: Annotated[bool, _option(True, "Skips rows that no longer match.", strict=True)]
    database_only: Annotated[
        bool, _option(False, "The handler has no effect outside the database.", strict=True)
    ]


class _EveryOption(BulkTaskOptions, ChainOptions, total=False):
    pass


_ALLOWED: dict[str, tuple[Any, Any]] = {  # in using(), and in the decorator
    "action": (StartOptions, TaskOptions),
    "job": (StartOptions, TaskOptions),
    "flow": (StartOptions, TaskOptions),
    "chain": (ChainOptions, ChainTaskOptions),
    "bulk": (BulkOptions, BulkTaskOptions),
    "statement": (StatementOptions, StatementTaskOptions),
    "adjustment": (PaceOptions, PaceOptions),
}

ONLY_FOR_THE_START = frozenset({"session", "context", "dedupe_key", "at", "after", "over"})
"""Any other option from `using` governs the work, and so is stored with the run."""

_ONLY_IN_THE_CODE = _EveryOption.__optional_keys__ - {
    *BulkOptions.__optional_keys__,
    *ChainOptions.__optional_keys__,
}


def from_a_row(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Leaves out what only a decorator may give. `isolation`, for one, becomes a part of SQL."""
    return {name: value for name, value in stored.items() if name not in _ONLY_IN_THE_CODE}


@functools.cache
def _model() -> type[BaseModel]:
    declared: Any = get_type_hints(_EveryOption, include_extras=True)
    model: type[BaseModel] = create_model("Options", **declared)
    return model


def fields(kind: str) -> dict[str, FieldInfo]:
    """The options that `using` takes for a kind of task, from which a form can be made."""
    return {name: _model().model_fields[name] for name in _ALLOWED[kind][0].__annotations__}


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
        rules = _model().model_fields[name].metadata
        if bounds := [getattr(r, end) for end in ("ge", "le") for r in rules if hasattr(r, end)]:
            whole(options[name], name, *bounds)
        said = f"{name} is not valid. {fault['msg']}, not {options[name]!r}."
        raise fault.get("ctx", {}).get("error") or InvalidInput(said) from None
    return {name: getattr(valid, name) for name in options}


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


class Settings(SimpleNamespace):
    """Every option as an attribute, with the value that governs a run. Durations are seconds."""

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Settings:
        values = {name: field.default for name, field in _model().model_fields.items()}
        if given.get("in_order"):
            values["max_failures"] = 0
        values |= {"commit_every": 1000, **given}
        if not given.get("database_only"):
            values["commit_every"] = 1
        return cls(**values)
