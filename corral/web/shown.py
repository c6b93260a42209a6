"""Ties a form to the state that it is shown for. ops/shown.py has the rule.

A view names the subject, with the same arguments for the page and for the POST:

    subject, gone = OfStarts(app.registry.names_of(name)), None
    if visit.is_post:
        visit.read_form()
        try:
            run = starting.start(app, shown.by(visit, actor, subject), task, arguments)
            return visit.redirect("runs", run.id)
        except Gone as refusal:
            gone = refusal
    return visit.page("task", 409 if gone else 200, state=shown.form(visit, subject, gone))

Its template imports "shown.html" as shown with context, and has `{{ shown.state(state) }}` in the
form. After a refusal, that says what has happened, and sending the form again knowingly goes on.
A button with no form of its own is `shown.post(address, label, state)`, and its view answers a
refusal with `refused`. The check is made by whatever passes the actor to `audit.recording`, which
must record an event.

A preview's confirmation has the subject `OfStarts(names, after=preview.seq)`. Its page can say
beforehand that the task has run since, with `shown.since(warning, "Mind:")` and `warning` below.
An approval or an undo has `OfRun`.

Make the token before reading what the page shows, so that a change between the two is refused.
"""

from dataclasses import dataclass, replace

from starlette.responses import Response

from corral.model.text import digest
from corral.ops import shown
from corral.ops.audit import Actor
from corral.ops.shown import Gone, Subject
from corral.web.visit import Visit

FIELD = "shown"


@dataclass(frozen=True)
class Shown:
    """What a template needs."""

    token: str
    kept_as: str
    """The name under which static/shown.js keeps the first token, or empty if it need not."""
    gone: Gone | None = None


def form(visit: Visit, subject: Subject, gone: Gone | None = None) -> Shown:
    """A form that comes back with a mistake in a field keeps the token that it was sent with."""
    if gone:  # The person is told what has happened, so no earlier token may replace this one.
        return Shown(gone.token, "", gone)
    token = _sent(visit) or visit.app.read(shown.token, subject)
    return Shown(token, digest(subject.name) * subject.looks_alike)


def anew(visit: Visit, subject: Subject) -> Shown:
    """For a form that follows an action which has passed, in the answer to the same request."""
    return Shown(visit.app.read(shown.token, subject), "")


def warning(visit: Visit, subject: Subject) -> Gone | None:
    """The refusal that a new page would meet at once, as that of an outdated preview does."""
    return visit.app.read(shown.gone, subject, visit.app.read(shown.token, subject))


def outdated(visit: Visit, subject: Subject, *, required: bool = False) -> Gone | None:
    """The refusal that the sent form would meet, for a view that asks before it reads the fields.

    It takes no lock, so the action must still be made `by` the form.
    """
    token = _sent(visit)
    return visit.app.read(shown.gone, subject, token) if token or required else None


def by(visit: Visit, actor: Actor, subject: Subject, *, required: bool = False) -> Actor:
    """`actor`, bound to the state that the form names. Call it after `visit.read_form`.

    A request that comes from no page names none. It goes unchecked, unless a state is `required`.
    """
    token = _sent(visit)
    return replace(actor, saw=(subject, token)) if token or required else actor


def refused(visit: Visit, gone: Gone, back: str, anyway: str | None = None) -> Response:
    """A page on what has happened. `anyway` labels a button that sends the form again."""
    fields = [(name, value) for name, value in visit.form.multi_items() if name != FIELD]
    state = Shown(gone.token, "", gone)
    return visit.page("gone", 409, state=state, fields=fields, back=back, anyway=anyway)


def _sent(visit: Visit) -> str:
    token = visit.form.get(FIELD)
    return token if isinstance(token, str) else ""
