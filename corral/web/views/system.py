"""The workers, and the health of the set-up."""

from starlette.responses import Response

from corral.store.workers import listed
from corral.web.views import common
from corral.web.visit import Visit


def workers(visit: Visit) -> Response:
    return visit.page(
        "workers",
        workers=visit.app.read(listed),
        tasks=visit.visible(task.name for task in visit.app.registry),
        findings=common.findings(visit),
    )
