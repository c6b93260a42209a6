"""Reads and updates single runs. Statements are built once, since that costs more than a call."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    Executable,
    Select,
    Table,
    Update,
    bindparam,
    exists,
    or_,
    select,
    text,
)

from corral.db.caching import per_database
from corral.db.database import Database
from corral.model.errors import RunNotFound
from corral.model.rows import RunRow
from corral.model.text import printable, shorten
from corral.model.transitions import Transition


class Fenced(Exception):
    """The row has changed since it was read or claimed, or the run is paused. Look again."""


@per_database
def _by_id(db: Database, lock: bool) -> Executable:
    query = select(db.tables.runs).where(db.tables.runs.c.id == bindparam("id"))
    return query.with_for_update() if lock else query


def get(db: Database, connection: Connection, run_id: str, *, lock: bool = False) -> RunRow:
    shown = shorten(printable(str(run_id)), 60)
    found = connection.execute(_by_id(db, lock), {"id": shown}).first()
    if found is None:
        raise RunNotFound(
            f"There is no run {shown}. Check its id in `corral list`. Its start "
            "may also be uncommitted or rolled back, or it was pruned."
        )
    return RunRow(**found._asdict())


def fetch(connection: Connection, query: Select[Any]) -> list[RunRow]:
    return [RunRow(**row) for row in connection.execute(query).mappings()]


def is_not_behind_a_head(db: Database) -> ColumnElement[bool]:
    """A condition on runs: no other run of the same workflow has begun."""
    runs, head = db.tables.runs, db.tables.runs.alias()
    has_head = exists().where(head.c.workflow == runs.c.workflow, head.c.stage == text("'head'"))
    return or_(runs.c.stage == "head", ~has_head)


@functools.cache
def _update(table: Table, returning: bool, *key: str) -> Update:
    matched = table.update().where(*(table.c[name] == bindparam(f"its_{name}") for name in key))
    return matched.returning(table) if returning else matched


def updating(
    table: Table, columns: Mapping[str, Any], match: Mapping[str, Any], *, returning: bool = False
) -> tuple[Update, dict[str, Any]]:
    """What to execute to set `columns` in the rows that have the values of `match`."""
    given = {f"its_{name}": value for name, value in match.items()}
    return _update(table, returning, *match), {**columns, **given}


def change(
    db: Database,
    connection: Connection,
    run: RunRow,
    transition: Transition | None = None,
    **columns: Any,
) -> None:
    """Updates `run` if it is still as it was read. No handler under way can commit afterwards."""
    columns = {**columns, **(transition.of(run) if transition else {}), "epoch": run.epoch + 1}
    as_read = {"seq": run.seq, "epoch": run.epoch}
    if not connection.execute(*updating(db.tables.runs, columns, as_read)).rowcount:
        raise Fenced
    for name, value in columns.items():
        setattr(run, name, value)


def annotate(db: Database, connection: Connection, run: RunRow, **columns: Any) -> None:
    """Sets columns that no claim depends on."""
    connection.execute(*updating(db.tables.runs, columns, {"seq": run.seq}))
    for name, value in columns.items():
        setattr(run, name, value)


def set_parent(db: Database, connection: Connection, run_id: str, parent: str) -> bool:
    """False if the run has a parent already."""
    orphan = db.tables.runs.update().filter_by(id=run_id, parent=None)
    return bool(connection.execute(orphan.values(parent=parent)).rowcount)


def remove(db: Database, connection: Connection, run_id: str) -> None:
    connection.execute(db.tables.runs.delete().filter_by(id=run_id))


def has_children(db: Database, connection: Connection, run_id: str) -> bool:
    query = select(db.tables.runs.c.seq).filter_by(parent=run_id).limit(1)
    return connection.scalar(query) is not None
