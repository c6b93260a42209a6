"""`migrate` and `prune`."""

from __future__ import annotations

from datetime import timedelta
from typing import Annotated

import typer

from corral.starter.common import Json, chosen, duration_of, say, say_json
from corral.store import pruning, schema


def migrate(json: Json = False) -> None:
    """Make or upgrade Corral's tables. Its first use does the same, if it has the right to."""
    db = chosen.app.binding.db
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
    before = app.now() - timedelta(seconds=duration_of(older_than, "--older-than"))
    count = (pruning.count if dry_run else pruning.prune)(app.binding.db, before)
    if json:
        return say_json({"runs": count, "removed": not dry_run})
    return say(f"{count:,} runs {'would be' if dry_run else 'were'} removed.")
