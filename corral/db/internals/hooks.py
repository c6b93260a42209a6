"""Says which of an app's listeners and overrides a session, connection or mapper has."""

from __future__ import annotations

import functools
import operator
from typing import Any

from sqlalchemy import Connection
from sqlalchemy.orm import Mapper, Session

_LIBRARIES = ("sqlalchemy", "sqlmodel", "corral")
_AT_FLUSH = tuple(
    f"{when}_{verb}" for when in ("before", "after") for verb in ("insert", "update", "delete")
)
_OWN_STATE = {
    *(name for name in (*vars(Session()), *dir(Session)) if name.startswith("_")),
    *("identity_map", "info", "dispatch", "reached", "is_last_flush"),
}


class Settings:
    """What code could set on a session or its connection, apart from their `info`."""

    def __init__(self, session: Session) -> None:
        self._session, self._connection = session, session.connection()
        self._options, self._listeners = self._read_options(), self._read_listeners()
        dispatches: Any = session.dispatch, self._connection.dispatch
        owns = (getattr(each, "local", each) for each in dispatches)
        self._events = [(each, operator.attrgetter(*each._event_names)) for each in owns]
        self._sizes = self._read_sizes()

    def have_changed(self) -> bool:
        if (sizes := self._read_sizes()) != self._sizes:  # The new listener may be Corral's own.
            if self._read_listeners() != self._listeners:
                return True
            self._sizes = sizes
        return self._read_options() != self._options

    def _read_sizes(self) -> list[int]:
        return [len(event) for each, read in self._events for event in read(each)]

    def _read_listeners(self) -> list[dict[str, int]]:
        return [listeners(self._session), listeners(self._connection)]

    def _read_options(self) -> list[object]:
        session, connection = self._session, self._connection
        return [
            {name: value for name, value in vars(session).items() if name not in _OWN_STATE},
            connection.get_execution_options(),
            session.in_nested_transaction() or connection.in_nested_transaction(),
        ]


def listeners(target: Session | Connection) -> dict[str, int]:
    """How many listeners of the app's each event has, for the events that have any."""
    dispatch: Any = target.dispatch
    names = getattr(dispatch, "local", dispatch)._event_names
    found = ((name, every) for name in names if (every := getattr(dispatch, name)))
    return {name: count for name, every in found if (count := sum(map(_is_apps, every)))}


def _is_apps(listener: object) -> bool:
    return not (getattr(listener, "__module__", None) or "").startswith("corral.")


def has_flush_listeners(mapper: Mapper[Any]) -> bool:
    on_instances: Any = mapper.class_manager.dispatch
    return bool(on_instances.refresh_flush) or any(
        getattr(mapper.dispatch, name) for name in _AT_FLUSH
    )


def is_customised(session: Session) -> bool:
    """Whether the app's session class replaces a method of SQLAlchemy's."""
    kind: Any = type(session)
    return _overrides(kind)


@functools.lru_cache(maxsize=32)
def _overrides(kind: Any) -> bool:
    return any(
        hasattr(Session, name) and (callable(member) or isinstance(member, property))
        for base in kind.__mro__[:-1]
        if base.__module__.partition(".")[0] not in (*_LIBRARIES, "typing")
        for name, member in vars(base).items()
    )


def may_change_selects(session: Session) -> bool:
    """Whether code of the app's sees each select on its way to the database."""
    return (
        is_customised(session)
        or bool(session.dispatch.do_orm_execute)
        or not {"before_execute", "before_cursor_execute"}.isdisjoint(
            listeners(session.connection())
        )
    )


def pending_mappers(session: Session) -> set[Mapper[Any]]:
    """The mappers of the objects that the next flush would insert, update or delete."""
    groups = (session._new, session._deleted, session.identity_map._dirty_states())
    return {manager.mapper for manager in {state.manager for group in groups for state in group}}
