"""Keeps those who may write Corral's tables from gaining a worker's rights.

The SQL of a no-code run is run only by a worker that logs in as its author. `SET ROLE` would not
do, since that SQL could take it back. A stored list of keys and old values are used only by a
worker of the role that wrote them.
"""

from __future__ import annotations

import json

from sqlalchemy import Connection

from corral.db.database import Database
from corral.model.roles import Previewed, Refused
from corral.model.rows import RunRow
from corral.model.waits import Wait, WaitKind
from corral.store import authors, undo
from corral.tasks.registry import Registry


class OtherRole(Exception):
    """The run must be left to a worker with another role."""

    def __init__(self, kind: WaitKind, role: str) -> None:
        self.wait = Wait(kind=kind, subject=role)


def admit(
    registry: Registry, db: Database, connection: Connection, run: RunRow
) -> Previewed | None:
    """Raises `OtherRole` or `Refused`, unless this worker may work on `run` as it was just read.

    Returns the session of the run's preview, if it had one.
    """
    if not _lists_for_itself(registry, run):
        return None
    own, previewed = db.roles(connection), None
    if run.task in authors.NO_CODE:
        previewed = _agreed(run, authors.get(db, connection, run.id), own.login)
    if run.task == undo.UNDO:
        if run.step:
            raise Refused("The undo's row was changed by other means. Start it anew.")
        original = json.loads(run.args)["run"]
        if run.total is None:
            _require(role_for_undo(db, connection, original), own.role)
        found = authors.get(db, connection, run.id) or authors.get(db, connection, original)
        if found and (previewed := found.previewed):
            _require(found.by.role, own.role)
    if run.total:
        _require(authors.of_list(db, connection, run.id), own.role)
    return previewed


def _lists_for_itself(registry: Registry, run: RunRow) -> bool:
    """A caller may supply a handler's list, but only a worker makes a statement's or an undo's."""
    definition = registry.by_name.get(run.task)
    return definition is not None and definition.mode != "handler"


def _require(role: str | None, own: str | None) -> None:
    """What was stored before Corral noted roles has none, and any worker may use it."""
    if role and role != own:
        raise OtherRole(WaitKind.ROLE, role)


def _agreed(run: RunRow, found: authors.Authorship | None, login: str | None) -> Previewed | None:
    terms = authors.terms(run.task, run.args, run.context, json.loads(run.options))
    if found is None or found.terms != terms or run.step:
        raise Refused(
            f"The database has no record that anybody started {run.task} with these arguments and "
            "options, so the run was written or changed by other means. Start it anew."
        )
    if found.stage == "complete" or (found.stage == "listed" and run.total is None):
        raise Refused("The run was set back to a point that it had passed. Start it anew.")
    if found.by.login and found.by.login != login:
        raise OtherRole(WaitKind.LOGIN, found.by.login)
    return found.previewed


def role_for_undo(db: Database, connection: Connection, run_id: str) -> str | None:
    """The role that a worker must have to undo a run, if it needs a certain one."""
    found = authors.of_old_values(db, connection, run_id)
    if len(found) > 1:
        raise Refused(
            f"The old values of run {run_id} were written by the roles {', '.join(found)}, and a "
            "worker restores only those of its own. If you trust them all, run this as the "
            "workers' role: UPDATE corral_data.old_values SET role = role "
            f"WHERE run_id = '{run_id}'"
        )
    return found[0] if found else None


def check_page(registry: Registry, run: RunRow, role: str | None, own: str | None) -> None:
    """`role` has written a page of the run's list, and `own` is this worker's."""
    if role and role != own and _lists_for_itself(registry, run):
        raise Refused(f"The role {role} has changed the run's list. Start the run anew.")


def note_listing(
    db: Database, connection: Connection, run: RunRow, previewed: Previewed | None
) -> None:
    """Call it in the transaction that completes the run's list."""
    if run.task in authors.NO_CODE:
        authors.advance(db, connection, run.id, "listed")
    elif previewed:  # An undo keeps the preview's settings, since it can be undone too.
        authors.add(db, connection, run.id, "", previewed)
