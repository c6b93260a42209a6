"""One request to the dashboard: who makes it, what they may do, and how to answer."""

import contextvars
import inspect
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal
from urllib.parse import quote, urlencode

from anyio import from_thread
from starlette.datastructures import FormData
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from corral.api.app import App
from corral.model.info import RunInfo
from corral.ops.audit import Actor
from corral.ops.progress import Meters
from corral.ops.starting import Previews
from corral.web import guards, rendering

Action = Literal[
    "view",
    "view_all",
    "start",
    "pause",
    "resume",
    "cancel",
    "retry",
    "reschedule",
    "adjust",
    "send",
    "undo",
    "approve",
]
Authorize = Callable[[Request, Action, str | None], str | Awaitable[str | None] | None]


@dataclass
class Site:
    """What one dashboard keeps between requests. Losing it costs nothing that is stored."""

    app: App
    authorize: Authorize
    alone: bool = False
    """`corral ui` serves it, so no host application sets the carried values."""
    meters: Meters = field(default_factory=Meters)
    previews: Previews = field(default_factory=Previews)


class Visit:
    """Views run in threads, so these methods block."""

    def __init__(self, site: Site, request: Request) -> None:
        self.site, self.app, self.request = site, site.app, request
        self.query = request.query_params
        self.is_post = request.method == "POST"
        self.person: str | None = None
        self.tenant: str | None = None
        """The tenant to which the request is confined. store/tenant_view.py sees to that."""
        self.sees_tenants = False
        """The app has tenants, and the visitor sees all of them."""
        self.form = FormData()
        self._answers: dict[tuple[Action, str | None], str | None] = {}

    def admit(self) -> None:
        """Decides, before any page is made, who the visitor is and whose runs they see."""
        person, variable = self.require("view").who, self.app.registry.tenant
        if variable and self.site.alone and self.app.tenant():
            variable.set(None)  # It had a default, or the app's module had set it.
        self.tenant = self.app.tenant()
        if variable and not self.tenant:
            if not self._ask("view_all", None):
                raise HTTPException(
                    403,
                    f"This request has no tenant, since the variable {variable.name} is not set. "
                    'To see all tenants, it needs the permission "view_all". '
                    "Ask whoever runs the app.",
                )
            self.sees_tenants = True
        elif self.tenant and set(self.query.getlist("tenant")) - {"", self.tenant}:
            raise HTTPException(403, "This address is for another tenant than yours.")
        self.person = person

    @property
    def named_tenant(self) -> str | None:
        """The tenant that the address names, for a visitor who sees all."""
        return self.query.get("tenant") or None if self.sees_tenants else None

    def tenant_of(self, run: RunInfo) -> str | None:
        """The run's tenant, where pages and addresses must name it."""
        return run.tenant if self.sees_tenants else None

    def line_url(self, run: RunInfo) -> str:
        return self.url("queues", run.queue or "", key=run.key, tenant=self.tenant_of(run))

    def may(self, action: Action, task: str | None) -> bool:
        """Acting on a task also needs permission to view it."""
        return bool(self._ask("view", task) and self._ask(action, task))

    def require(self, action: Action, *tasks: str | None) -> Actor:
        """Refuses the request unless it has permission for each of `tasks`."""
        for task in tasks or (None,):
            if not self.may(action, task):
                what = f"{action} this" if task else "open this dashboard"
                raise HTTPException(
                    403, f"You may not {what}. Sign in, or ask whoever runs the app for access."
                )
        return Actor(str(self._ask(action, task)), "dashboard")

    def visible(self, tasks: Iterable[str]) -> list[str]:
        return [task for task in tasks if self.may("view", task)]

    def _ask(self, action: Action, task: str | None) -> str | None:
        known = self.app.registry.by_name.get(task or "")
        question = action, known.name if known else task  # a run may be stored under an alias
        if question not in self._answers:
            answer = self._authorize(*question)
            if answer and not isinstance(answer, str):
                raise TypeError(f"authorize must give the person's name or None, not {answer!r}.")
            self._answers[question] = answer or None
        return self._answers[question]

    def _authorize(self, action: Action, task: str | None) -> str | None:
        """The carried variables that `authorize` sets count, whether it is plain or async."""
        before = self._tenant_value()
        answer = self.site.authorize(self.request, action, task)
        if inspect.isawaitable(answer):
            answer, context = from_thread.run(_awaited, answer)
            for variable in self.app.registry.carry:
                if variable in context:
                    variable.set(context[variable])
        if self._answers and self._tenant_value() != before:
            raise HTTPException(
                403,
                "authorize has changed the tenant in the middle of this request. "
                "It may set one only when it is first asked.",
            )
        return answer

    def _tenant_value(self) -> object:
        variable = self.app.registry.tenant
        return variable.get(None) if variable else None

    def read_form(self, *, upload: bool = False) -> FormData:
        """Call it after `require`, so that a stranger's upload is never stored."""
        self.form = from_thread.run(partial(guards.read_form, self.request, upload=upload))
        return self.form

    def number(self, name: str) -> int | None:
        """A whole number in the address."""
        text = self.query.get(name, "")
        return int(text) if text.isdecimal() and len(text) < 19 else None

    def url(self, *parts: str, **query: Any) -> str:
        """An address within the dashboard. Values of None and empty ones are left out."""
        path = "/".join(quote(part, safe="") for part in parts)
        given = {name: value for name, value in query.items() if value not in (None, "", [])}
        root = quote(self.request.scope.get("root_path", "").rstrip("/"))
        return f"{root}/{path}" + f"?{urlencode(given, doseq=True)}" * bool(given)

    def page(self, template: str, status: int = 200, /, **values: Any) -> Response:
        html = rendering.render(f"{template}.html", visit=self, url=self.url, **values)
        return HTMLResponse(html, status)

    def redirect(self, *parts: str, **query: Any) -> Response:
        return RedirectResponse(self.url(*parts, **query), 303)


async def _awaited(answer: Awaitable[str | None]) -> tuple[str | None, contextvars.Context]:
    return await answer, contextvars.copy_context()
