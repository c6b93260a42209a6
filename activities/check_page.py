"""Says whether a person may have a workflow's page open in Temporal's UI.

The page's buttons act on one execution, and do nothing once that has continued as new. A page asks
for the workflow's details as it opens. Temporal sends that query to the worker that has the
workflow in memory, and this is a local activity, so it runs in the same worker.
"""

from __future__ import annotations

import time

from temporalio import activity

from corral.model import timing

_closing: dict[str, float] = {}
"""By execution, when its page is taken to be closed again."""


def page_opened(execution: str) -> None:
    now = time.monotonic()
    _closing[execution] = now + timing.UI_PAGE_OPEN
    for each, closes in list(_closing.items()):
        if closes < now:
            _closing.pop(each, None)


@activity.defn
async def check_page(execution: str) -> float:
    """For how many more seconds the execution's page counts as open."""
    return max(0.0, _closing.get(execution, 0.0) - time.monotonic())
