"""The workers, and the health of the set-up."""

from starlette.responses import Response

from corral.store import overview
from corral.store import workers as signed_in
from corral.web.views import common
from corral.web.visit import Visit


def workers(visit: Visit) -> Response:
    with visit.app.reading() as (db, connection):
        found, alive = overview.workers(db, connection), signed_in.live(db, connection).tasks
    return visit.page(
        "workers",
        workers=sorted(
            ((id in alive, each) for id, each in found.items()),
            key=lambda pair: (not pair[0], pair[1].name),
        ),
        tasks=visit.visible(task.name for task in visit.app.registry),
        findings=common.findings(visit),
    )
