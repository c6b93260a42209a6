"""Stores a new run. It takes no lock, so callers' transactions never deadlock over it."""

from __future__ import annotations

import functools
import json
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, Executable, select

from corral.db.database import Database
from corral.model.errors import InvalidInput
from corral.model.info import Kind
from corral.model.text import digest, printable, shorten
from corral.store import lines, wakes


@dataclass
class NewRun:
    task: str
    kind: Kind
    args: str
    now: datetime
    due: datetime
    options: Mapping[str, Any]
    parent: str | None = None
    depth: int = 0
    queue: str | None = None
    key: str | None = None
    dedupe_key: str | None = None
    aliases: Sequence[str] = ()
    total: int | None = None
    id: str = field(default_factory=lambda: secrets.token_hex(10))


@functools.cache
def _insert(db: Database, deduplicated: bool) -> Executable:
    runs = db.tables.runs
    insert = db.insert(runs, unless=["dedupe"]) if deduplicated else runs.insert()
    return insert.returning(runs.c.seq)


def add(db: Database, connection: Connection, new: NewRun) -> str:
    """The id of the stored run: `new.id`, or that of an earlier run with its dedupe key."""
    keys = [
        digest(f"{name} {new.dedupe_key}") for name in (new.task, *new.aliases) if new.dedupe_key
    ]
    if new.aliases and keys and (earlier := _earlier(db, connection, new, keys)):
        return earlier
    line = lines.name(new.queue, new.key) if new.queue else f"{new.task}/{new.id}"
    row = {
        "id": new.id,
        "task": new.task,
        "kind": new.kind,
        "status": "pending",
        "line": line,
        "queue": new.queue,
        "key": None if new.key is None else printable(new.key),
        "key_digest": None if new.key is None else digest(new.key),
        "dedupe": keys[0] if keys else None,
        "parent": new.parent,
        "depth": new.depth,
        "total": new.total,
        "created_at": new.now,
        "options": json.dumps(new.options),
        "args": new.args,
        **lines.placement(new.due, new.now),
    }
    while connection.scalar(_insert(db, bool(keys)), row) is None:
        if earlier := _earlier(db, connection, new, keys):  # unless it was pruned just now
            return earlier
    wakes.add(db, connection, line, new.kind, new.id if new.queue else None)
    return new.id


def _earlier(db: Database, connection: Connection, new: NewRun, keys: list[str]) -> str | None:
    runs = db.tables.runs
    query = select(runs.c.id, runs.c.args, runs.c.options).where(runs.c.dedupe.in_(keys))
    if (first := connection.execute(query).first()) is None:
        return None
    stored = json.loads(first.options)
    same_list = stored.get("list") == new.options.get("list")
    if json.loads(first.args) != json.loads(new.args) or not same_list:
        raise InvalidInput(
            f"The dedupe_key {new.dedupe_key!r} belongs to run {first.id} of {new.task}, which has "
            f"other arguments or items: {shorten(first.args, 200)}. Use a new key."
        )
    return str(first.id)
