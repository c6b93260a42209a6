"""A `flow.start` on its way from the flow's code, through Temporal, into its batch's commit."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from corral.engine.activity import Activity
from corral.engine.transaction import Transaction
from corral.model import limits
from corral.model.commands import Call
from corral.model.errors import InvalidInput
from corral.model.faults import CallId
from corral.model.pages import Page
from corral.model.rows import RunRow
from corral.sources import iterables
from corral.sources.files import File
from corral.store import flow_runs
from corral.tasks import carrying
from corral.tasks.definition import Definition
from corral.tasks.registry import Registry
from corral.tasks.starting import Start
from corral.values.codec import join


def describe(
    registry: Registry,
    definition: Definition,
    given: Mapping[str, Any],
    args: Sequence[object],
    kwargs: Mapping[str, object],
) -> Call:
    """Checks a start and puts it into JSON. `given` holds the options from `using`."""
    stored = definition.signature.store(args, kwargs, limits.FLOW_VALUE_BYTES)
    options = dict(given)
    if options.pop("session", None) is not None:
        raise InvalidInput("flow.start joins its batch's transaction, so it takes no session.")
    if options.get("at"):
        options["at"] = options["at"].isoformat()
    if options.get("context"):
        carrying.capture(registry, options["context"])
        options["context"] = dict(options["context"])
    if options.get("over") is not None:
        options["over"] = _describe_list(definition, options["over"])
    return Call(definition.name, join(stored), definition.key_of(stored), json.dumps(options))


def _describe_list(definition: Definition, over: object) -> dict[str, Any]:
    """A file is read only by the commit, since flow code is replayed."""
    if isinstance(over, os.PathLike | File):
        file = over if isinstance(over, File) else File(os.fspath(over))
        if not isinstance(file.path, str | os.PathLike):
            raise InvalidInput("flow.start can't take an open file. Give it the file's path.")
        return {"file": vars(file) | {"path": os.fspath(file.path)}}
    pages, size = [], 0
    for page in iterables.paged(over, definition.signature.item_type, definition.name):
        pages.append(vars(page))
        if (size := size + len(page.stored(0))) > limits.BATCH_BYTES:
            raise InvalidInput(
                f"The list for {definition.name} is over a batch's limit of "
                f"{limits.BATCH_BYTES // limits.KB} KB. Give it a file's Path, or have over= in "
                "its decorator make the list from the run's arguments."
            )
    return {"pages": pages}


def store(
    activity: Activity, transaction: Transaction, flow: RunRow, calls: Sequence[Call]
) -> list[str]:
    """Starts the runs in the batch's transaction, and returns their ids."""
    db, registry, now, ids = activity.db, activity.registry, activity.clock.now(), []
    for call in calls:
        transaction.begin_call(CallId(name=call.task))
        given = json.loads(call.options) | {flow_runs.WAKES: [flow.workflow]}
        if given.get("at"):
            given["at"] = datetime.fromisoformat(given["at"])
        if (over := given.get("over")) and "file" in over:
            given["over"] = File(**over["file"])
        elif over:
            given["over"] = iterables.Paged([Page(**each) for each in over["pages"]])
        with Start(registry, registry[call.task], given, now, flow) as start:
            ids.append(start.store(db, transaction.own, (call.args, call.key)))
    if ids:
        flow_runs.add(db, transaction.own, flow.id, ids)
    return ids
