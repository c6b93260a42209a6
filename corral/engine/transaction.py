"""One transaction: the app's session, the handlers' calls, and the commit with its receipts.

It works for a list of claims, and commits only if each that has a receipt still stands. The first
claim's run gives it its carried values.
"""

from __future__ import annotations

import contextlib
import inspect
import time
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import Connection

from corral.db.link import Link, NoRow
from corral.engine import around, async_sessions, confinement, coroutines
from corral.engine.activity import Abandoned, Activity, Watch
from corral.engine.reporter import Reporter
from corral.engine.session import HandlerSession, open_session
from corral.model import timing
from corral.model.context import AsyncContext, Context, Work
from corral.model.errors import InvalidInput
from corral.model.faults import CallId, Fault
from corral.model.options import Settings
from corral.model.rows import Claimable, RunRow
from corral.store import progress
from corral.store.claims import Claim
from corral.store.runs import Fenced
from corral.tasks import carrying, tracing
from corral.tasks.definition import Definition
from corral.tasks.scope import Scope, scope


class Redo(Exception):
    """Rolls back a shared transaction, to be made again in another way."""


class Reconnect(Redo):
    """The transaction must be made again on a new connection."""


SIGNALS = (Redo, Fenced, Abandoned)
"""What ends a transaction without being anybody's fault."""


class Transaction:
    session: HandlerSession
    scope: Scope

    def __init__(
        self,
        activity: Activity,
        claims: Sequence[Claim[Claimable]],
        settings: Settings,
        link: Link,
        call: CallId,
        *,
        arounds: bool = True,
    ) -> None:
        self._activity, self._settings = activity, settings
        self._claim = claim = claims[0]
        self._clock = activity.registry.clock
        self._arounds = activity.registry.arounds if arounds else []
        self._began = time.perf_counter()
        self._is_lazy = link.beginning.is_unused
        self._async_session: Any = None
        self._row, self._tick = claim.row, claim.run.tick
        self.db, self.link = activity.db, link
        self.own = link.own
        """Corral's connection in the same transaction, on which no listener of the app's fires."""
        self._reporter = Reporter(self.db, has_items=claim.row is not claim.run)
        self.watch = Watch(
            link, claims, settings.timeout, self._clock.ticks(), call, self._reporter
        )
        self._kept_alive = self.watch.began
        self.calls = 0
        self.is_done = False
        """Whether it has committed, or has read all that it was for."""
        self.error: BaseException | None = None

    @property
    def has_arounds(self) -> bool:
        return bool(self._arounds)

    def run(self, body: Callable[[Transaction], None]) -> Fault | None:
        """Runs `body`, which ends with `commit` or `finish`. Gives its error as a fault."""
        link, run = self.link, self._claim.run
        with self._activity.watching(self.watch):
            link.guarded = True
            try:
                return carrying.restored(self._activity.registry, run.context).run(self._run, body)
            finally:
                link.guarded = False
                self._reporter.close()
                with contextlib.suppress(Exception):
                    self.session.retire()

    def _run(self, body: Callable[[Transaction], None]) -> Fault | None:
        guard: contextlib.AbstractContextManager[None] = contextlib.nullcontext()
        if self._settings.dry_run:  # The parts of a dry run share the link of the whole.
            guard = confinement.in_a_dry_run((self.link, self.link.generation))
        # Where jobs share the transaction, each call has a span of its own instead.
        with guard, tracing.span(None if self._claim.sharing_in else self._claim.run) as report:
            try:
                self._open_and_run(body)
            except BaseException as error:
                self.error = error
                if not self.is_done:
                    self._count_time()
                    with contextlib.suppress(Exception):  # The handler may have missed rows.
                        self.link.check_snapshot()
                fault = Fault.of(error, self._activity.db.scrub, self.watch.call)
                if not isinstance(error, SIGNALS):
                    report(fault)
                return fault
        return None

    def _open_and_run(self, body: Callable[[Transaction], None]) -> None:
        activity, run, link = self._activity, self._claim.run, self.link
        self.session = open_session(activity.db, link)
        self.scope = Scope(activity.registry, self.session, run, activity.clock)
        scope.set(self.scope)
        if not (arounds := self._arounds):
            return body(self)

        def inside() -> None:
            self.session.flush_strictly()
            link.set_savepoint()  # A handler's rollback must not undo what they have set up.
            body(self)

        step = run.current
        args = activity.registry[step.task].signature.read(step.args)
        work = Work(self.session, step.task, run.id, args)
        if self._settings.database_only and run.traits.calls_in_sequence:
            work = around.NotedWork(work, activity.habits.read_by_arounds)
        return around.run(arounds, work, inside, SIGNALS)

    def act_as_previewed(self) -> None:
        """Gives the transaction the role and the settings of its run's preview, if it had one."""
        if (previewed := self._claim.previewed) is None:
            return
        db, link = self._activity.db, self.link
        self.session.connection()  # The app's listeners go first, so that they overrule nothing.
        if not db.restore_session(link, previewed):
            link.used_up = True
            db.handlers.close_idle()
            raise Reconnect
        link.set_savepoint()

    def begin_call(self, call: CallId) -> None:
        """What fails or times out from now on is charged to `call`."""
        self.watch.began, self.watch.call = self._clock.ticks(), call
        is_idle = self.watch.began - self._kept_alive > timing.KEEP_ALIVE
        if is_idle and not (self.link.error or self.link.beginning.is_unused):
            self._kept_alive = self.watch.began
            self.link.send("SELECT 1")

    def call(
        self,
        definition: Definition,
        iteration: int,
        due: datetime,
        item: tuple[Any, ...],
        args: Mapping[str, Any],
        places: str = "",
    ) -> Any:
        """Calls a handler, plain or async, and gives what it returns.

        `places` names the items of a list in the call's idempotency key.
        """
        run, worker = self.scope.run, self._activity.worker
        self.calls += 1
        self._activity.workload.calls += 1
        self.scope.item = iteration
        self.link.beginning.before_call()
        place = (
            run.id,
            self._row.attempt + 1,
            iteration,
            run.total,
            self._tick or due,
            places,
            self._reporter,
        )
        is_async = definition.is_async
        context = AsyncContext(self._view(), *place) if is_async else Context(self.session, *place)
        self._reporter.call = context, run.epoch, run.calls + self._activity.workload.calls
        value = definition.fn(context, *item, **args)
        if is_async:
            value = coroutines.run(worker.loop, self.watch, value)
            async_sessions.check_awaited(self._async_session)
        elif value is not None and inspect.iscoroutine(value):
            value.close()
            raise InvalidInput(
                f"{definition.name} returned a coroutine, whose work would never be done. "
                "Make the handler an `async def`, and await it there."
            )
        if worker.after_call:
            worker.after_call()
        return value

    def count_call(self) -> None:
        """Counts work that stands in for a handler's call, such as one range of a statement."""
        self.calls += 1
        self._activity.workload.calls += 1
        if self._activity.worker.after_call:
            self._activity.worker.after_call()

    def _view(self) -> Any:
        if self._async_session is None or self._async_session.sync_session is not self.session:
            self._async_session = async_sessions.around(self._activity.db, self.session)
        return self._async_session

    def turn_to(self, run: RunRow) -> None:
        """The next call is made for `run`, which is one of those that share the transaction."""
        self._row, self._tick = run, run.tick
        self.scope.run, self.scope.made = run, []

    def commit(self, also: Callable[[Connection], None] | None = None, /, **receipt: Any) -> None:
        """`receipt` goes into the claimed row, and `also` writes what follows from it."""
        self.session.flush_strictly()
        link, workload = self.link, self._activity.workload
        self._count_time()
        receipt |= workload.added_to(self._claim.row)
        receipt["transactions"] += int(workload.calls > 0)
        # The commit checks for the claim's next call, unless the app's code may yet pause the run.
        has_later_code = self._arounds or self.session.dispatch.after_commit
        goes_on = self._is_lazy and "owner" not in receipt and not has_later_code

        def write() -> None:
            if also:
                self._claim.write(self.own, **receipt)
                also(self.own)
            else:
                link.before_commit(*self._claim.receipt(receipt))

        self.commit_with(write, recheck=goes_on)

    def commit_with(self, write: Callable[[], None], *, recheck: bool = False) -> None:
        """Commits a session that has been flushed, with the receipts that `write` writes."""
        link = self.link
        self._reporter.write()
        reports = progress.committing.set(self._reporter.latest)
        try:
            with link.as_sqlalchemy():
                link.resume_own_role()
                write()
                through = None if self._settings.dry_run else self.session.commit_truly
                link.commit(through, recheck=recheck)
                self._claim.checked = link.checked
        except NoRow:
            raise Fenced from None
        finally:
            self.is_done = not link.open
            progress.committing.reset(reports)

    def finish(self) -> None:
        """Ends a transaction that was only for reading, and that is then rolled back."""
        self.link.check_snapshot()
        self.is_done = True

    def _count_time(self) -> None:
        began, self._began = self._began, time.perf_counter()
        self._activity.workload.seconds += self._began - began
