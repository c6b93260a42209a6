"""A run's failures and results as CSV files, streamed."""

import contextlib
import itertools
from collections.abc import AsyncIterator, Generator

from starlette.concurrency import run_in_threadpool
from starlette.responses import Response, StreamingResponse

from corral.api.run import Run
from corral.ops import exports
from corral.web.views import common
from corral.web.visit import Visit


def failures(visit: Visit, id: str) -> Response:
    run, _ = common.run_for(visit, "view", id)
    return attachment(f"failures-{run.id}.csv", exports.failures(visit.app.visible, run.id))


def results(visit: Visit, id: str) -> Response:
    run, _ = common.run_for(visit, "view", id)
    return attachment(f"results-{run.id}.csv", exports.results(Run(visit.app, run.id).results()))


def attachment(name: str, lines: Generator[str, None, None]) -> Response:
    def some() -> str:
        return "".join(itertools.islice(lines, 500))

    async def chunks(chunk: str) -> AsyncIterator[str]:
        with contextlib.closing(lines):
            while chunk:
                yield chunk
                chunk = await run_in_threadpool(some)

    # The first lines are read here, so that a refusal is a page and not a broken file.
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return StreamingResponse(chunks(exports.BOM + some()), headers=headers, media_type="text/csv")
