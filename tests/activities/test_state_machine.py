"""Random steering of real runs, against a small model.

A change that commits together with a crowd of starts reaches an overflow, and one that commits
alone reaches the run's own workflow. So a run passes back and forth between the two.
"""

import contextlib
import itertools
from dataclasses import dataclass, field

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    Bundle,
    RuleBasedStateMachine,
    invariant,
    multiple,
    rule,
    run_state_machine_as_test,
)

from corral import Flow, Next, Run, WrongState
from corral.runtime.relay import BURST
from tests.chaos.paths import is_in_overflow
from tests.shop import Entry
from tests.support import on_both

UNITS = 3


@dataclass
class Model:
    """A run of three units of work, each of which may be broken."""

    name: str
    kind: str
    broken: set[int]
    run: Run
    status: str = "paused"
    done: set[int] = field(default_factory=set)

    @property
    def final(self):
        return self.status != "paused"

    def work(self):
        for unit in range(UNITS):
            if unit not in self.broken:
                self.done.add(unit)
            elif self.kind != "bulk":
                break
        if self.kind in ("job", "action") and self.broken:  # its units are one call
            self.done.clear()
        self.status = "failed" if self.broken else "complete"


@pytest.mark.long
@on_both
def test_runs_do_what_the_model_does(app, kit):
    models, names = {}, map(str, itertools.count())
    paths = set()

    @app.action
    def unit(ctx, number: int, name: str):
        ctx.session.add(Entry(text=name, number=number))
        paths.add((models[name].kind, is_in_overflow()))
        assert number not in models[name].broken

    @app.chain
    def chain(ctx, name: str, number: int = 0) -> Next | None:
        unit.fn(ctx, number, name)
        return chain.next(name, number + 1) if number + 1 < UNITS else None

    @app.queue("jobs", key="name").task
    def job(ctx, name: str):
        for number in range(UNITS):
            unit.fn(ctx, number, name)

    @app.action
    def bystander(ctx):
        pass

    @app.flow
    async def flow(flow: Flow, name: str):
        for number in range(UNITS):
            await flow.call(unit, number, name)

    bulk = app.bulk(name="bulk", over=range(UNITS), concurrency=2)(unit.fn)
    ordered = app.bulk(name="ordered", over=range(UNITS), in_order=True, database_only=True)(
        unit.fn
    )
    tasks = {"bulk": bulk, "ordered": ordered, "chain": chain, "job": job, "flow": flow}
    tasks["action"] = app.action(name="action")(job.fn)
    kinds = st.sampled_from(sorted(tasks))
    breakages = st.sets(st.integers(0, UNITS - 1), max_size=2)

    @contextlib.contextmanager
    def transaction(crowded):
        with kit.session() as session:
            yield session
            if crowded:
                bystander.using(session=session).start_many([{}] * BURST)

    class Machine(RuleBasedStateMachine):
        runs = Bundle("runs")

        def __init__(self):
            super().__init__()
            self.mine = []

        @rule(
            target=runs,
            kind=kinds,
            many=st.lists(st.tuples(breakages, st.booleans()), min_size=1, max_size=2),
            crowded=st.booleans(),
        )
        def start(self, kind, many, crowded):
            given, new = [{"name": next(names)} for _ in many], []
            with transaction(crowded) as session:
                task = tasks[kind].using(session=session)
                started = task.start_many(given) if len(many) > 1 else [task.start(**given[0])]
                for args, run, (broken, paused) in zip(given, started, many, strict=True):
                    models[args["name"]] = model = Model(args["name"], kind, broken, run)
                    self.go(model, session, paused)
                    new.append(model)
            self.mine += new
            return multiple(*new)

        def go(self, model, session, paused):
            model.status = "paused"
            model.run.pause(session=session) if paused else model.work()

        @rule(model=runs, verb=st.sampled_from(["pause", "resume"]), crowded=st.booleans())
        def pause_or_resume(self, model, verb, crowded):
            if model.final:
                with pytest.raises(WrongState):
                    getattr(model.run, verb)()
                return
            with transaction(crowded) as session:
                getattr(model.run, verb)(session=session)
            if verb == "resume":
                model.work()

        @rule(model=runs, crowded=st.booleans())
        def cancel(self, model, crowded):
            with transaction(crowded) as session:
                model.run.cancel(session=session)
            model.status = model.status if model.final else "cancelled"

        @rule(model=runs, mend=st.booleans(), paused=st.booleans(), crowded=st.booleans())
        def retry(self, model, mend, paused, crowded):
            if model.status not in ("failed", "cancelled"):
                with pytest.raises(WrongState):
                    model.run.retry()
                return
            if mend and model.broken:
                model.broken.remove(min(model.broken))
            with transaction(crowded) as session:
                model.run.retry(session=session)
                self.go(model, session, paused)

        @invariant()
        def agrees(self):
            kit.settle()
            for model in self.mine:
                stored = kit.scalars(f"SELECT number FROM entry WHERE text = '{model.name}'")
                assert (model.run.info().status, sorted(stored)) == (
                    model.status,
                    sorted(model.done),
                )

    quick = settings(
        max_examples=6, stateful_step_count=15, suppress_health_check=list(HealthCheck)
    )
    run_state_machine_as_test(Machine, settings=quick)
    assert {kind for kind, overflowed in paths if overflowed} == {"action", "chain", "job"}
