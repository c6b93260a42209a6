"""`migrate` and `prune`."""

from __future__ import annotations

from datetime import timedelta
from typing import Annotated

import typer

from corral.model.errors import InvalidInput
from corral.starter.common import Json, chosen, counted, duration_of, say, say_json, when
from corral.store import pruning, schema


def migrate(json: Json = False) -> None:
    """Make or upgrade Corral's tables. Its first use does the same, if it has the right to."""
    db = chosen.bare_app.binding.db
    if json:
        return say_json({"version": schema.VERSION})
    return say(f"Corral's tables in {db} are at version {schema.VERSION}.")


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
    if json:
        return say_json({"runs": count, "removed": not dry_run})
    verb = "Would remove" if dry_run else "Removed"
    return say(f"{verb} {counted(count, 'run')} that ended before {when(before)}.")
