"""Runs a generated handler as jobs, lone actions or a chain, with pauses and cancels."""

import asyncio
import contextlib
import dataclasses
import itertools
import threading
import time

from corral import WrongState
from corral.model import timing
from tests.oracle import handlers
from tests.oracle.schemas import NODES, author

LINES = 20  # More than the relay starts at once, so they meet in the overflow.
_CHAINS = 4
_names = (f"traffic-{n}" for n in itertools.count())


@dataclasses.dataclass(frozen=True)
class Plan:
    """Job n works on node n. Each field from `ordinary` on holds the numbers of some jobs."""

    shape: str = "line"
    jobs: tuple = tuple(range(NODES))
    newest_first: bool = False
    on_failure: str = "continue"
    ordinary: tuple = ()
    rolling_back: tuple = ()
    starting: tuple = ()
    cancelling: tuple = ()
    """Each cancels the job two places on, in its own transaction."""
    cancelled: tuple = ()
    paused: tuple = ()
    pausing_all: tuple = ()
    """During its first call, somebody else pauses the whole queue or chain."""
    interrupting: tuple = ()
    """During its first call, somebody else cancels `victim`."""
    victim: int = 0

    @classmethod
    def draw(cls, pick):
        def some(chance, most=1):
            return tuple(pick.sample(range(NODES), most * (pick.random() < chance)))

        shape = pick.choice(["line", "line", "line", "lines", "lines", "actions", "chain"])
        plan = cls(shape, ordinary=some(0.2, 3), rolling_back=some(0.2, 2))
        if shape != "actions":
            plan = dataclasses.replace(plan, pausing_all=some(0.4))
        if shape != "chain":
            when = some(0.5)
            victim = (sum(when) + pick.choice([-2, -1, 0, 1, 2])) % NODES
            steered = {"cancelled": some(0.3, 3), "paused": some(0.3), "interrupting": when}
            plan = dataclasses.replace(plan, **steered, victim=victim)
        if shape in ("line", "lines"):
            rules = pick.random() < 0.15, pick.choice(["continue", "continue", "hold"])
            plan = dataclasses.replace(plan, newest_first=rules[0], on_failure=rules[1])
        if shape == "line":
            plan = dataclasses.replace(plan, starting=some(0.3, 2), cancelling=some(0.3))
        return plan

    def line_of(self, n):
        return {"lines": n % LINES, "actions": n}.get(self.shape, 0)


class Traffic:
    """The worker has one slot, so the jobs' last calls are in the order in which they ended."""

    def __init__(self, kit, engine, program, schema, plan, database_only):
        self._engine = engine
        self._kit, self._program, self._schema, self._plan = kit, program, schema, plan
        self._calls, self._others, self._called_before_pause = [], [], None
        self._runs, self.endings = {}, {}
        app, name = kit.app, next(_names)
        rules = {"newest_first": plan.newest_first, "on_failure": plan.on_failure}
        self._pausable = app.queue(name, key="key", **rules)
        decorator = {"actions": app.action, "chain": app.chain}.get(plan.shape, self._pausable.task)
        more = {"max_iterations": None} if plan.shape == "chain" else {}
        self._tasks = [
            decorator(name=f"{name}-{at}", database_only=shares, **more)(self._handler())
            for at, shares in enumerate([database_only, False])
        ]

    def _task(self, n):
        return self._tasks[n in self._plan.ordinary]

    def _handler(self):
        def plain(ctx, key: int, n: int, trail: list[int]):
            if self._note(ctx.session, n):
                self._disturb(n)
            return self._work(ctx, ctx.session, n, trail)

        async def awaiting(ctx, key: int, n: int, trail: list[int]):
            if self._note(ctx.session.sync_session, n):
                await asyncio.to_thread(self._disturb, n)
            return await ctx.session.run_sync(lambda session: self._work(ctx, session, n, trail))

        return awaiting if self._program.is_async else plain

    def _work(self, ctx, session, n, trail):
        plan, schema = self._plan, self._schema
        row = session.get(schema.Node, schema.key(n % NODES))
        found = [row and row.value, ctx.attempt, ctx.iteration, author.get()]
        if row:
            handlers.perform(self._program.steps, schema, session, row, trail)
        if n in plan.rolling_back:
            session.commit()
            session.add(schema.Log(text="taken back"))
            session.flush()
            session.rollback()
        if n in plan.starting:
            self._task(n).start(0, n + NODES, [])
        if n in plan.cancelling:
            self._runs[(n + 2) % NODES].cancel()
        if plan.shape == "chain" and n + 1 < NODES:
            return self._task(n + 1).next(0, n + 1, [])
        return found

    def _note(self, session, n):
        """Gives whether it is the job's first call."""
        self._calls.append((session, n))
        return sum(n == each for _, each in self._calls) == 1

    def _disturb(self, n):
        if n in self._plan.interrupting:
            self._as_somebody_else(self._runs[self._plan.victim].cancel)
        if n in self._plan.pausing_all:
            self._as_somebody_else(self._pause)

    def _as_somebody_else(self, act):
        """On SQLite, that must wait for the handler's transaction to end."""
        self._others.append(other := threading.Thread(target=act))
        other.start()
        if self._engine.name != "sqlite":
            other.join()

    def _pause(self):
        with contextlib.suppress(WrongState):  # The chain has ended meanwhile.
            self._pausable.pause()
            time.sleep(2 * timing.FRESH_CHECK)
            if self._engine.name != "sqlite":
                self._called_before_pause = {n for _, n in self._calls}

    def run(self):
        if self._plan.shape == "chain":
            self._run_chains()
        else:
            self._run_jobs()
        return self

    def _run_chains(self):
        """After a failure, a new chain goes on from the next node."""
        first = 0
        while first < NODES and len(self.endings) < _CHAINS:
            with self._engine.begin() as connection:  # It may not begin before it is noted here.
                task = self._task(first).using(session=connection)
                self._pausable = run = task.start(0, first, [])
            self._work_through_pause(lambda: range(first, first + run.info().iterations))  # noqa: B023
            info = run.info()
            self.endings[first] = (*_ending(run), info.iterations)
            first += info.iterations + 1

    def _run_jobs(self):
        plan = self._plan
        with self._engine.begin() as connection:  # None begins before all are set up.
            if connection.dialect.name == "postgresql":  # This driver reads no other style.
                connection.exec_driver_sql("SET LOCAL DateStyle = ISO")
            for n in plan.jobs:
                task = self._task(n).using(session=connection)
                self._runs[n] = task.start(plan.line_of(n), n, [])
            for n in plan.paused:
                self._runs[n].pause(session=connection)
            for n in plan.cancelled:
                self._runs[n].cancel(session=connection)
        self._work_through_pause(self._complete)
        assert not set(plan.paused) & {n for _, n in self._calls}, "A paused job was called."
        for n in plan.paused:
            with contextlib.suppress(WrongState):  # It has been cancelled.
                self._runs[n].resume()
        self._work_through_pause(self._complete)
        while plan.on_failure == "hold" and self._drop_failed_jobs():
            self._work_through_pause(self._complete)
        self.endings = {n: _ending(run) for n, run in self._every_run().items()} | self.endings

    def _every_run(self):
        app = self._kit.app
        listed = (info for task in self._tasks for info in app.list_runs(task=task.name))
        return {info.args["n"]: app.get_run(info.id) for info in listed}

    def _complete(self):
        return [n for n, run in self._runs.items() if run.info().status == "complete"]

    def _drop_failed_jobs(self):
        """Gives whether any was holding its line."""
        listed = (self._kit.app.list_runs(task=task.name, status="failed") for task in self._tasks)
        failed = list(itertools.chain(*listed))
        for info in failed:
            n, run = info.args["n"], self._kit.app.get_run(info.id)
            its_line = [m for _, m in self._calls if self._plan.line_of(m) == self._plan.line_of(n)]
            assert its_line[-1] == n, f"The line went on past the failure of job {n}."
            self.endings[n] = _ending(run)
            run.cancel()
        return bool(failed)

    def _work_through_pause(self, complete):
        self._kit.settle()
        while self._others:
            self._others.pop().join()
            self._kit.settle()
            if self._others:
                continue
            if self._called_before_pause is not None:
                late = set(complete()) - self._called_before_pause
                assert not late, f"The jobs {late} began after a pause."
                self._called_before_pause = None
            with contextlib.suppress(WrongState):
                self._pausable.resume()
            self._kit.settle()

    @property
    def order(self):
        """The jobs and steps that have committed or failed, in that order."""
        last = reversed(dict.fromkeys(n for _, n in reversed(self._calls)))
        if self._plan.shape == "chain":
            return list(last)
        return [n for n in last if self.endings[n][0] != "cancelled"]

    @property
    def shared(self):
        """The jobs or steps of each transaction that was the last for several."""
        last = {n: session for session, n in self._calls}
        together = {}
        for n in self.order:
            together.setdefault(last[n], []).append(n)
        return [each for each in together.values() if len(each) > 1]


def _ending(run):
    info = run.info()
    assert info.status.final, f"It is stranded: {info}"
    if info.status == "complete":
        return "complete", run.result()
    return info.status.value, info.status == "failed" and info.error.partition(":")[0]
