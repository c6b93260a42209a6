"""The page of a run's changed rows, and their download."""

from dataclasses import dataclass

from starlette.responses import Response

from corral.bulk.diff.reading import Place, has_diff
from corral.bulk.diff.totals import Total
from corral.model.info import Status
from corral.ops import diffs
from corral.store import runs
from corral.web.views import common, downloads
from corral.web.visit import Visit

ROWS = 50


@dataclass(frozen=True)
class Glance:
    """What a run's own page shows of its diff, once the run has ended."""

    examples: dict[str, list[diffs.Row]]
    totals: list[Total]
    notes: list[str]


def glance(visit: Visit, run_id: str) -> Glance | None:
    """None for a run that has no diff."""
    run = visit.app.read(runs.get, run_id)
    if not has_diff(run):
        return None
    if not Status(run.status).final:
        return Glance({}, [], [])
    changes = diffs.Changes(visit.app, run)
    return Glance(changes.examples(), changes.totals(asked=False) or [], changes.notes())


def show(visit: Visit, id: str) -> Response:
    run, info = common.run_for(visit, "view", id)
    changes = diffs.Changes(visit.app, run, visit.query.get("table"))
    typed = visit.query.get("find", "").strip()
    start = Place(visit.number("record") or 0, visit.number("row") or 0)
    rows, following = (changes.search(typed), None) if typed else changes.page(start, ROWS)
    is_first = not (typed or any(start))
    return visit.page(
        "diff",
        run=info,
        subject=common.subject(visit, run),
        tables=sorted(changes.diff.tables),
        table=changes.table,
        typed=typed,
        by_key=diffs.BY_KEY,
        rows=rows,
        following=following,
        is_first=is_first,
        totals=changes.totals(asked="sums" in visit.query) if is_first else [],
        notes=changes.notes(),
    )


def download(visit: Visit, id: str) -> Response:
    run, _ = common.run_for(visit, "view", id)
    changes = diffs.Changes(visit.app, run, visit.query.get("table"))
    lines = diffs.lines(changes.diff.changes(changes.table))
    return downloads.attachment(f"changes-{run.id}.csv", lines)
