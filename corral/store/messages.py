"""Messages to flows: kept in order, and consumed once."""

from __future__ import annotations

import json
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, func, select

from corral.db.database import Database
from corral.model.commands import Command
from corral.model.errors import InvalidInput, WrongState
from corral.model.text import shorten
from corral.store.steering import Steering


def send(steering: Steering, run_id: str, name: str, value: str) -> None:
    run = steering.live(run_id, "sent a message")
    if not run.traits.takes_messages:
        raise WrongState(f"Run {run.id} is of {run.task}, which is no flow and takes no messages.")
    if run.ending:
        raise WrongState(f"Run {run.id} is cleaning up before it ends, and takes no more messages.")
    awaited = json.loads(run.awaits or "{}")
    if awaited.get("name") == name:
        _check(name, value, awaited["schema"])
    row = {"run_id": run.id, "name": name, "value": value, "sent_at": steering.now}
    steering.connection.execute(steering.db.tables.messages.insert(), row)
    steering.wake(run)


def _check(name: str, value: str, schema_of_list: dict[str, Any]) -> None:
    import jsonschema  # slow to import, and needed only here

    try:
        jsonschema.validate([json.loads(value)], schema_of_list)
    except jsonschema.ValidationError as error:
        raise InvalidInput(
            f"The flow waits for another type of {name!r}: {shorten(error.message, 300)}. "
            "It still waits, so send one that fits."
        ) from None


def take(
    db: Database, connection: Connection, run_id: str, name: str, sent_by: datetime | None
) -> str | None:
    """Consumes the oldest message called `name`."""
    messages = db.tables.messages
    query = select(func.min(messages.c.seq)).filter_by(run_id=run_id, name=name, refused=None)
    if sent_by:
        query = query.where(messages.c.sent_at <= sent_by)
    oldest = messages.delete().where(messages.c.seq == connection.scalar(query))
    value: str | None = connection.scalar(oldest.returning(messages.c.value))
    return value


def keep_refused(
    db: Database, connection: Connection, run_id: str, command: Command, now: datetime
) -> None:
    """Puts a message that the flow could not take among the run's failures, once."""
    messages = db.tables.messages
    row = {"run_id": run_id, "name": command.message, "value": command.value}
    if connection.scalar(select(messages.c.seq).filter_by(**row).where(messages.c.refused != "")):
        return
    connection.execute(
        messages.insert(), {**row, "sent_at": now, "refused": db.scrub(command.error or "")}
    )


def has_one(db: Database, connection: Connection, run_id: str, name: str) -> bool:
    waiting = select(db.tables.messages.c.seq).filter_by(run_id=run_id, name=name, refused=None)
    return connection.scalar(waiting.limit(1)) is not None
