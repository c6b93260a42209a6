"""Queues: for each key a line of jobs, which run one at a time."""

from __future__ import annotations

import functools
from enum import Enum
from typing import Any, ParamSpec, TypeVar, Unpack, overload

from corral.api.base import AppBase
from corral.api.decorators import Async, MakesJob, Plain, decorator
from corral.api.run import AnySession
from corral.api.tasks import Task
from corral.engine.threads import async_version
from corral.model import naming, options
from corral.model.errors import InvalidInput
from corral.model.queues import QueueRules
from corral.store import adoption, holds
from corral.tasks import tenants
from corral.tasks.definition import key_text

P = ParamSpec("P")
R = TypeVar("R")


class Whole(Enum):
    QUEUE = "the whole queue"


class Queue:
    def __init__(self, app: AppBase, rules: QueueRules) -> None:
        self._app, self._rules = app, rules
        self.name, self.key = rules.name, rules.key

    @overload
    def task(self, fn: Async[P, R], /) -> Task[P, R]: ...
    @overload
    def task(self, fn: Plain[P, R], /) -> Task[P, R]: ...
    @overload
    def task(self, /, **given: Unpack[options.JobOptions]) -> MakesJob: ...
    def task(self, fn: Any = None, /, **given: Any) -> Any:
        """Defines a job of this queue: a handler `(ctx, ...)`."""
        return decorator(self._app, "job", fn, given, queue=self._rules)

    def pause(self, key: object = Whole.QUEUE, *, session: AnySession | None = None) -> bool:
        """Lets no job begin in the line of `key`, or in any line, later ones included.

        While a tenant is set, it reaches only that tenant's lines. False if it was paused already.
        """
        text, tenant = self._key_text(key), self.tenant()
        self._check_whose(text)
        with self._app.steering(session) as steering:
            was_paused = holds.paused_among(steering.db, steering.connection, [self.target(text)])
            steering.pause_lines(self.name, text, tenant)
        return not was_paused

    def resume(self, key: object = Whole.QUEUE, *, session: AnySession | None = None) -> bool:
        """Lifts the pause that was set with the same `key` and tenant. False if there was none."""
        text = self._key_text(key)
        with self._app.steering(session) as steering:
            db, connection, old = steering.db, steering.connection, naming.of_line(self.name, text)
            targets = sorted(holds.lifted_by_resume(self.name, text, self.tenant()))
            was_paused = holds.paused_among(db, connection, targets)
            if not adoption.is_paused(db, connection, old):
                self._check_whose(text)
            elif self.tenant():  # The other tenants' lines stay paused.
                tenant_of = functools.partial(tenants.of_earlier, self._app.registry)
                adoption.share_pause(db, connection, old, tenant_of)
            steering.resume_lines(self.name, text, self.tenant())
        return bool(was_paused)

    def tenant(self) -> str | None:
        """Whose lines the calling code reaches, as the `tenant` of a run's row has it."""
        return (self._app.tenant() or "") if self._rules.has_tenants else None

    def line(self, key: str | None) -> str:
        """The name of the present tenant's line of `key`."""
        return naming.of_line(self.name, key, self.tenant())

    def target(self, key: str | None) -> str:
        """The name under which the pause and history of a line, or of the queue, are stored."""
        return holds.in_queue(self.name, key, self.tenant())

    pause_async = async_version(pause)
    resume_async = async_version(resume)

    def _check_whose(self, key: str | None) -> None:
        """Refuses a key with no tenant, if only tenants can have jobs in this queue."""
        if key is None or self.tenant() != "":
            return
        if all(
            each.settings().needs_tenant for each in self._app.registry if each.queue is self._rules
        ):
            raise InvalidInput(
                f"Each tenant has its own line {key!r} in the queue {self.name}. Set the tenant "
                "whose line is meant, or give it as --tenant."
            )

    def _key_text(self, key: object) -> str | None:
        if key is Whole.QUEUE:
            return None
        if key is None or self.key is None:
            raise InvalidInput(
                f"The queue {self.name} has no line for the key {key!r}. "
                "Leave the key out to mean the whole queue."
            )
        return key_text(key)
