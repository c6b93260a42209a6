"""What a command says about a request while it waits for approval."""

import os
from collections.abc import Callable

from corral.api.app import App
from corral.api.run import Run
from corral.model.contract import DASHBOARD_VARIABLE
from corral.model.rows import RunRow
from corral.model.text import without_passwords
from corral.ops import approvals
from corral.starter import progress, reports
from corral.starter.common import chosen, person, warn
from corral.store import runs


def say_where(run_id: str) -> None:
    address = without_passwords(os.environ.get(DASHBOARD_VARIABLE, "").partition("?")[0])
    warn(
        "Nothing has been changed yet. Another person must approve it in the dashboard, where it "
        f"is on the overview and at {address.rstrip('/')}/runs/{run_id}"
    )
    if not address:
        warn(f"If the app mounts no dashboard, they can open one with: {chosen.command('ui')}")
    warn(f"To withdraw it: {chosen.command('cancel', run_id)}")


def introduce(app: App, run_id: str, tend: Callable[[], bool], json: bool, is_own: bool) -> None:
    """Follows the preview of a waiting request, and says where to approve it.

    If this command has made the request and nobody could approve it, it is withdrawn.
    """
    if not (run := app.read(runs.get, run_id)).awaits_approval:
        return
    if preview := run.option("preview"):
        warn(f"It needs approval. Its preview is run {preview}.")
        info = progress.follow(Run(app, preview), tend)
        if not json:  # A script reads only the real run's report.
            reports.report(app, info, json)
    if not (run := app.read(runs.get, run_id)).awaits_approval:
        return
    if why := _obstacle(app, run):
        warn(f"\nThe request can't be approved. {why}")
        if is_own:
            approvals.decide(app, person(), run.id, "withdrawn", why)
        return
    warn("")
    say_where(run.id)
    warn("This command waits for the decision. Ctrl-C ends it, and the request stays.")


def _obstacle(app: App, run: RunRow) -> str | None:
    with app.reading() as (db, connection):
        return approvals.obstacle(app, db, connection, run)
