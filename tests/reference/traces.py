"""Finds what Corral has left on the server connections that it has used."""

import contextlib
from collections.abc import Callable

from tests.pooler import server_states, state_of
from tests.reference.deployment import POOL_SIZE, Tracker

_CUSTOM = ("app.tenant", "app.region")


def watching_connections(tracker: Tracker) -> Callable[[], None]:
    """Gives a check that the connections are as they are now. Call both while no run is at work.

    Behind PgBouncer, they are its server connections. Otherwise they are Corral's idle ones.
    """
    if tracker.pooled:
        first = server_states(tracker.url, POOL_SIZE, _CUSTOM)

        def check() -> None:
            states = server_states(tracker.url, POOL_SIZE, _CUSTOM)
            assert states.keys() == first.keys(), "PgBouncer has had to replace a connection."
            for pid, state in states.items():
                _assert_same(state, first[pid])

        return check

    (fresh,) = server_states(tracker.url, 1, _CUSTOM).values()

    def check_own() -> None:
        states = _idle_states(tracker.app.binding.db)
        assert states
        for state in states:  # On a connection of its own, Corral may keep prepared statements.
            _assert_same(state | {"prepared": 0}, fresh)

    return check_own


def _assert_same(state: dict, first: dict) -> None:
    now, then = ({**each, "settings": None, **each["settings"]} for each in (state, first))
    changed = {name: (then.get(name), now[name]) for name in now if then.get(name) != now[name]}
    assert not changed, f"A connection has changed, from and to: {changed}"


def _idle_states(db) -> list[dict]:
    states = []
    with contextlib.ExitStack() as stack:
        for pool in (db.handlers, db.bookkeeping):
            for _ in range(len(pool._idle)):
                link, _ = pool.take()
                stack.callback(pool.give_back, link)
                link.begin(["BEGIN"])
                states.append(state_of(link.own, _CUSTOM)[1])
    return states
