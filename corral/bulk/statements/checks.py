"""What must hold before a statement is started, and again before its list is taken."""

from __future__ import annotations

from typing import Any

from sqlalchemy import Connection

from corral.bulk.statements.parts import NotAccepted
from corral.bulk.statements.ranged import Ranged
from corral.bulk.undo.recording import check_tables
from corral.db.database import Database
from corral.db.rows.access import Rows
from corral.tasks.definition import Definition
from corral.tasks.registry import Registry


def checked(rows: Rows, statement: Any, undoable: Any, options: Any = None) -> Ranged:
    ranged = Ranged(rows, statement, options)
    check_tables(rows.catalog, undoable, ranged.parts.target)
    return ranged


def statement_of(definition: Definition, args: str) -> Any:
    return definition.fn(**definition.signature.read(args))


def check_start(
    registry: Registry, db: Database, connection: Connection, statement: Any, undoable: Any
) -> None:
    """`connection` may be the caller's, so a refusal leaves its transaction as it was."""
    rows = db.rows(connection)
    try:
        with connection.begin_nested():
            checked(rows, statement, undoable, db.engine.get_execution_options())
    except NotAccepted:
        # The app's hooks may give the run a schema, a role or a tenant that this connection lacks.
        if not (registry.arounds or registry.carry or db.engine.dispatch.begin):
            raise
