"""A handle on one stored run."""

from __future__ import annotations

import itertools
import json
import math
import time
import warnings
from collections.abc import AsyncIterator, Callable, Iterator
from datetime import datetime
from enum import Enum
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, TypeVar, Unpack, cast

from corral.api.base import AppBase
from corral.bulk.diff.finding import with_key
from corral.bulk.diff.reading import Diff
from corral.bulk.items import Values
from corral.bulk.undo.starting import start_undo
from corral.db.database import Database
from corral.engine.threads import async_version, in_thread, nap
from corral.model import limits, options
from corral.model.checks import label
from corral.model.errors import InvalidInput, RunFailed, WaitTimeout, WrongState
from corral.model.info import Failure, RowChange, RunInfo, Status
from corral.model.pages import Page
from corral.model.times import Duration, moment, seconds
from corral.model.turns import LEVELS
from corral.model.waits import Wait, WaitKind
from corral.store import messages, outcomes, priorities, ranges, reading, runs, stop_requests
from corral.values import keys
from corral.values.codec import message

if TYPE_CHECKING:
    from sqlalchemy import Connection
    from sqlalchemy.ext.asyncio import AsyncConnection, AsyncSession, async_scoped_session
    from sqlalchemy.orm import Session, scoped_session

AnySession: TypeAlias = (
    "Session | AsyncSession | scoped_session[Any] | async_scoped_session[Any] | Connection"
    " | AsyncConnection"
)

R = TypeVar("R")
T = TypeVar("T")


class Keep(Enum):
    CAP = "the cap as it is"


class Run(Generic[R]):
    """The methods that steer only write rows. With `session`, they join its transaction."""

    def __init__(self, app: AppBase, id: str, *, is_known: bool = False) -> None:
        """A caller who has started or found the run may read it, whichever tenant is set later."""
        self._app, self._is_known = app, is_known
        self.id = id

    @property
    def _db(self) -> Database:
        return self._app.binding.db if self._is_known else self._app.visible

    def _read(self, query: Callable[..., T], *args: object) -> T:
        with self._app.reading(self._db) as (db, connection):
            return query(db, connection, self.id, *args)

    def info(self) -> RunInfo:
        return self._read(reading.info, self._app.now())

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
            settled, waited = self._read(reading.has_settled), time.monotonic() - began
            if settled or waited >= patience:
                info = self.info()
                if info.status.final:
                    return info
                if not settled:
                    why = f", waiting for {self._awaited(info.wait)}" if info.wait else ""
                    raise WaitTimeout(
                        f"Run {self.id} is still {info.status} after {patience:g} s{why}. "
                        "It goes on, and you may wait again."
                    )
            nap(max(0, min(0.01 + waited / 20, 0.5, patience - waited)))

    def _awaited(self, wait: Wait) -> str:
        """A job with other carried values may be somebody else's, so it is not named."""
        if wait.kind is WaitKind.FAILED_JOB:
            with self._app.reading(self._db) as (db, connection):
                own, other = (runs.get(db, connection, id) for id in (self.id, wait.subject))
            if own.context != other.context:
                return wait.model_copy(update={"subject": "in front of it"}).words()
        return wait.words()

    def result(self, timeout: Duration | None = None) -> R:
        """What the handler, last step or flow returned. Raises `RunFailed` if it did not."""
        info = self.wait(timeout)
        if info.status is not Status.COMPLETE:
            raise RunFailed(info)
        run = self._read(runs.get)
        definition = self._app.registry.find(run.current.task, run.kind)
        if run.result is None or definition is None:
            return cast(R, json.loads(run.result or "null"))
        return cast(R, definition.signature.result.read(run.result))

    def failures(self) -> list[Failure]:
        return list(outcomes.failures(self._db, self.id))

    def results(self) -> Iterator[tuple[Any, Any]]:
        """Each item of a bulk run that is done, with what its call returned, in the list's order.

        A row stands as its primary key.
        """
        run = self._read(runs.get)
        if not run.option("keep_results"):
            raise WrongState(f"Run {run.id} keeps no results. Start it with keep_results=True.")
        definition = self._app.registry.find(run.task, "bulk")
        signature = definition and definition.signature
        is_value = signature and not keys.mapper_of(signature.item_type)
        values = Values(signature.item_type if signature and is_value else Any)

        def pair(page: Page, index: int, value: str) -> tuple[Any, Any]:
            item = values.one(None, page, page.first + index)
            return item, signature.result.read(value) if signature else json.loads(value)

        return itertools.starmap(pair, outcomes.results(self._db, run.id))

    def results_async(self) -> AsyncIterator[tuple[Any, Any]]:
        return _streamed(self.results)

    def diff(self, *, table: str | None = None, key: Any = None) -> Iterator[RowChange]:
        """Each row that a dry or undoable run has changed, from its first values to its last.

        `key` is a primary key, as a tuple if it has several columns.
        """
        diff = Diff(self._app.binding.db, self._read(runs.get))
        table = None if table is None else diff.table_named(table)
        if lacks := diff.lacks(table):
            warnings.warn(lacks, stacklevel=2)
        if key is None:
            return diff.changes(table)
        return filter(None, (each.change() for each in with_key(diff, table, key)))

    def diff_async(self, *, table: str | None = None, key: Any = None) -> AsyncIterator[RowChange]:
        return _streamed(lambda: self.diff(table=table, key=key))

    def pause(self, *, session: AnySession | None = None) -> None:
        """Lets the calls that are under way commit, and no other begin."""
        with self._app.steering(session, self.id) as steering:
            steering.pause(self.id)

    def resume(self, *, session: AnySession | None = None) -> None:
        with self._app.steering(session, self.id) as steering:
            steering.resume(self.id)

    def cancel(self, *, session: AnySession | None = None) -> None:
        """Rolls back the calls that are under way. What has committed stays."""
        inside = self._app.scope()
        if inside and inside.run.id == self.id:
            raise InvalidInput(
                "A handler can't cancel its own run, since that would roll the cancel back. "
                "Pause the run, or raise an error (in a bulk run, with max_failures=0)."
            )
        with (
            stop_requests.asking(self._app.binding.unprepared, self.id, self._app.tenant()),
            self._app.steering(session, self.id) as steering,
        ):
            steering.cancel(self.id)

    def retry(
        self, *, max_iterations: int | Keep | None = Keep.CAP, session: AnySession | None = None
    ) -> None:
        """Does what has not committed, under the same id. `max_iterations` sets a chain's cap."""
        with self._app.steering(session, self.id) as steering:
            run = runs.get(steering.db, steering.connection, self.id)
            given = {} if max_iterations is Keep.CAP else {"max_iterations": max_iterations}
            changes = options.checked(run.kind, given)
            registry = self._app.registry
            cap = registry.cap_of(run, changes) if registry.find(run.task, "chain") else None
            steering.retry(self.id, changes | registry.for_retry(run), cap, registry.max_depth)

    def undo(
        self, force: bool = False, dry_run: bool = False, *, session: AnySession | None = None
    ) -> Run[None]:
        """Starts a run that takes back the changes of this one, which must be undoable and ended.

        An item whose rows have changed since is left, unless `force` lets that be overwritten.
        """
        app = self._app
        with app.steering(session, self.id) as steering:
            db, connection = steering.db, steering.connection
            started = start_undo(app.registry, db, connection, self.id, app.now(), force, dry_run)
        return Run(app, started, is_known=True)

    def reschedule(self, at: datetime, *, session: AnySession | None = None) -> None:
        """Moves the time that a pending run waits for."""
        at = moment(at, "at")
        with self._app.steering(session, self.id) as steering:
            steering.reschedule(self.id, at)

    def adjust(
        self, *, session: AnySession | None = None, **given: Unpack[options.AdjustOptions]
    ) -> None:
        """Changes a live run's priority, or a bulk run's pace, within a few seconds."""
        if not (changes := options.checked("adjustment", given)):
            *some, last = options.fields("adjustment")
            raise InvalidInput(f"Give adjust at least one of {', '.join(some)} and {last}.")
        with self._app.steering(session, self.id) as steering:
            run = steering.live(self.id, "adjusted", lock=True)
            if pace := options.to_store(changes):
                if not run.traits.has_items:
                    raise WrongState(f"Run {run.id} is no bulk run, so it has no pace to adjust.")
                definition = self._app.registry[run.task]
                options.check_together({**definition.options, **pace})
                ranges.adjust(steering, run, definition.settings(run).interval, pace)
            if priority := changes.get("priority"):
                priorities.change(steering.db, steering.connection, run, LEVELS[priority])

    def send(self, name: str, value: Any, *, session: AnySession | None = None) -> None:
        """Gives a flow the message that `flow.wait_for(name, ...)` returns."""
        what = f"The message {label(name, 'The name of a message')!r}"
        stored = message(value, what, limits.FLOW_VALUE_BYTES)
        with self._app.steering(session, self.id) as steering:
            messages.send(steering, self.id, name, stored)

    info_async = async_version(info)
    wait_async = async_version(wait)
    result_async = async_version(result)
    failures_async = async_version(failures)
    pause_async = async_version(pause)
    resume_async = async_version(resume)
    cancel_async = async_version(cancel)
    retry_async = async_version(retry)
    undo_async = async_version(undo)
    reschedule_async = async_version(reschedule)
    adjust_async = async_version(adjust)
    send_async = async_version(send)

    def __repr__(self) -> str:
        return f"<Run {self.id}>"


async def _streamed(begin: Callable[[], Iterator[T]]) -> AsyncIterator[T]:
    found = await in_thread(begin)
    while some := await in_thread(lambda: list(itertools.islice(found, 1000))):
        for each in some:
            yield each
