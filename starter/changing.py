"""`modify`, `delete`, `copy` and `undo`: changes with no code, which show their work and ask."""

from dataclasses import dataclass
from typing import Annotated, Any

import typer

from corral.api.run import Run
from corral.bulk.statements.no_code import NoCode
from corral.engine import roles
from corral.model.errors import InvalidInput
from corral.model.waits import Wait, WaitKind
from corral.ops import audit, no_code, starting, undoing
from corral.starter import common, flags, previews, running
from corral.starter.common import RunId, chosen, person, run_named, say, warn
from corral.store import runs, workers
from corral.store import undo as stored

Table = Annotated[str, typer.Argument(metavar="TABLE")]
Set = Annotated[
    list[str] | None, typer.Option("--set", metavar="COLUMN=SQL", help="A new value. Repeatable.")
]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Begin without asking.")]


class _Dialog(running.Following):
    """How a command asks before it starts its run."""

    def ask(self, preview: list[str], needs: Wait | None, agreed: bool) -> None:
        """`needs` names the role that the run's worker must have."""
        self.choose_workers()
        if needs:
            self._check_workers(needs)
        for line in preview:
            self._tell(line)
        try:
            if not agreed:
                typer.confirm("Begin?", abort=True, err=True)
        except typer.Abort:
            warn("Nothing was changed. To begin without this question, give --yes.")
            raise typer.Exit(1) from None

    def _check_workers(self, needs: Wait) -> None:
        """With no worker alive, the run waits for one, as any run does."""
        with chosen.app.reading() as (db, connection):
            live, own = workers.live(db, connection), db.roles(connection)
        is_own = needs.subject == (own.login if needs.kind is WaitKind.LOGIN else own.role)
        if live.with_role(needs) or (is_own if self.works_here else not live.roles):
            return
        url = "this command's" if is_own else "that role's"
        said = (
            f"Only a worker with the role {needs.subject} may do this, and none is alive. "
            f"Start one, with {url} database URL: {self._command('worker')}"
        )
        if not self.detach:
            raise InvalidInput(f"Nothing was started. {said}")
        warn(said)

    def carry_out(self, run: Run[Any]) -> None:
        info, app = self.follow(run), chosen.app
        will_change = self.detach and not app.read(runs.get, info.id).lacks_approval
        if will_change or app.read(stored.remaining, info.id):
            again = app.read(undoing.reapplies, info.id)
            what = "apply the changes again" if again else "undo it"
            self._tell(f"\nTo {what}: {self._command('undo', info.id)}")
        self.end(info)

    def _command(self, *words: str) -> str:
        return chosen.command(*words, *["--local"] * self.local)

    def _tell(self, text: str) -> None:
        """A script reads only the id or the JSON, so then the rest goes to standard error."""
        (warn if self.json or self.detach else say)(text)


_with_dialog = flags.grouped(dialog=_Dialog)


@dataclass(kw_only=True)
class _Change:
    """The flags that `modify`, `delete` and `copy` share."""

    where: Annotated[str | None, typer.Option(metavar="SQL", help="Which rows, as in a WHERE.")] = (
        None
    )
    all_: Annotated[bool, typer.Option("--all", help="All the table's rows.")] = False
    dry_run: common.DryRun = False
    yes: Yes = False
    no_undo: Annotated[bool, typer.Option("--no-undo", help="Keep no old values.")] = False
    record: Annotated[
        list[str] | None,
        typer.Option(metavar="TABLE", help="Keep old values of only this table. Repeatable."),
    ] = None
    max_failures: Annotated[
        int | None, typer.Option(help="Stop once more rows than this have failed.")
    ] = None
    context: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="A carried value. Repeatable.")
    ] = None
    tenant: common.ForTenant = None
    priority: Annotated[str | None, typer.Option(help="high, normal or low.")] = None
    dialog: _Dialog

    def carry_out(self, change: NoCode, create: bool = False) -> None:
        if (self.where is None) != self.all_:
            both = ", not both" * self.all_
            raise InvalidInput(f"Say which rows: give --where SQL, or --all for every row{both}.")
        if self.no_undo and self.record:
            raise InvalidInput("Give --no-undo or --record, not both.")
        app = chosen.app
        options = {
            "dry_run": self.dry_run,
            "undoable": self.record or not self.no_undo,
            "max_failures": self.max_failures,
            "context": chosen.carried(flags.carried(self.context), self.tenant),
            **({} if self.priority is None else {"priority": self.priority}),
        }
        preview = previews.of_change(app, change, options, create)
        with app.reading() as (db, connection):
            login = db.roles(connection).login
        needs = Wait(kind=WaitKind.LOGIN, subject=login) if login else None
        self.dialog.ask(preview.lines, needs, self.yes or self.dry_run)
        with audit.recording(app, person()) as session:
            run = no_code.start(app, session, preview.change, options, preview.session, create)
            session.record_start(run.id)
        self.dialog.carry_out(run)


@flags.grouped(given=_with_dialog(_Change))
def modify(table: Table, set_: Set = None, *, given: _Change) -> None:
    """Set columns in a table's rows. As in: modify product --set "price = price * 1.1" --all"""
    given.carry_out(NoCode("modify", table, given.where, tuple(set_ or ())))


@flags.grouped(given=_with_dialog(_Change))
def delete(table: Table, given: _Change) -> None:
    """Delete rows of a table. As in: delete session --where "expires < '2027-01-01'" """
    given.carry_out(NoCode("delete", table, given.where))


@flags.grouped(given=_with_dialog(_Change))
def copy(
    table: Table,
    into: Annotated[str, typer.Option(metavar="TABLE", help="Columns are matched by name.")],
    create: Annotated[bool, typer.Option("--create", help="Make that table first.")] = False,
    set_: Set = None,
    *,
    given: _Change,
) -> None:
    """Copy a table's rows into another. As in: copy invoice --into archive --create --all"""
    if create and given.dry_run:
        raise InvalidInput("A dry run makes no table. Leave out --dry-run: the copy asks first.")
    given.carry_out(NoCode("copy", table, given.where, tuple(set_ or ()), into), create)


@_with_dialog
def undo(
    run: RunId,
    dry_run: common.DryRun = False,
    force: Annotated[
        bool, typer.Option("--force", help="Also overwrite values that have changed since.")
    ] = False,
    yes: Yes = False,
    *,
    dialog: _Dialog,
) -> None:
    """Take back the changes of a run that has ended. Later changes are left as they are."""
    original = run_named(run)
    lines = previews.of_undo(chosen.app, original.id, force)
    role = chosen.app.read(roles.role_for_undo, original.id)
    dialog.ask(lines, Wait(kind=WaitKind.ROLE, subject=role) if role else None, yes or dry_run)
    dialog.carry_out(starting.undo(chosen.app, person(), original.id, force=force, dry_run=dry_run))
