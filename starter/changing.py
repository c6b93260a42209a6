"""`modify`, `delete`, `copy` and `undo`: changes with no code, which show their work and ask."""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated, Any

import typer

from corral.api.run import Run
from corral.bulk.statements.no_code import NoCode
from corral.engine import roles
from corral.model.errors import InvalidInput
from corral.model.info import RunInfo, Status
from corral.model.waits import Wait, WaitKind
from corral.ops import audit, no_code
from corral.starter import previews, running
from corral.starter.common import Json, Local, RunId, chosen, person, run_named, say, warn
from corral.store import undo as stored
from corral.store import workers

Table = Annotated[str, typer.Argument(metavar="TABLE")]
Where = Annotated[str | None, typer.Option(metavar="SQL", help="Which rows, as in a WHERE.")]
All = Annotated[bool, typer.Option("--all", help="All the table's rows.")]
Set = Annotated[
    list[str] | None, typer.Option("--set", metavar="COLUMN=SQL", help="A new value. Repeatable.")
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Report changes, keep none.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Begin without asking.")]
NoUndo = Annotated[bool, typer.Option("--no-undo", help="Keep no old values.")]
Record = Annotated[
    list[str] | None,
    typer.Option(metavar="TABLE", help="Keep old values of only this table. Repeatable."),
]
MaxFailures = Annotated[int | None, typer.Option(help="Stop once more rows than this have failed.")]
Detach = Annotated[bool, typer.Option("--detach", help="Print the run's id and exit.")]


def modify(
    table: Table,
    set_: Set = None,
    where: Where = None,
    all_: All = False,
    dry_run: DryRun = False,
    yes: Yes = False,
    no_undo: NoUndo = False,
    record: Record = None,
    max_failures: MaxFailures = None,
    context: running.Carried = None,
    detach: Detach = False,
    local: Local = False,
    json: Json = False,
) -> None:
    """Set columns in a table's rows. As in: modify product --set "price = price * 1.1" --all"""
    change = NoCode("modify", table, _where(where, all_), tuple(set_ or ()))
    options = _options(dry_run, no_undo, record, max_failures, context)
    _change(change, options, _Manner(yes or dry_run, detach, local, json))


def delete(
    table: Table,
    where: Where = None,
    all_: All = False,
    dry_run: DryRun = False,
    yes: Yes = False,
    no_undo: NoUndo = False,
    record: Record = None,
    max_failures: MaxFailures = None,
    context: running.Carried = None,
    detach: Detach = False,
    local: Local = False,
    json: Json = False,
) -> None:
    """Delete rows of a table. As in: delete session --where "expires < '2027-01-01'" """
    change = NoCode("delete", table, _where(where, all_))
    options = _options(dry_run, no_undo, record, max_failures, context)
    _change(change, options, _Manner(yes or dry_run, detach, local, json))


def copy(
    table: Table,
    into: Annotated[str, typer.Option(metavar="TABLE", help="Columns are matched by name.")],
    create: Annotated[bool, typer.Option("--create", help="Make that table first.")] = False,
    set_: Set = None,
    where: Where = None,
    all_: All = False,
    dry_run: DryRun = False,
    yes: Yes = False,
    no_undo: NoUndo = False,
    record: Record = None,
    max_failures: MaxFailures = None,
    context: running.Carried = None,
    detach: Detach = False,
    local: Local = False,
    json: Json = False,
) -> None:
    """Copy a table's rows into another. As in: copy invoice --into archive --create --all"""
    if create and dry_run:
        raise InvalidInput("A dry run makes no table. Leave out --dry-run: the copy asks first.")
    change = NoCode("copy", table, _where(where, all_), tuple(set_ or ()), into)
    options = _options(dry_run, no_undo, record, max_failures, context)
    _change(change, options, _Manner(yes or dry_run, detach, local, json), create)


def undo(
    run: RunId,
    dry_run: DryRun = False,
    force: Annotated[
        bool, typer.Option("--force", help="Also overwrite values that have changed since.")
    ] = False,
    yes: Yes = False,
    detach: Detach = False,
    local: Local = False,
    json: Json = False,
) -> None:
    """Take back the changes of a run that has ended. Later changes are left as they are."""
    original, manner = run_named(run), _Manner(yes or dry_run, detach, local, json)
    lines = previews.of_undo(chosen.app, original.id, force)
    with chosen.app.reading() as (db, connection):
        role = roles.role_for_undo(db, connection, original.id)
    manner.ask(lines, Wait(kind=WaitKind.ROLE, subject=role) if role else None)
    manner.carry_out(lambda session: original.undo(force=force, dry_run=dry_run, session=session))


def _where(where: str | None, all_: bool) -> str | None:
    if (where is None) != all_:
        both = ", not both" * all_
        raise InvalidInput(f"Say which rows: give --where SQL, or --all for every row{both}.")
    return where


def _options(
    dry_run: bool,
    no_undo: bool,
    record: list[str] | None,
    max_failures: int | None,
    context: list[str] | None,
) -> dict[str, Any]:
    if no_undo and record:
        raise InvalidInput("Give --no-undo or --record, not both.")
    return {
        "dry_run": dry_run,
        "undoable": record or not no_undo,
        "max_failures": max_failures,
        "context": running.carried(context),
    }


def _change(change: NoCode, options: dict[str, Any], manner: _Manner, create: bool = False) -> None:
    app = chosen.app
    preview = previews.of_change(app, change, options, create)
    with app.reading() as (db, connection):
        login = db.roles(connection).login
    manner.ask(preview.lines, Wait(kind=WaitKind.LOGIN, subject=login) if login else None)
    manner.carry_out(
        lambda session: no_code.start(
            app, session, preview.change, options, preview.session, create
        )
    )


class _Manner:
    """How a command asks, and how it follows its run."""

    def __init__(self, agreed: bool, detach: bool, local: bool, json: bool) -> None:
        self._agreed, self._detach, self._local, self._json = agreed, detach, local, json
        self._tell = warn if json or detach else say  # A script reads only the id or the JSON.

    def ask(self, preview: list[str], needs: Wait | None) -> None:
        """`needs` names the role that the run's worker must have."""
        self._works_here = not self._detach and running.is_embedded(chosen.app, self._local)
        if needs:
            self._check_workers(needs)
        for line in preview:
            self._tell(line)
        try:
            if not self._agreed:
                typer.confirm("Begin?", abort=True, err=True)
        except typer.Abort:
            warn("Nothing was changed. To begin without this question, give --yes.")
            raise typer.Exit(1) from None

    def _check_workers(self, needs: Wait) -> None:
        """With no worker alive, the run waits for one, as any run does."""
        with chosen.app.reading() as (db, connection):
            live, own = workers.live(db, connection), db.roles(connection)
        is_own = needs.subject == (own.login if needs.kind is WaitKind.LOGIN else own.role)
        if live.with_role(needs) or (is_own if self._works_here else not live.roles):
            return
        worker = chosen.command("worker", *["--local"] * self._local)
        url = "this command's" if is_own else "that role's"
        said = (
            f"Only a worker with the role {needs.subject} may do this, and none is alive. "
            f"Start one, with {url} database URL: {worker}"
        )
        if not self._detach:
            raise InvalidInput(f"Nothing was started. {said}")
        warn(said)

    def carry_out(self, start: Callable[[audit.Recording], Run[Any]]) -> None:
        app = chosen.app
        with audit.recording(app, person()) as session:
            run = start(session)
            session.record_start(run.id)
        info = running.finish(app, run, self._works_here, self._detach, self._json)
        if advice := self._advice(info):
            self._tell(advice)
        raise typer.Exit(int(not self._detach and info.status is not Status.COMPLETE))

    def _advice(self, info: RunInfo) -> str | None:
        with chosen.app.reading() as (db, connection):
            if not self._detach and not stored.remaining(db, connection, info.id):
                return None
        command = chosen.command("undo", info.id, *["--local"] * self._local)
        return f"\nTo undo it: {command}"
