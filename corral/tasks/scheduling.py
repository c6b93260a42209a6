"""Checks what `app.schedule` was given, and prepares the start of a schedule's run."""

from __future__ import annotations

import contextvars
import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from corral.model.checks import label, one_of
from corral.model.errors import InvalidInput
from corral.model.schedules import Declaration, Timing
from corral.model.text import digest
from corral.model.times import Duration, seconds
from corral.tasks import carrying, tenants
from corral.tasks.definition import Definition, Scheduled
from corral.tasks.registry import Registry
from corral.tasks.starting import Start
from corral.values.codec import join
from corral.values.parts import parts
from corral.values.signature import Signature

_SET_BY_THE_TICK = {"session": None, "dedupe_key": None, "at": None, "after": None}


def timing(cron: str | None, every: Duration | None, tz: str) -> Timing:
    if (cron is None) == (every is None):
        raise InvalidInput("Give a schedule either cron or every, and not both.")
    if not isinstance(tz, str):
        raise InvalidInput(f"tz must be a zone's name, such as 'America/New_York', not {tz!r}.")
    length = None if every is None else seconds(every, "every")
    if length is not None and length < 1:
        raise InvalidInput(f"every must be at least 1 second, not {length:g} s.")
    if length is not None and tz != "UTC":
        raise InvalidInput("every counts seconds, whatever the zone. For a time of day, use cron.")
    made = Timing(cron, length, tz)
    made.after(datetime.now(UTC))  # It refuses a bad expression or zone.
    return made


def declare(
    registry: Registry,
    name: str,
    definition: Definition,
    options: Mapping[str, Any],
    when: Timing,
    args: Mapping[str, Any],
    missed: str,
    overlap: bool,
) -> None:
    """`options` are the task's from `using`."""
    if label(name, "A schedule's name") in registry.schedules:
        raise InvalidInput(f"The app already has a schedule {name}. Give this one another name.")
    if not isinstance(args, Mapping) or not all(isinstance(each, str) for each in args):
        raise InvalidInput(f"args must be a dictionary of arguments by their names, not {args!r}.")
    _check_options(definition, options)
    given = options.get("context", definition.options.get("context"))
    context = contextvars.Context().run(carrying.capture, registry, given)
    tenant = tenants.of_start(registry, definition, context)
    stored = definition.signature.store((), args, definition.traits.argument_bytes)
    said: dict[str, Any] = {
        **asdict(when),
        "name": name,
        "task": definition.name,
        "missed": one_of(missed, "missed", "last", "all", "none"),
        "overlap": one_of(overlap, "overlap", True, False),
        "args": {each: _stable_json(definition, each, text) for each, text in stored.items()},
    }
    declaration = Declaration(**said, version=digest(json.dumps([said, _plain(options)]))[:8])
    arguments = join(stored), definition.key_of(stored)
    scheduled = Scheduled(declaration, definition, options, arguments, tenant or None)
    chain = declaration.chain_task
    signature = Signature(_tick, chain, ())
    registry.add(Definition("chain", chain, _tick, signature, {"max_iterations": None}))
    registry.schedules = registry.schedules | {name: scheduled}


def start(registry: Registry, scheduled: Scheduled, tick: datetime, now: datetime) -> Start:
    """The run carries the values that the schedule gives, and none of the caller's."""
    given = {**scheduled.options, **_SET_BY_THE_TICK, "at": tick, "tick": tick.isoformat()}
    return contextvars.Context().run(Start, registry, scheduled.definition, given, now)


def _tick() -> None:
    """The steps of a schedule's chain call no handler. engine/ticks.py makes them."""


def _check_options(definition: Definition, options: Mapping[str, Any]) -> None:
    for stray in _SET_BY_THE_TICK:
        if options.get(stray) is not None:
            raise InvalidInput(f"A scheduled task can't have {stray}: each tick starts a new run.")
    over = options.get("over")
    if isinstance(over, Iterator):
        raise InvalidInput("A scheduled task's list is read at each tick, so it can't be a stream.")
    if definition.takes_a_list and over is None and definition.options.get("over") is None:
        raise InvalidInput(f"{definition.name} has no list. Give it one with using(over=...).")


def _stable_json(definition: Definition, name: str, stored: str) -> object:
    """An argument's JSON with sets sorted, since their order differs between processes."""

    def holds_a_set(value: object) -> bool:
        return isinstance(value, set | frozenset) or any(map(holds_a_set, parts(value)))

    def in_order(value: object) -> object:
        if isinstance(value, dict):
            return {key: in_order(value[key]) for key in sorted(value)}
        return sorted(map(in_order, value), key=str) if isinstance(value, list) else value

    plain = json.loads(stored)
    return in_order(plain) if holds_a_set(definition.signature.codecs[name].read(stored)) else plain


def _plain(value: object) -> object:
    """`value` as JSON that is the same in every process. An object stands as its type's name."""
    if isinstance(value, Mapping):
        return sorted(([str(key), _plain(each)] for key, each in value.items()), key=str)
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if value is None or isinstance(value, str | int | float | range | os.PathLike):
        return str(value)
    return type(value).__name__
