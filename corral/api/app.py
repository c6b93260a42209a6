"""The `App`: a database, and the tasks that change it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Coroutine, Iterable, Iterator, Sequence
from contextvars import ContextVar
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, Concatenate, Literal, ParamSpec, TypeVar, Unpack, overload

from corral.api import built_in
from corral.api.binding import Binding
from corral.api.decorators import Async, ItemHandler, MakesAction, Plain, Step, decorator
from corral.api.queues import Queue
from corral.api.run import Run
from corral.api.schedules import Schedules
from corral.api.tasks import Action, BulkTask, ChainTask, StatementTask, Task, task_of
from corral.db.opening import DatabaseLike
from corral.engine.threads import async_version
from corral.flows.flow import Flow
from corral.model import options
from corral.model.checks import label, one_of, suggestion, whole
from corral.model.context import Work
from corral.model.errors import InvalidInput
from corral.model.info import RunInfo, Status
from corral.model.queues import QueueRules
from corral.model.rates import Limit, LimitInfo
from corral.model.times import Duration, above_zero, moment
from corral.store import permits, runs, searches
from corral.store.searches import Search
from corral.tasks import tenants
from corral.tasks.definition import key_text
from corral.tasks.registry import Registry
from corral.tasks.scope import refuse_at_import

if TYPE_CHECKING:
    from sqlalchemy import Delete, Insert, Update
    from sqlalchemy.orm import Session

    from corral.runtime.background import BackgroundWorker

P = ParamSpec("P")
R = TypeVar("R")
Around = TypeVar("Around", bound=Callable[[Work], Iterator[None]])

_FlowFunction = Callable[Concatenate[Flow, P], Coroutine[Any, Any, R]]
_Statement = Callable[P, "Update | Delete | Insert"]


class App(Schedules):
    """`database` is a URL, an Engine or a sessionmaker, plain or async.

    Without it, CORRAL_DATABASE_URL is read. The values of the variables in `carry` are stored at
    each start, and set for all of that run's work. `tenant` is a further one, which keeps the runs
    of its different values apart. `throttle` has checks that can hold bulk runs.
    With `keep`, a timedelta or seconds, workers prune the runs that ended longer ago than that.
    """

    def __init__(
        self,
        database: DatabaseLike | None = None,
        *,
        max_iterations: int | None = 10,
        max_depth: int = 10,
        carry: Sequence[ContextVar[Any]] = (),
        tenant: ContextVar[Any] | None = None,
        throttle: Sequence[Callable[[Session], str | None]] = (),
        keep: Duration | None = None,
    ) -> None:
        given = {"max_iterations": max_iterations}
        cap = options.checked("chain", given)["max_iterations"]
        checks = options.checked("bulk", {"throttle": throttle}, decorator=True)["throttle"]
        depth = whole(max_depth, "max_depth", 0)
        kept = None if keep is None else timedelta(seconds=above_zero(keep, "keep"))
        registry = Registry(cap, depth, _carried(carry, tenant), checks, tenant, kept)
        built_in.define_all(registry)
        super().__init__(database, registry)

    def bind(self, database: DatabaseLike) -> None:
        """Sets or replaces the database, for an app that learns of it after its tasks are made."""
        if former := self.swap(Binding(database)):
            former.unprepared.close()

    @overload
    def bulk(self, fn: ItemHandler[P], /) -> BulkTask[P]: ...
    @overload
    def bulk(
        self, /, **given: Unpack[options.BulkTaskOptions]
    ) -> Callable[[ItemHandler[P]], BulkTask[P]]: ...
    def bulk(self, fn: Any = None, /, **given: Any) -> Any:
        """Defines a handler `(ctx, item, ...)` that is called for each item of a list."""
        return decorator(self, "bulk", fn, given)

    @overload
    def statement(self, fn: _Statement[P], /) -> StatementTask[P]: ...
    @overload
    def statement(
        self, /, **given: Unpack[options.StatementTaskOptions]
    ) -> Callable[[_Statement[P]], StatementTask[P]]: ...
    def statement(self, fn: Any = None, /, **given: Any) -> Any:
        """Defines a function that gives an UPDATE, DELETE or INSERT, to be applied in ranges."""
        return decorator(self, "bulk", fn, given, mode="statement")

    @overload
    def chain(self, fn: Step[P], /) -> ChainTask[P]: ...
    @overload
    def chain(
        self, /, **given: Unpack[options.ChainTaskOptions]
    ) -> Callable[[Step[P]], ChainTask[P]]: ...
    def chain(self, fn: Any = None, /, **given: Any) -> Any:
        """Defines a step `(ctx, ...)`, which goes on by returning `task.next(...)`."""
        return decorator(self, "chain", fn, given)

    @overload
    def action(self, fn: Async[P, R], /) -> Action[P, R]: ...
    @overload
    def action(self, fn: Plain[P, R], /) -> Action[P, R]: ...
    @overload
    def action(self, /, **given: Unpack[options.HandlerOptions]) -> MakesAction: ...
    def action(self, fn: Any = None, /, **given: Any) -> Any:
        """Defines a handler `(ctx, ...)` that is started alone, or batched by a flow."""
        return decorator(self, "action", fn, given)

    @overload
    def flow(self, fn: _FlowFunction[P, R], /) -> Task[P, R]: ...
    @overload
    def flow(
        self, /, **given: Unpack[options.TaskOptions]
    ) -> Callable[[_FlowFunction[P, R]], Task[P, R]]: ...
    def flow(self, fn: Any = None, /, **given: Any) -> Any:
        """Defines an `async def (flow, ...)` that batches actions up to commit points."""
        return decorator(self, "flow", fn, given)

    def around(self, fn: Around) -> Around:
        """Has a generator `(work: Work)` wrap each transaction that is made for a run."""
        if not bool(inspect.isgeneratorfunction(fn)):
            raise InvalidInput(
                f"@app.around needs a plain `def` with one `yield`, and {fn!r} is none. "
                "Its session is a plain one, in an async app too."
            )
        self.registry.arounds.append(fn)
        return fn

    def queue(
        self,
        name: str,
        *,
        key: str | None = None,
        on_failure: Literal["continue", "hold"] = "continue",
        newest_first: bool = False,
    ) -> Queue:
        """Defines a queue, with one line for each value of its tasks' argument `key`."""
        rules = QueueRules(
            label(name, "A queue's name"),
            key,
            one_of(on_failure, "on_failure", "continue", "hold"),
            one_of(newest_first, "newest_first", True, False),
            has_tenants=self.registry.tenant is not None,
        )
        if self.registry.queues.setdefault(name, rules) is not rules:
            raise InvalidInput(f"The app already has a queue {name}. Give this one another name.")
        return Queue(self, rules)

    def limit(
        self,
        name: str,
        *,
        rate: float | None = None,
        per: Duration = 1,
        concurrency: int | None = None,
        per_tenant: bool = False,
    ) -> Limit:
        """Defines a limit for tasks to share: `rate` calls begun in each `per`, evenly spaced,
        and `concurrency` calls at a time. It delays calls, and never drops one.

        With `per_tenant`, each tenant has that much to itself. Runs with no tenant count as one.
        """
        limit = Limit.checked(name, rate, per, concurrency, per_tenant)
        if per_tenant and self.registry.tenant is None:
            raise InvalidInput(
                f"The limit {name} has per_tenant=True, but the app has no tenants. "
                "Give it the variable that names them, with App(tenant=...)."
            )
        if self.registry.limits.setdefault(name, limit) is not limit:
            raise InvalidInput(f"The app already has a limit {name}. Give this one another name.")
        return limit

    def get_task(self, name: str) -> Task[..., Any]:
        return task_of(self, self.registry[name])

    def get_queue(self, name: str) -> Queue:
        if name not in self.registry.queues:
            raise InvalidInput(f"There is no queue {name}.{suggestion(name, self.registry.queues)}")
        return Queue(self, self.registry.queues[name])

    def get_run(self, id: str) -> Run[Any]:
        return Run(self, self.read(runs.get, id).id, is_known=True)

    def list_runs(
        self,
        *,
        status: str | Iterable[str] | None = None,
        task: str | Task[..., Any] | None = None,
        key: object = None,
        tenant: str | int | None = None,
        due_after: datetime | None = None,
        due_before: datetime | None = None,
        limit: int | None = None,
    ) -> list[RunInfo]:
        """The runs that match, newest first. While a tenant is set, only its own can match."""
        which = self.filter(status, task, key, due_after, due_before)
        which.tenant = None if tenant is None else tenants.text(tenant)
        most = 2**31 - 1 if limit is None else whole(limit, "limit", 1)
        return self.read(searches.listed, which, self.now(), most)

    def list_limits(self) -> list[LimitInfo]:
        """While a tenant is set, only its own calls are counted."""
        found = []
        for name, limit in sorted(self.registry.limits.items()):
            calling, waiting = self.read(permits.counts, name, self.now())
            tasks = sorted(d.name for d in self.registry if d.options.get("limit") is limit)
            found.append(LimitInfo(**vars(limit), tasks=tasks, calling=calling, waiting=waiting))
        return found

    list_limits_async = async_version(list_limits)
    get_run_async = async_version(get_run)
    list_runs_async = async_version(list_runs)

    def worker(self, local: bool = False) -> BackgroundWorker:
        """A context manager, plain or async, that works on runs in this process.

        `local` lets a PostgreSQL app use the embedded Temporal server.
        """
        from corral.runtime.background import BackgroundWorker  # Callers need no Temporal.

        refuse_at_import("app.worker()")
        return BackgroundWorker(self.registry, lambda: self.binding.db, local=local)

    def filter(
        self,
        status: str | Iterable[str] | None,
        task: str | Task[..., Any] | None,
        key: object,
        due_after: datetime | None,
        due_before: datetime | None,
    ) -> Search:
        known = [each.value for each in Status]
        statuses = [status] if isinstance(status, str) else status or ()
        name = task.name if isinstance(task, Task) else task
        return Search(
            statuses=tuple(Status(one_of(each, "status", *known)) for each in statuses),
            tasks=self.registry.names_of(label(name, "task")) if name else (),
            key=None if key is None else key_text(key),
            due_after=due_after and moment(due_after, "due_after"),
            due_before=due_before and moment(due_before, "due_before"),
        )


def _carried(carry: object, tenant: object) -> tuple[ContextVar[Any], ...]:
    if not isinstance(carry, list | tuple) or not all(isinstance(v, ContextVar) for v in carry):
        raise InvalidInput(f"carry must be a list of ContextVars, not {carry!r}.")
    if not isinstance(tenant, ContextVar | None):
        raise InvalidInput(f"tenant must be the ContextVar that holds the tenant, not {tenant!r}.")
    carry = [*carry, tenant] if tenant and tenant not in carry else carry
    if len({each.name for each in carry}) < len(carry):
        raise InvalidInput(
            "Two of the variables in carry have one name. Values are stored by name."
        )
    return tuple(carry)
