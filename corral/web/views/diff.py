"""The page of a run's changed rows, and their download."""

from starlette.responses import Response

from corral.bulk.diff.reading import Place
from corral.ops import diffs
from corral.web.views import common, downloads
from corral.web.visit import Visit

ROWS = 50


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
    return downloads._download(f"changes-{run.id}.csv", lines)
