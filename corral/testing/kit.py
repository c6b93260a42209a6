"""An app on a scratch database, with the means to run its tasks."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import itertools
import time
from collections.abc import Callable, Coroutine, Iterator
from datetime import datetime, timedelta
from typing import Any, Concatenate, ParamSpec, TypeVar

from sqlalchemy import URL, Executable, MetaData, text
from sqlalchemy.orm import Session

from corral.api.app import App
from corral.api.binding import Binding
from corral.api.run import Run
from corral.api.tasks import Task
from corral.db import scratch
from corral.db.opening import DatabaseLike
from corral.engine.activity import Abandoned
from corral.engine.threads import in_thread
from corral.engine.worker import WorkerState
from corral.model.errors import InvalidInput
from corral.model.info import RunInfo
from corral.model.times import Duration, seconds
from corral.runtime.background import working
from corral.runtime.connect import Server
from corral.runtime.worker import Worker
from corral.testing import direct
from corral.testing.due import next_due
from corral.testing.skipping import SkippingServer

P = ParamSpec("P")
R = TypeVar("R")


def _on_callers_loop(
    method: Callable[Concatenate[Kit, P], R],
) -> Callable[Concatenate[Kit, P], Coroutine[Any, Any, R]]:
    """The method's `_async` version, during which async handlers can use the test's clients."""

    @functools.wraps(method)
    async def awaited(kit: Kit, /, *args: P.args, **kwargs: P.kwargs) -> R:
        kit.use_loop(asyncio.get_running_loop())
        try:
            return await in_thread(functools.partial(method, kit, *args, **kwargs))
        finally:
            kit.use_loop(None)

    return awaited


class Kit:
    patience = 60.0
    """The real seconds after which waiting for work fails the test."""

    def __init__(
        self,
        app: App,
        metadata: MetaData | None,
        database: DatabaseLike,
        server: Callable[[], Server] | None,
    ) -> None:
        """Without `server`, the kit has a time-skipping server of its own."""
        self.app, self._server = app, server
        self._skipping: SkippingServer | None = None
        self._worker: Worker | None = None
        self._stack = contextlib.ExitStack()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._move_app(database)
        if metadata:
            getattr(metadata, "metadata", metadata).create_all(self.engine)

    def _move_app(self, database: DatabaseLike) -> None:
        """Puts the app on the scratch database, and its sessionmaker too, for its own code."""
        app, binding = self.app, Binding(database)
        former = app.swap(binding)
        self._stack.callback(app.swap, former)
        self._stack.callback(setattr, app.clock, "ahead", app.clock.ahead)
        self.engine = scratch.plain_engine(binding.unprepared)
        if former and not hasattr(database, "kw"):  # A sessionmaker stands in for the app's.
            apps = former.unprepared
            if apps.async_sessions:
                engine: Any = database
                if not hasattr(database, "sync_engine"):
                    engine = scratch.async_engine(binding.unprepared, like=apps)
                if isinstance(database, str | URL):  # Handlers then use the app's kind of driver.
                    app.swap(binding := Binding(engine))
                self._rebind(apps.async_sessions, engine)
            self._rebind(apps.sessions, self.engine)
            binding.unprepared.sessions = apps.sessions  # for its class and its events
            binding.unprepared.async_sessions = apps.async_sessions
        self._stack.callback(binding.unprepared.close)

    def _rebind(self, sessions: Any, engine: object) -> None:
        self._stack.callback(sessions.configure, bind=sessions.kw.get("bind"))
        sessions.configure(bind=engine)

    def close(self) -> None:
        self._stack.close()

    @contextlib.contextmanager
    def session(self) -> Iterator[Session]:
        """A session on the scratch database, which commits at the end of the block."""
        with Session(self.engine, expire_on_commit=False) as session:
            yield session
            session.commit()

    def add(self, *rows: object) -> None:
        with self.session() as session:
            session.add_all(rows)

    def scalars(self, query: Executable | str) -> list[Any]:
        with self.session() as session:
            return list(session.scalars(text(query) if isinstance(query, str) else query))

    def call(self, task: Task[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Calls a handler once and commits, with no Temporal. A bulk task's item comes first."""
        worker = WorkerState(self.app.registry, self.app.binding.db)
        worker.callers_loop = self._loop
        return direct.call(worker, task.definition, task.options, args, kwargs)

    def run(self, task: Task[P, Any], /, *args: P.args, **kwargs: P.kwargs) -> RunInfo:
        """Starts a task and works until it ends, which must be `complete`."""
        return self.finish(task.start(*args, **kwargs))

    def finish(self, run: Run[Any], expect: str = "complete") -> RunInfo:
        """Works until `run` ends, which must be as expected. Time skipping skips its waits."""
        __tracebackhide__ = True
        self.work()
        deadline = time.monotonic() + self.patience
        while self._skipping and (due := self.settle()) and not run.info().status.final:
            if time.monotonic() > deadline:
                break
            self._skip_to(due)
        info = run.wait(max(0, deadline - time.monotonic()))
        self._await_hooks(run, deadline)
        if info.status != expect:
            failures = "".join(
                f"\n\nItem {each.item!r}: {each.traceback or each.error}"
                for each in run.failures()[:3]
            )
            raise AssertionError(
                f"{info.task} ended {info.status}, not {expect}. {info.error or ''}{failures}"
            )
        return info

    def _await_hooks(self, run: Run[Any], deadline: float) -> None:
        """A run is final at its last commit, while `after_commit` hooks and the like go on."""
        activities = self.work().state.activities
        while time.monotonic() < deadline and any(
            watch and watch.link.committing and any(its.run.id == run.id for its in watch.claims)
            for watch in [each.watch for each in tuple(activities)]
        ):
            time.sleep(0.005)

    def advance(self, duration: Duration) -> None:
        """Moves time on, and works on everything that falls due on the way, in order."""
        if self._server:
            raise InvalidInput(
                "To advance time, make the kit with corral(..., time_skipping=True)."
            )
        length = timedelta(seconds=seconds(duration, "The duration"))
        due = self.settle()
        end = self.app.now() + length
        while due and due <= end:
            self._skip_to(due)
            due = self.settle()
        self._skip_to(end)
        self.settle()

    def interrupt(self, *, after: int) -> None:
        """Has the worker die once: as the `after`th call from now returns, before it commits."""
        calls = itertools.count(1)

        def count() -> None:
            if next(calls) == after:
                raise Abandoned

        self.work().state.after_call = count

    def settle(self) -> datetime | None:
        """Works until nothing is due. Gives the time at which something is, if there is one."""
        self.work()
        began = time.monotonic()
        while (due := next_due(self.app)) and due <= self.app.now():
            if (waited := time.monotonic() - began) > self.patience:
                live = self.app.list_runs(status=["pending", "calculating"], limit=5)
                listed = ", ".join(f"{run.task} ({run.waiting_for or run.status})" for run in live)
                raise AssertionError(f"Work is still due after {self.patience:g} s: {listed}")
            time.sleep(min(0.01 + waited / 20, 0.5))  # Each look takes time from the worker.
        return due

    def work(self) -> Worker:
        """Starts the worker, which then runs until the test ends."""
        if self._worker is None:
            if self._server:
                server = self._server()
            else:
                self._skipping = self._stack.enter_context(contextlib.closing(SkippingServer()))
                server = self._skipping.server
                self.app.clock.catch_up(self._skipping.skip_to(self.app.now().timestamp()))
            self._worker = Worker(self.app.registry, self.app.binding.db, server.ui)
            self._stack.enter_context(working(self._worker, server.connect))
        self._worker.state.callers_loop = self._loop
        return self._worker

    call_async = _on_callers_loop(call)
    run_async = _on_callers_loop(run)
    finish_async = _on_callers_loop(finish)
    advance_async = _on_callers_loop(advance)
    settle_async = _on_callers_loop(settle)

    def use_loop(self, loop: asyncio.AbstractEventLoop | None) -> None:
        """Has async handlers run on `loop` from now on, or else on a loop of Corral's own."""
        self._loop = loop
        if self._worker:
            self._worker.state.callers_loop = loop

    def _skip_to(self, time: datetime) -> None:
        assert self._skipping is not None
        self.app.clock.catch_up(self._skipping.skip_to(time.timestamp() + 0.01))
