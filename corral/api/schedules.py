"""Schedules, which start an ordinary run at each tick."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from corral.api.base import AppBase
from corral.api.run import AnySession, Run
from corral.api.tasks import Task
from corral.engine.threads import async_version
from corral.model.checks import label, suggestion
from corral.model.errors import InvalidInput, WrongState
from corral.model.schedules import Missed, ScheduleInfo
from corral.model.times import Duration
from corral.store import schedule_reading, schedules
from corral.tasks import scheduling
from corral.tasks.scope import refuse_at_import


class Schedule:
    """The methods that steer only write rows. With `session`, they join its transaction."""

    def __init__(self, app: AppBase, name: str) -> None:
        self._app = app
        self.name = name

    def pause(self, *, session: AnySession | None = None) -> bool:
        """Lets no tick start a run, through any deploy. False if it was paused already.

        Runs that have been started go on.
        """
        self._check_reach()
        with self._app.steering(session) as steering:
            return schedules.pause(steering, self.name)

    def resume(self, *, session: AnySession | None = None) -> bool:
        """Goes on with the next tick, and makes up none. False if it was not paused."""
        self._check_reach()
        with self._app.steering(session) as steering:
            return schedules.resume(steering, self.name)

    def start_now(self, *, session: AnySession | None = None) -> Run[Any]:
        """Starts one more run, even in a pause or beside another. The ticks stay as they are."""
        refuse_at_import("start_now()")
        self._check_reach()
        app, now = self._app, self._app.now()
        if (scheduled := app.registry.schedules.get(self.name)) is None:
            raise WrongState(
                f"The schedule {self.name} is not in the code, so it can't be started."
            )
        with (
            scheduling.start(app.registry, scheduled, now, now) as start,
            app.writing(session) as (db, connection),
        ):
            run_id = start.store(db, connection, scheduled.arguments)
            schedules.attach(db, connection, self.name, run_id)
        return Run(app, run_id, is_known=True)

    def info(self) -> ScheduleInfo:
        """It shows the definition by which workers go, which may be newer than this process's."""
        self._check_reach()
        app = self._app
        with app.reading() as (db, connection):
            whole = app.binding.db  # The chain that makes the ticks is no tenant's run.
            row = schedules.get(whole, connection, self.name)
            declared = row.definition if row else app.registry.schedules[self.name].declaration
            return schedule_reading.info(db, connection, declared, row, app.now(), whole)

    def _check_reach(self) -> None:
        if (own := _of_tenant(self._app)) is not None and self.name not in own:
            raise _unknown(self.name, own)

    pause_async = async_version(pause)
    resume_async = async_version(resume)
    start_now_async = async_version(start_now)
    info_async = async_version(info)

    def __repr__(self) -> str:
        return f"<Schedule {self.name}>"


class Schedules(AppBase):
    """The part of `App` that has to do with schedules."""

    def schedule(
        self,
        name: str,
        task: Task[..., Any],
        *,
        cron: str | None = None,
        every: Duration | None = None,
        tz: str = "UTC",
        args: Mapping[str, Any] | None = None,
        missed: Missed = "last",
        overlap: bool = False,
    ) -> Schedule:
        """Has workers start a run of `task` at each tick of `cron` in `tz`, or `every` so long.

        `missed` says which of the ticks that fell in an outage are made up. Without `overlap`, a
        tick is skipped while the run before it has not ended.
        """
        if not isinstance(task, Task) or not self.registry.owns(task.definition):
            raise InvalidInput(f"A schedule needs a task of this app, not {task!r}.")
        when, given = scheduling.timing(cron, every, tz), {} if args is None else args
        scheduling.declare(
            self.registry, name, task.definition, task.options, when, given, missed, overlap
        )
        return Schedule(self, name)

    def get_schedule(self, name: str) -> Schedule:
        is_declared = label(name, "A schedule's name") in self.registry.schedules
        if (self.tenant() or not is_declared) and name not in (known := self._schedule_names()):
            raise _unknown(name, known)
        return Schedule(self, name)

    def list_schedules(self) -> list[ScheduleInfo]:
        """By name, with those that have left the code."""
        return [Schedule(self, name).info() for name in self._schedule_names()]

    get_schedule_async = async_version(get_schedule)
    list_schedules_async = async_version(list_schedules)

    def _schedule_names(self) -> list[str]:
        if (own := _of_tenant(self)) is not None:
            return own
        with self.reading() as (db, connection):
            stored = {each.name for each in schedules.every(db, connection)}
        return sorted(stored | self.registry.schedules.keys())


def _of_tenant(app: AppBase) -> list[str] | None:
    """The schedules that the code declares for the present tenant. None if no tenant is set."""
    if (tenant := app.tenant()) is None:
        return None
    return sorted(name for name, its in app.registry.schedules.items() if its.tenant == tenant)


def _unknown(name: str, known: list[str]) -> InvalidInput:
    return InvalidInput(f"There is no schedule {name}.{suggestion(name, known)}")
