"""`migrate`, `prune` and `doctor`."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Annotated

import typer

from corral.model.errors import InvalidInput
from corral.model.text import shorten
from corral.ops import health, needs, pruning
from corral.ops.findings import Check
from corral.ops.words import counted, duration_of, when
from corral.starter import flags
from corral.starter.common import Filters, Json, Local, chosen, say_json, say_table, tell, warn
from corral.store import schema, searches
from corral.store.pruning import Pruning
from corral.store.searches import Search

_FINDINGS = 10  # `doctor` prints so many for each check, and counts the rest.
_CHARACTERS = 500


def migrate(json: Json = False) -> None:
    """Make or upgrade Corral's tables. Callers and workers do the same, if they have the right."""
    db = chosen.bare_app.binding.db
    schema.finish(db)
    version = str(schema.check(db).version)
    tell(json, {"version": version}, f"Corral's tables in {db} are at version {version}.")


@flags.grouped(filters=Filters)
def prune(
    older_than: Annotated[
        str | None,
        typer.Option(metavar="DURATION", help="Since a run ended. Default: 30d, if no filter."),
    ] = None,
    *,
    filters: Filters,
    all_tenants: Annotated[
        bool, typer.Option("--all-tenants", help="With --key: that key of every tenant.")
    ] = False,
    keep_histories: Annotated[
        bool, typer.Option("--keep-histories", help="With a filter: leave Temporal alone.")
    ] = False,
    local: Local = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count them.")] = False,
    json: Json = False,
) -> None:
    """Remove finished runs, by age or by a filter. A filter also erases their workflows' histories.

    They can't be retried or undone then, and their dedupe keys are free.
    """
    app, which = chosen.app, filters.search()
    is_anybodys = which.key is not None and which.tenant is None and not all_tenants
    if is_anybodys and (app.registry.tenant or app.read(searches.has_tenants)):
        raise InvalidInput(
            f"Each tenant has its own key {which.key!r}. Say whose is meant with --tenant, or "
            "add --all-tenants."
        )
    is_filtered, now = which != Search(), app.now()
    age = older_than if is_filtered or older_than is not None else "30d"
    if age is not None and not age[-1:].isalpha():
        raise InvalidInput(f"--older-than needs a unit, as in {age or 30}d or {age or 30}h.")
    before = None if age is None else now - timedelta(seconds=duration_of(age, "--older-than"))
    wanted = Pruning(now, before, which if is_filtered else None)
    if dry_run:
        outcome = pruning.forecast(app, wanted)
    else:
        outcome = pruning.prune(app, wanted, histories=not keep_histories, local=local)
    said = f"{'Would remove' if dry_run else 'Removed'} {counted(outcome.runs, 'run')}"
    said += f" that ended before {when(before)}" if before else ""
    if outcome.histories is not None:
        said += f", and the histories of {counted(outcome.histories, 'workflow execution')}"
    tell(json, {**vars(outcome), "removed": not dry_run}, f"{said}.")
    for why, count in outcome.left.items():
        warn(f"{counted(count, 'matching run')} left: {why}.")
    if outcome.unadopted:
        warn(
            f"Not looked at: {counted(outcome.unadopted, 'run')} from before the app had tenants. "
            "A real prune with --app gives them their tenant, unless a worker is at work on them."
        )
    is_short = outcome.unadopted or (outcome.left and before is None)
    raise typer.Exit(int(bool(is_short) and not dry_run))


def doctor(json: Json = False) -> None:
    """Check the database, its settings and tables, Temporal, workers and runs. A fault exits 1."""
    found = list(health.checks(chosen.app))
    if json:
        say_json([{"check": c.name, "ok": c.ok, "state": c.state, "says": c.says} for c in found])
    else:
        say_table(row for check in found for row in _rows(check))
    raise typer.Exit(int(not all(check.ok for check in found)))


def _rows(check: Check) -> Iterator[tuple[str, str, str]]:
    state, lines = "FAULT" if not check.ok else check.state, check.says.splitlines()
    for line in lines[:_FINDINGS]:
        yield state, check.name, shorten(line, _CHARACTERS) if check.name in needs.CHECKS else line
    if rest := lines[_FINDINGS:]:
        yield state, check.name, f"With --json, it lists {len(rest):,} more."
