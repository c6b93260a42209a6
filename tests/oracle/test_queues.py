"""Queues, lone actions and chains give the same with `database_only` as without it.

A line or a chain has one right order, so the same plan is run again without `database_only`. Work
in parallel has many, so its jobs are run again one by one, in the order in which they ended.
"""

import collections
import contextlib
import dataclasses
import random

import pytest
from sqlalchemy.ext.asyncio import AsyncEngine, async_sessionmaker
from sqlalchemy.orm import sessionmaker

from corral.engine.separator import Separator
from corral.model import timing
from tests.oracle import hooks, schemas
from tests.oracle.compare import Program, programs_of
from tests.oracle.deployments import DRIVERS, Deployments
from tests.oracle.search import assert_shares, in_two_lengths, search, with_time_to_search
from tests.oracle.traffic import Plan, Traffic
from tests.support import on_both

PROGRAMS = 16


class QueueOracle:
    def __init__(self, kit, apps, plain, counts):
        """`apps` is the app's plain sessionmaker with its Engine, and `plain` another Engine."""
        self._kit, self._apps, self._engine, self._counts = kit, apps, plain, counts
        kit.work().state.db.handlers.size = 1

    def compare(self, program, plan):
        schemas.drop(self._engine)
        schema = schemas.Schema(program.features, program.key)
        schema.create(self._engine)
        try:
            found, found_rows = self._run(program, schema, plan, database_only=True)
            again = _undisturbed(plan, found)
            expected, rows = self._run(program, schema, again, database_only=False)
            assert found.order == expected.order
            assert {n: found.endings[n] for n in expected.endings} == expected.endings
            assert found_rows == rows
        except Exception as error:
            error.add_note(f"-- {program}\n-- {plan}")
            raise
        finally:
            schema.base.registry.dispose()
        self._counts["programs"] += 1
        self._counts[plan.shape] += 1
        self._counts["shared a transaction"] += bool(found.shared)
        self._counts["shared between lines"] += any(
            len(set(map(plan.line_of, each))) > 1 for each in found.shared
        )

    def _run(self, program, schema, plan, database_only):
        sessions = sessionmaker(self._engine)
        with sessions.begin() as session:
            schema.fill(session)
        with hooks.listening(program.hooks, schema, *self._apps):
            traffic = Traffic(self._kit, self._engine, program, schema, plan, database_only).run()
        with sessions() as session:
            return traffic, schema.rows(session)


def _undisturbed(plan, found):
    """A plan that leaves nothing to chance, and that must give what was found."""
    cancelled = {n for n, ending in found.endings.items() if ending[0] == "cancelled"}
    chance = {plan.victim} & cancelled if plan.interrupting else set()
    if plan.shape in ("line", "chain"):
        return dataclasses.replace(plan, interrupting=(), cancelled=(*plan.cancelled, *chance))
    assert cancelled == {*plan.cancelled, *chance}
    due = sorted(set(plan.jobs) - cancelled, reverse=plan.newest_first)
    assert sorted(found.order, key=plan.line_of) == sorted(due, key=plan.line_of)
    return Plan(jobs=tuple(found.order), rolling_back=plan.rolling_back)


@pytest.fixture
def counts():
    return collections.Counter()


@pytest.fixture
def oracles(database, kit_on, counts, monkeypatch):
    # On a busy machine, no call would be quick enough to share.
    monkeypatch.setattr(timing, "SHARED_TRANSACTION", 10 * timing.SHARED_TRANSACTION)

    @contextlib.contextmanager
    def open_oracle(engine, plain):
        given = sessions = sessionmaker()
        if isinstance(engine, AsyncEngine):
            given, engine = (
                async_sessionmaker(engine, sync_session_class=sessions),
                engine.sync_engine,
            )
        else:
            sessions.configure(bind=engine)
        with kit_on(given) as kit:
            yield QueueOracle(kit, (sessions, engine), plain, counts)

    with contextlib.closing(Deployments(database, open_oracle)) as made:
        yield made


def cases_of(number):
    pick = random.Random(number)
    return [(program, Plan.draw(pick)) for program in programs_of(number, PROGRAMS)]


@on_both
@with_time_to_search
@pytest.mark.filterwarnings("ignore::sqlalchemy.exc.SAWarning")
@in_two_lengths("most", 2, PROGRAMS)
def test_generated_programs_give_the_same_rows_results_failures_and_order(oracles, counts, most):
    def trial(number):
        drawn, parts = cases_of(number), len(DRIVERS)
        for part in range(min(parts, most)):
            with oracles.app(parts * number + part) as oracle:
                for program, plan in drawn[part:most:parts]:
                    oracle.compare(program, plan)

    search(trial, counts, oracles.drawn, quick=1)
    if most == PROGRAMS:  # A few programs are too few for a share.
        assert_shares(
            counts,
            ("shared a transaction", "programs", 0.3),
            ("shared between lines", "programs", 0.05),
        )


@pytest.mark.long
def test_the_oracle_notices_when_calls_are_not_kept_apart(oracles, monkeypatch):
    program = Program(steps=(("log session", 1, 0), ("tag session", 1, 0)))
    with oracles.app(0) as oracle:
        oracle.compare(program, Plan())
        monkeypatch.setattr(Separator, "next", lambda separator: None)
        with pytest.raises(AssertionError):
            oracle.compare(program, Plan())
