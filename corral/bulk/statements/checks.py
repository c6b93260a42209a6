"""What must hold before a statement is started, and again before its list is taken."""

from __future__ import annotations

from typing import Any

from sqlalchemy import Connection, event
from sqlalchemy.orm import ORMExecuteState, Session

from corral.bulk.statements.functions import check_functions
from corral.bulk.statements.independence import reading
from corral.bulk.statements.parts import NotAccepted, refusing
from corral.bulk.statements.ranged import Ranged
from corral.bulk.undo.recording import check_tables
from corral.db.database import Database
from corral.db.internals import dml
from corral.db.rows.access import Rows
from corral.model.errors import InvalidInput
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
            ranged = checked(rows, statement, undoable, db.engine.get_execution_options())
            check_functions(rows, ranged.parts, ranged.verdict, every_row=False)
    except NotAccepted:
        # The app's hooks may give the run a schema, a role or a tenant that this connection lacks.
        if not (registry.arounds or registry.carry or db.engine.dispatch.begin):
            raise


class _Seen(Exception):
    """Stops a statement after the app's hooks have seen it, and before it runs."""


def check_hooks(rows: Rows, session: Session, ranged: Ranged) -> None:
    """Refuses hooks that do more than narrow the rows, since the keys are listed without them."""
    if not session.dispatch.do_orm_execute:
        return
    statement, options = ranged.parts.having(ranged.verdict.rechecked), ranged.parts.options
    if (hooked := _as_hooked(session, statement)) is statement:
        return
    if ranged.reads_other_models and len(dml.options(hooked)) > len(dml.options(statement)):
        raise InvalidInput(
            "A do_orm_execute hook adds options to this statement, such as loader criteria. "
            "They would also apply to the subquery or join in its WHERE, so Corral can't list "
            "its rows. Write a bulk handler over a select with that WHERE."
        )
    with refusing(), rows.planner.planning():
        added = rows.planner.plan(hooked, options).reads - ranged.verdict.plan.reads
    if read := min(ranged.verdict.reach.written.intersection(added), default=None):
        raise reading(rows, read, "The criteria that a do_orm_execute hook adds read")


def _as_hooked(session: Session, statement: Any) -> Any:
    def stop(state: ORMExecuteState) -> None:
        if state.statement.is_dml:  # A hook may run a query of its own.
            raise _Seen(state.statement)

    event.listen(session, "do_orm_execute", stop)
    try:
        session.execute(statement)
    except _Seen as seen:
        return seen.args[0]
    finally:
        event.remove(session, "do_orm_execute", stop)
    return statement
