"""What the commands share: the app, options of the same meaning, and safe output."""

import contextlib
import functools
import json
import os
import re
import shlex
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import typer
from pydantic_core import to_jsonable_python

from corral.api.app import App
from corral.api.run import Run
from corral.db.database import masked
from corral.db.opening import open_database
from corral.model.errors import InvalidInput
from corral.model.text import printable
from corral.ops import exports, selection
from corral.ops.audit import Actor, login
from corral.processes.loading import load
from corral.store.searches import Search
from corral.tasks import tenants
from corral.values.codec import Codec


class Chosen:
    """The app that the command works on."""

    spec: str | None = None
    """What worker processes load."""
    database: str | None = None
    """The URL that was given in place of an app."""

    _given: Sequence[str] = ()
    _usual_tenant: Mapping[str, Any] = {}

    def choose(self, app: str | None, database: str | None, *, needs_tasks: bool) -> None:
        """The URL reaches workers through the environment, where other users can't read it."""
        if app and database:
            raise InvalidInput("Give --app or --database, not both. An app names its own database.")
        given = {"--app": app, "--database": database and masked(database)}
        self._given = [word for pair in given.items() if pair[1] for word in map(str, pair)]
        self.spec, self.database = app or os.environ.get("CORRAL_APP"), database
        if not (self.spec or database or needs_tasks):
            self.database = os.environ.get("CORRAL_DATABASE_URL")
        if self.database:
            self.spec, os.environ["CORRAL_DATABASE_URL"] = "corral.starter.bare:app", self.database

    def command(self, *words: str) -> str:
        """Another command on the same app, ready to be pasted."""
        return shlex.join(["corral", *self._given, *words])

    @functools.cached_property
    def app(self) -> App:
        """The app, once its database is known to exist. A wrong relative path must not make one."""
        self.bare_app.binding.unprepared.check_exists()
        return self.bare_app

    @functools.cached_property
    def bare_app(self) -> App:
        if self.database:
            open_database(self.database)  # A bad URL is no fault of the module that is loaded.
        with contextlib.redirect_stdout(sys.stderr):  # what the app prints must not spoil --json
            app = load(self.spec)
        # A default, or a value that the app sets as it is imported, must not confine an operator.
        with contextlib.suppress(LookupError):
            if (variable := app.registry.tenant) and variable.get() is not None:
                self._usual_tenant = {variable.name: variable.get()}
                variable.set(None)
        return app

    @functools.cached_property
    def stack(self) -> contextlib.ExitStack:
        """It is closed when the command ends."""
        return contextlib.ExitStack()

    def confine(self, tenant: str | None) -> None:
        """From now on, the command reaches only this tenant's runs, lines and schedules."""
        self.confine_to(None if tenant is None else tenants.text(_tenant_in(tenant)))

    def confine_to(self, name: str | None) -> None:
        """The same for a tenant's name as it is stored, and not as it was typed."""
        if name is not None:
            if not self.database:  # With no app, the stored runs say whose they are.
                self._tenant_variable()
            self.stack.enter_context(tenants.chosen(self.app.registry, name))

    def carried(self, context: dict[str, Any] | None, tenant: str | None) -> dict[str, Any] | None:
        """The carried values for a start, from --context and --tenant."""
        given = dict(context or {})
        if tenant is not None:
            if (name := self._tenant_variable()) in given:
                raise InvalidInput(f"Give --tenant or --context {name}=..., not both.")
            given[name] = _tenant_in(tenant)
            tenants.text(given[name])
        return {**self._usual_tenant, **given} or None

    def _tenant_variable(self) -> str:
        if variable := self.app.registry.tenant:
            return variable.name
        raise InvalidInput(
            "--tenant needs the app that sets the tenant for its work. Give it with --app."
            if self.database
            else "--tenant does not apply, since the app has no tenants. They come with "
            "App(tenant=...). For any other carried value, a start takes --context."
        )


chosen = Chosen()


def _tenant_in(typed: str) -> object:
    """It is text, unless it is a whole number as Python prints one, or JSON in double quotes."""
    is_json = re.fullmatch(r'0|-?[1-9][0-9]{0,199}|".*"', typed)
    return Codec(Any, "--tenant").parse(typed) if is_json else typed


def person() -> Actor:
    return Actor(login(), "command line")


def run_named(name: str) -> Run[Any]:
    """A line's workflow id means the job that the line is on."""
    return Run(chosen.app, selection.named(chosen.app, name).run.id)


def task_names(context: typer.Context, incomplete: str) -> list[str]:
    """For shell completion."""
    with contextlib.suppress(Exception):
        app = load(context.find_root().params.get("app") or os.environ.get("CORRAL_APP"))
        return [task.name for task in app.registry if task.name.startswith(incomplete)]
    return []


AppOption = Annotated[
    str | None, typer.Option(metavar="FILE.py|MODULE:NAME", help="The app. Default: CORRAL_APP.")
]
DatabaseOption = Annotated[
    str | None, typer.Option(metavar="URL", help="A database to work on with no app.")
]
RUN_HELP = "Its id, a unique start of that, or a workflow's id from Temporal's UI."
Json = Annotated[bool, typer.Option("--json", help="Report as JSON.")]
Local = Annotated[bool, typer.Option("--local", help="Use the embedded Temporal server.")]
RunId = Annotated[str, typer.Argument(metavar="RUN", help=RUN_HELP)]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Report changes, keep none.")]
ForTenant = Annotated[str | None, typer.Option(help="The tenant that the run is for.")]
OfTenant = Annotated[str | None, typer.Option(help="Only what is this tenant's.")]


@dataclass
class Filters:
    """The flags that choose runs, for `list`, `prune` and the commands that steer."""

    task: Annotated[
        str | None, typer.Option(help="Runs of this task.", autocompletion=task_names)
    ] = None
    status: Annotated[list[str] | None, typer.Option(help="Runs in this status. Repeatable.")] = (
        None
    )
    queue: Annotated[str | None, typer.Option(help="Jobs of this queue.")] = None
    key: Annotated[str | None, typer.Option(help="Jobs with this key.")] = None
    tenant: OfTenant = None
    schedule: Annotated[str | None, typer.Option(help="Runs of this schedule.")] = None
    due_after: Annotated[
        str | None, typer.Option(metavar="TIME", help="Runs due at or after it.")
    ] = None
    due_before: Annotated[str | None, typer.Option(metavar="TIME", help="Runs due before it.")] = (
        None
    )
    finished_after: Annotated[
        str | None, typer.Option(metavar="TIME", help="Runs that ended at or after it.")
    ] = None
    finished_before: Annotated[
        str | None, typer.Option(metavar="TIME", help="Runs that ended before it.")
    ] = None

    def search(self) -> Search:
        """With a tenant, it also confines the rest of the command."""
        for name, value in vars(self).items():
            if value == "" and name != "key":  # as from a shell variable that is not set
                raise InvalidInput(f"--{name.replace('_', '-')} is empty. Give it a value.")
        chosen.confine(self.tenant)
        return selection.filter_of(chosen.app, vars(self) | {"tenant": chosen.app.tenant()})


def say(text: str = "") -> None:
    print(printable(text), flush=True)


def warn(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def say_json(value: Any) -> None:
    print(json.dumps(to_jsonable_python(value, inf_nan_mode="strings"), indent=2), flush=True)


def say_json_list(values: Iterable[Any]) -> None:
    """An element on each line, so that a long list is never held in memory."""
    print("[", end="")
    for place, value in enumerate(values):
        print("," * bool(place), json.dumps(exports.plain(value)), sep="\n  ", end="")
    print("\n]", flush=True)


def tell(as_json: bool, value: Any, text: str) -> None:
    say_json(value) if as_json else say(text)


def say_table(rows: Iterable[Sequence[str]]) -> None:
    """The last column is not padded, so it may be long."""
    cells = [[" ".join(printable(cell).split()) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        say("  ".join(map(str.ljust, row, widths)).rstrip())
