"""Records who did what, in the transaction that does it."""

import contextlib
import getpass
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection
from sqlalchemy.orm import Session

from corral.api.app import App
from corral.ops import shown
from corral.store import events


@dataclass(frozen=True)
class Actor:
    who: str
    via: str
    saw: tuple[shown.Subject, str] | None = None
    """What a page has shown them, and its token. Their action is refused if that has gone."""


def login() -> str:
    """The name of whoever runs this process, before any `sudo`."""
    try:
        return os.environ.get("SUDO_USER") or getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return f"user {os.getuid()}"


class Recording(Session):
    """Pass it as `session=`. It begins at its first use, so reading a file holds no lock.

    Before anything else, its transaction checks that what the actor saw has not gone.
    """

    def __init__(self, app: App, actor: Actor, stack: contextlib.ExitStack) -> None:
        super().__init__()
        self._app, self._actor, self._stack = app, actor, stack
        self._begun: Connection | None = None
        self._visible = app.visible  # The first use may come from another tenant's context.

    def connection(self, *_: Any, **__: Any) -> Connection:
        if self._begun is None:
            self._begun = self._stack.enter_context(self._app.binding.db.write())
            self._app.binding.trust(self._begun)
            if self._actor.saw:
                shown.check(self._visible, self._begun, *self._actor.saw)
        return self._begun

    def locking(self, target: str) -> Connection:
        """The connection, once no other person's action on `target` is under way."""
        shown.lock(self._app.binding.db, self.connection(), target)
        return self.connection()

    def record(self, target: str, action: str, detail: str = "") -> None:
        who, via = self._actor.who, self._actor.via
        event = events.Event(target, self._app.now(), who, via, action, detail)
        events.add(self._app.binding.db, self.connection(), event, tenant=self._app.tenant())

    def record_start(self, run_id: str, detail: str = "") -> None:
        """A duplicate start returns the first run, whose start is recorded already."""
        if not events.has(self._app.binding.db, self.connection(), run_id, action="started"):
            self.record(run_id, "started", detail)


@contextlib.contextmanager
def recording(app: App, actor: Actor) -> Iterator[Recording]:
    """What is done with the session commits at the end of the block, with its records."""
    with contextlib.ExitStack() as stack:
        yield Recording(app, actor, stack)
