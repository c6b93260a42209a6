"""A handle on one stored run."""

from __future__ import annotations

import json
import math
import time
from datetime import datetime
from enum import Enum
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

from pydantic_core import to_jsonable_python
from sqlalchemy import select

from corral.engine.threads import nap, twin
from corral.model import limits, options
from corral.model.errors import InvalidInput, RunFailed, WaitTimeout
from corral.model.info import Failure, RunInfo, Status
from corral.model.times import Duration, moment, seconds
from corral.store import messages, outcomes, reading, workers
from corral.values.codec import Codec

if TYPE_CHECKING:
    from corral.api.app import App
    from corral.model.options import AnySession

R = TypeVar("R")


class Keep(Enum):
    CAP = "the cap as it is"


class Run(Generic[R]):
    """The methods that steer only write rows. With `session`, they join its transaction."""

    def __init__(self, app: App, id: str) -> None:
        self._app = app
        self.id = id

    def info(self) -> RunInfo:
        with self._app.reading() as (db, connection):
            return reading.info(db, connection, self.id, self._app.now())

    def wait(self, timeout: Duration | None = None) -> RunInfo:
        """The run's final state. While a worker can run its `on_finish`, that is awaited too."""
        if self._app.scope():
            raise InvalidInput(
                "A handler can't wait for a run: it would hold its locks, and what it starts "
                "exists only once it has committed. Use on_finish, or a flow."
            )
        began = time.monotonic()
        patience = math.inf if timeout is None else seconds(timeout, "timeout")
        while True:
            settled, waited = self._settled(), time.monotonic() - began
            if settled or waited >= patience:
                info = self.info()
                if info.status.final:
                    return info
                if not settled:
                    why = f", waiting for {info.waiting_for}" if info.waiting_for else ""
                    raise WaitTimeout(
                        f"Run {self.id} is still {info.status} after {patience:g} s{why}. "
                        "It goes on, and you may wait again."
                    )
            nap(max(0, min(0.01 + waited / 20, 0.5, patience - waited)))

    def _settled(self) -> bool:
        with self._app.reading() as (db, connection):
            runs = db.tables.runs
            query = select(*runs.c["status", "finisher", "task", "attempt"])
            run = connection.execute(query.where(runs.c.id == self.id)).first()
            if run is not None and not Status(run.status).final:
                return False
            if run is None or run.finisher is None:
                return True
            after = connection.execute(query.where(runs.c.id == run.finisher)).first()
            return (
                after is None
                or Status(after.status).final
                or after.attempt > 0
                or workers.crew(db, connection).lacks(after.task) is not None
            )

    def result(self, timeout: Duration | None = None) -> R:
        """What the handler, last step or flow returned. Raises `RunFailed` if it did not."""
        info = self.wait(timeout)
        if info.status is not Status.COMPLETE:
            raise RunFailed(info)
        with self._app.reading() as (db, connection):
            run = reading.row(db, connection, self.id)
        task = json.loads(run.step)["task"] if run.step else run.task
        definition = self._app.registry.find(task, run.kind)
        if run.result is None or definition is None:
            return cast(R, json.loads(run.result or "null"))
        return cast(R, definition.signature.result.read(run.result))

    def failures(self) -> list[Failure]:
        return list(outcomes.failures(self._app.binding.db, self.id))

    def pause(self, *, session: AnySession | None = None) -> None:
        """Lets the calls that are under way commit, and no other begin."""
        with self._app.steering(session) as steering:
            steering.pause(self.id)

    def resume(self, *, session: AnySession | None = None) -> None:
        with self._app.steering(session) as steering:
            steering.resume(self.id)

    def cancel(self, *, session: AnySession | None = None) -> None:
        """Rolls back the calls that are under way. What has committed stays."""
        inside = self._app.scope()
        if inside and inside.run_id == self.id:
            raise InvalidInput(
                "A handler can't cancel its own run, since that would roll the cancel back. "
                "Pause the run, or raise an error (in a bulk run, with max_failures=0)."
            )
        with self._app.steering(session) as steering:
            steering.cancel(self.id)

    def retry(
        self, *, max_iterations: int | Keep | None = Keep.CAP, session: AnySession | None = None
    ) -> None:
        """Does what has not committed, under the same id. `max_iterations` sets a chain's cap."""
        with self._app.steering(session) as steering:
            run = reading.row(steering.db, steering.connection, self.id)
            given = {} if max_iterations is Keep.CAP else {"max_iterations": max_iterations}
            changes = options.checked(run.kind, given, decorator=False)
            definition = self._app.registry.find(run.task, "chain")
            stored = json.loads(run.options) | changes
            cap = definition.settings(stored).max_iterations if definition else None
            steering.retry(self.id, changes, cap, self._app.max_depth)

    def reschedule(self, at: datetime, *, session: AnySession | None = None) -> None:
        """Moves the time that a pending run waits for."""
        at = moment(at, "at")
        with self._app.steering(session) as steering:
            steering.reschedule(self.id, at)

    def send(self, name: str, value: Any, *, session: AnySession | None = None) -> None:
        """Gives a flow the message that `flow.wait_for(name, ...)` returns."""
        options.label(name, "A message's name")
        what, limit = f"The message {name!r}", limits.FLOW_VALUE_BYTES
        codec = Codec(Any, what)
        try:
            plain = to_jsonable_python(
                codec.validate(value, limit), by_alias=False, bytes_mode="base64"
            )
        except InvalidInput:
            raise
        except ValueError as error:
            raise InvalidInput(f"{what} can't be stored: {error}. Send plain data.") from None
        with self._app.steering(session) as steering:
            messages.send(steering, self.id, name, codec.write(plain, limit))

    info_async = twin(info)
    wait_async = twin(wait)
    result_async = twin(result)
    failures_async = twin(failures)
    pause_async = twin(pause)
    resume_async = twin(resume)
    cancel_async = twin(cancel)
    retry_async = twin(retry)
    reschedule_async = twin(reschedule)
    send_async = twin(send)

    def __repr__(self) -> str:
        return f"<Run {self.id}>"
