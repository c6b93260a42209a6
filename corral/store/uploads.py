"""Files that were sent with a form that had an error, kept so that the form can be sent again.

They are in the database, since the next request may reach another process or host.
"""

from __future__ import annotations

import json
import secrets
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import ColumnElement, Connection, select

from corral.db.database import Database
from corral.model import limits, timing
from corral.model.text import digest, printable


@dataclass(frozen=True)
class Sender:
    """A kept file is found only by the same person, with the same tenant, for the same task."""

    who: str
    tenant: str | None
    task: str

    @property
    def person(self) -> str:
        return digest(json.dumps([self.who, self.tenant]))


def add(
    db: Database, sender: Sender, name: str, size: int, parts: Iterable[bytes], now: datetime
) -> str | None:
    """Gives the file's id, or None if there is no room for it. The person's oldest ones go."""
    uploads, id = db.tables.uploads, secrets.token_hex(16)
    remove_old(db, now)
    with db.write() as connection:
        query = select(*uploads.c["id", "person", "size"]).where(uploads.c.at.is_not(None))
        kept = connection.execute(query.order_by(uploads.c.at.desc())).all()
        going = [row.id for row in kept if row.person == sender.person][limits.KEPT_FILES - 1 :]
        if size + sum(row.size for row in kept if row.id not in going) > limits.KEPT_BYTES:
            return None
        connection.execute(uploads.delete().where(uploads.c.id.in_(going)))
        insert = uploads.insert().values(id=id)
        whose = {"person": sender.person, "tenant": sender.tenant, "task": sender.task}
        connection.execute(
            insert, {"part": 0, "at": now, "name": printable(name), "size": size, **whose}
        )
        for part, content in enumerate(parts, 1):
            connection.execute(insert, {"part": part, "content": content})
    return id


def name_of(
    db: Database, connection: Connection, sender: Sender, id: str, now: datetime
) -> str | None:
    """None if the file is another's, too old, or gone."""
    uploads = db.tables.uploads
    query = select(uploads.c.name).filter_by(id=id, part=0, person=sender.person, task=sender.task)
    name: str | None = connection.scalar(query.where(uploads.c.at > now - timing.FILE_KEPT))
    return name


def parts(db: Database, connection: Connection, id: str) -> Iterator[bytes]:
    query, part = select(db.tables.uploads.c.content).filter_by(id=id), 1
    while (content := connection.scalar(query.filter_by(part=part))) is not None:
        yield content
        part += 1


def remove_old(db: Database, now: datetime) -> None:
    _remove(db, db.tables.uploads.c.at <= now - timing.FILE_KEPT)


def remove_tenant(db: Database, tenant: str) -> None:
    _remove(db, db.tables.uploads.c.tenant == tenant)


def _remove(db: Database, which: ColumnElement[bool]) -> None:
    uploads = db.tables.uploads
    with db.read() as connection:
        ids = connection.scalars(select(uploads.c.id).where(which)).all()
    for id in ids:
        with db.write() as connection:
            connection.execute(uploads.delete().filter_by(id=id))
