"""Calls a handler with a real context, session and serialisation, but no run behind it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import inspect
from sqlalchemy.orm import InstanceState, Session

from corral.api.tasks import Definition
from corral.engine.session import open_session
from corral.model.context import Context, Next, Scope, scope
from corral.model.errors import InvalidInput
from corral.values import keys
from corral.values.codec import Codec, join

_RUN = "test"


def call(definition: Definition, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    app, signature, settings = definition.app, definition.signature, definition.settings({})
    if definition.kind == "flow":
        raise InvalidInput(f"{definition.name} is a flow, which needs Temporal. Use run().")
    is_bulk = int(definition.kind == "bulk")
    if is_bulk and not args:
        raise InvalidInput(f"Give the item for {definition.name} before its arguments.")
    arguments = signature.read(join(signature.store(args[is_bulk:], kwargs)))
    db = app.binding.db
    link, _, _ = db.enter(settings.isolation, settings.timeout, _RUN, (), ("1", ()))
    session = open_session(db, link)
    token = scope.set(Scope(app, session, _RUN, definition.name, 0, app.clock))
    try:
        link.marked = True
        items = [_item(definition, session, item) for item in args[:is_bulk]]
        ctx = Context(session, _RUN, 1, 1, is_bulk or None, app.now())
        value = definition.fn(ctx, *items, **arguments)
        session.flush_strictly()
        if not (is_bulk or value is None or isinstance(value, Next)):
            value = signature.result.read(signature.result.store(value))
        link.commit(session.commit_truly)
        return value
    finally:
        scope.reset(token)
        link.marked = False
        session.retire()
        db.release(link)


def _item(definition: Definition, session: Session, given: Any) -> Any:
    """A row is loaded fresh, by its key or as the instance that was given."""
    state, kind = inspect(given, raiseerr=False), definition.signature.item_type
    if isinstance(state, InstanceState):
        if state.identity is None:
            raise InvalidInput(f"This {type(given).__name__} has no row yet. Store it with add().")
        return session.get_one(type(given), state.identity)
    if keys.mapper_of(kind):
        return session.get_one(kind, given)
    codec = Codec(kind, "The item")
    return codec.read(codec.store(given))
