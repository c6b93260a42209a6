"""Who started each no-code run, and what they agreed to.

On PostgreSQL a trigger writes the roles into each row, so whoever changes a row becomes its author.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import Connection, or_, select

from corral.db.database import Database
from corral.model.roles import Previewed, Roles

NO_CODE = frozenset({"corral.modify", "corral.delete", "corral.copy"})
"""The built-in tasks whose arguments are SQL."""

Stage = Literal["listed", "complete"]


@dataclass(frozen=True)
class Authorship:
    terms: str
    previewed: Previewed | None
    stage: Stage | None
    """How far a worker has got. It is kept here, since others could reset the run's own row."""
    by: Roles


def terms(task: str, args: str, context: str | None, options: Mapping[str, Any]) -> str:
    """All that decides what a run writes. Its pace may still be adjusted."""
    fixed = [options.get(name) or False for name in ("dry_run", "undoable")]
    return json.dumps([task, args, context, *fixed])


def add(
    db: Database, connection: Connection, run_id: str, agreed: str, previewed: Previewed | None
) -> None:
    stored = previewed and json.dumps(vars(previewed))
    row = {"run_id": run_id, "terms": agreed, "previewed": stored}
    connection.execute(db.insert(db.tables.authors, unless=["run_id"]), row)


def get(db: Database, connection: Connection, run_id: str) -> Authorship | None:
    row = connection.execute(select(db.tables.authors).filter_by(run_id=run_id)).first()
    if row is None:
        return None
    try:
        previewed = Previewed(**json.loads(row.previewed)) if row.previewed else None
    except (TypeError, ValueError):  # Corral did not write it.
        return None
    return Authorship(row.terms, previewed, row.stage, Roles(row.login, row.role))


def advance(db: Database, connection: Connection, run_id: str, stage: Stage) -> None:
    """Skips another login's row, since the trigger would record this login as its author."""
    table, login = db.tables.authors, db.roles(connection).login
    own = table.c.run_id == run_id, or_(table.c.login.is_(None), table.c.login == login)
    connection.execute(table.update().where(*own).values(stage=stage))


def of_old_values(db: Database, connection: Connection, run_id: str) -> list[str]:
    """The roles that wrote those of a run's old values that have yet to be restored."""
    table = db.tables.old_values
    wanted = table.c.run_id == run_id, table.c.remaining > 0, table.c.role.is_not(None)
    return sorted(connection.scalars(select(table.c.role).where(*wanted).distinct()))


def of_list(db: Database, connection: Connection, run_id: str) -> str | None:
    """The role that wrote the first page of a run's list."""
    query = select(db.tables.pages.c.role).filter_by(run_id=run_id, first=0)
    role: str | None = connection.scalar(query)
    return role
