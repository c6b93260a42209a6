"""One run's page."""

import json
from typing import Any

from starlette.responses import Response

from corral.model import options
from corral.model.info import RunInfo
from corral.model.rows import RunRow
from corral.ops import details, steering
from corral.ops.progress import Pace
from corral.ops.words import counted
from corral.store import events, failure_groups, outcomes
from corral.store.searches import Search
from corral.web import guards, task_forms
from corral.web.views import actions, common
from corral.web.visit import Visit

_RELATED = 10


def show(visit: Visit, id: str) -> Response:
    app = visit.app
    run, info = common.run_for(visit, "view", id)
    subject, temporal = common.subject(visit, run), details.temporal_address(app, run)
    with app.reading() as (db, connection):
        history = events.latest(db, connection, run.id, 20)
    started, more = common.search(visit, Search(parent=run.id), _RELATED)
    is_preview = info.changes is not None
    return visit.page(
        "run",
        run=info,
        now=app.now(),
        subject=subject,
        is_known=run.task in app.registry.by_name,
        verbs=[
            (verb.name, verb.name == "cancel" or bool(actions.asks(visit, run, verb.name)))
            for verb in steering.offered(run, info)
            if visit.may(verb.name, subject)
        ],
        pace=Pace.of(info, visit.site.meters.rate(info) or details.usual_rate(app, run, info)),
        awaited=actions.awaited(run),
        message=actions.asks(visit, run, "send"),
        groups=failure_groups.commonest(app.binding.db, info, 10),
        result=json.loads(run.result or "null"),
        has_results=info.done and not is_preview and details.settings(app, run).keep_results,
        items=_next_items(visit, run, info),
        related=[
            ("Started by", _parent(visit, run), None),
            (
                "Runs that it started",
                [] if is_preview else started,
                more and visit.url("runs", parent=run.id),
            ),
        ],
        confirmed=started[0].id if is_preview and started else None,
        confirms=_confirmation(visit, run, info),
        later=[task_forms.later()],
        settings=_settings(run),
        temporal=temporal if temporal and guards.is_web_address(temporal) else None,
        events=history,
    )


def _parent(visit: Visit, run: RunRow) -> list[RunInfo]:
    return common.shown(visit, details.existing(visit.app, [run.parent] if run.parent else []))


def _next_items(visit: Visit, run: RunRow, info: RunInfo) -> list[Any]:
    """Only where they wait long enough to be read."""
    if run.kind != "bulk" or info.status.final or not run.total:
        return []
    interval = details.settings(visit.app, run).interval
    if interval < 1 and not info.waiting_for:
        return []
    return outcomes.scheduled(visit.app.binding.db, run.id, interval, 5)


def _confirmation(visit: Visit, run: RunRow, info: RunInfo) -> str | None:
    """The words on the button that turns a preview into a real run."""
    if run.task not in visit.app.registry.by_name or not visit.may("start", run.task):
        return None
    return "Run it" + (f" on {counted(info.total, 'item')}" if info.total else "")


def _settings(run: RunRow) -> dict[str, Any]:
    declared = options.fields("bulk") | options.fields("chain")
    stored = json.loads(run.options) | {"dry_run": False}
    given = {name: value for name, value in stored.items() if name in declared and value}
    return {**given, **json.loads(run.context or "{}")}
