"""`migrate`, `prune` and `doctor`."""

from datetime import timedelta
from typing import Annotated

import typer

from corral.model.errors import InvalidInput
from corral.ops import health
from corral.ops.words import counted, duration_of, when
from corral.starter.common import Json, chosen, say_json, say_table, tell
from corral.store import pruning, schema


def migrate(json: Json = False) -> None:
    """Make or upgrade Corral's tables. Its first use does the same, if it has the right to."""
    db, version = chosen.bare_app.binding.db, schema.VERSION
    tell(json, {"version": version}, f"Corral's tables in {db} are at version {version}.")


def prune(
    older_than: Annotated[str, typer.Option(metavar="DURATION", help="Since a run ended.")] = "30d",
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count them.")] = False,
    json: Json = False,
) -> None:
    """Remove old finished runs. They can't be retried then, and their dedupe keys are free."""
    app = chosen.app
    if not older_than[-1:].isalpha():
        raise InvalidInput(f"--older-than needs a unit, as in {older_than}d or {older_than}h.")
    before = app.now() - timedelta(seconds=duration_of(older_than, "--older-than"))
    count = (pruning.count if dry_run else pruning.prune)(app.binding.db, before)
    done = f"{'Would remove' if dry_run else 'Removed'} {counted(count, 'run')}"
    tell(json, {"runs": count, "removed": not dry_run}, f"{done} that ended before {when(before)}.")


def doctor(json: Json = False) -> None:
    """Check the database, its settings and tables, Temporal, workers and runs. A fault exits 1."""
    found = list(health.findings(chosen.app))
    if json:
        say_json([{"check": name, "ok": ok, "says": says} for name, ok, says in found])
    else:
        say_table(("ok" if ok else "FAULT", name, says) for name, ok, says in found)
    raise typer.Exit(int(not all(ok for _, ok, _ in found)))
