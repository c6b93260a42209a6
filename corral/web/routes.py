"""The dashboard's addresses, and what every request passes through."""

from collections.abc import Callable
from http import HTTPStatus

from anyio import from_thread
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from corral.api.app import App
from corral.model.errors import CorralError, InvalidInput, RunNotFound, Unavailable, WrongState
from corral.web import guards
from corral.web.views import (
    actions,
    approvals,
    diff,
    downloads,
    many,
    overview,
    previews,
    queues,
    run,
    runs,
    schedules,
    tasks,
)
from corral.web.visit import Authorize, Site, Visit

View = Callable[..., Response]

ROUTES: list[tuple[str, str, View]] = [
    ("GET", "/", overview.show),
    ("GET", "/tasks", tasks.index),
    ("GET POST", "/tasks/{name}", tasks.start),
    ("GET", "/runs", runs.index),
    ("GET", "/due", runs.due),
    ("GET", "/find", runs.find),
    ("GET POST", "/matching/{verb}", many.steer),
    ("GET", "/runs/{id}", run.show),
    ("GET", "/runs/{id}/failures.csv", downloads.failures),
    ("GET", "/runs/{id}/results.csv", downloads.results),
    ("GET", "/runs/{id}/diff", diff.show),
    ("GET", "/runs/{id}/diff.csv", diff.download),
    ("POST", "/runs/{id}/confirm", previews.confirm),
    ("POST", "/runs/{id}/decision", approvals.decide),
    ("GET POST", "/runs/{id}/undo", previews.undo),
    ("GET POST", "/runs/{id}/{verb}", actions.steer),
    ("GET", "/queues", queues.index),
    ("GET", "/queues/{name}", queues.show),
    ("POST", "/queues/{name}/{verb}", queues.steer),
    ("GET", "/schedules", schedules.index),
    ("POST", "/schedules/{name}/{verb}", schedules.steer),
    ("GET", "/workers", overview.workers),
]

_STATUSES = {InvalidInput: 422, RunNotFound: 404, WrongState: 409, Unavailable: 503}


def dashboard(app: App, *, authorize: Authorize) -> Starlette:
    """An ASGI app to mount under any prefix.

    `authorize(request, action, task)` gives the person's name, or None to refuse. It may be
    async. Every request first asks for "view" with no task, and then for each task that it touches.
    With `App(tenant=)`, a request sees only its tenant's runs. One that has no tenant is refused,
    unless it is allowed "view_all".
    """
    if not callable(authorize):
        raise InvalidInput(
            "The dashboard needs authorize=, a function (request, action, task) that gives the "
            "person's name, or None to refuse."
        )
    return serving(Site(app, authorize))


def serving(site: Site) -> Starlette:
    missing = _endpoint(site, _missing)
    return Starlette(
        routes=[
            *(
                Route(path, _endpoint(site, view), methods=how.split())
                for how, path, view in ROUTES
            ),
            Mount("/static", StaticFiles(packages=[("corral.web", "static")])),
        ],
        exception_handlers=dict.fromkeys((404, 405), lambda request, _: missing(request)),
    )


def _missing(visit: Visit, **_: str) -> Response:
    raise HTTPException(404, "There is no page at this address.")


def _endpoint(site: Site, view: View) -> Callable[[Request], Response]:
    def endpoint(request: Request) -> Response:
        visit = Visit(site, request)
        try:
            if visit.is_post:
                guards.refuse_other_sites(request)
            visit.admit()
            response = view(visit, **request.path_params)
        except HTTPException as error:
            response = _refusal(visit, error.status_code, error.detail)
            response.headers.update(error.headers or {})  # `authorize` may send people to sign in
        except CorralError as error:
            status = next((s for kind, s in _STATUSES.items() if isinstance(error, kind)), 500)
            response = _refusal(visit, status, str(error))
        except ClientDisconnect:
            response = Response(status_code=400)
        finally:
            from_thread.run(visit.form.close)
        response.headers.update(guards.HEADERS)
        return response

    return endpoint


def _refusal(visit: Visit, status: int, message: str) -> Response:
    titles = {403: "Not allowed", 409: "That can't be done now", 422: "That was not understood"}
    title = titles.get(status) or HTTPStatus(status).phrase.capitalize()
    return visit.page("error", status, title=title, message=message)
