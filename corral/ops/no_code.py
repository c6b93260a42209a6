"""Starts a `modify`, `delete` or `copy` that has been previewed."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from corral.api.app import App
from corral.api.run import Run
from corral.bulk.statements.no_code import NoCode
from corral.model.options import checked
from corral.model.roles import Previewed
from corral.ops.audit import Recording
from corral.tasks.registry import BUILT_IN
from corral.tasks.starting import Arguments, Start


@contextlib.contextmanager
def starting(
    app: App, change: NoCode, options: Mapping[str, Any]
) -> Iterator[tuple[Start, Arguments]]:
    definition = app.registry[BUILT_IN + change.verb]
    arguments = {name: getattr(change, name) for name in definition.signature.parameters}
    with Start(app.registry, definition, checked("statement", options), app.now()) as begun:
        yield begun, begun.checked((), arguments)


def start(
    app: App,
    session: Recording,
    change: NoCode,
    options: Mapping[str, Any],
    previewed: Previewed,
    create: bool,
) -> Run[Any]:
    """The preview has checked the statement, in a session that this one need not be like."""
    db, connection = app.binding.db, session.connection()
    if create:
        with db.acting_as(connection, previewed.role, previewed.settings.get("search_path")):
            change.create_target(db.rows(connection))
    with starting(app, change, options) as (begun, arguments):
        begun.previewed = previewed
        return Run(app, begun.store(db, connection, arguments))
