"""A bulk run stores what a plain loop stores, with and without `database_only`."""

import collections
import contextlib

import pytest
from sqlalchemy.ext.asyncio import AsyncEngine, async_sessionmaker
from sqlalchemy.orm import sessionmaker

from corral.model.ways import Way
from tests.bulk.worlds import engine_for
from tests.oracle.compare import PRODUCTION, TRAPS, Oracle, Program, programs_of, with_trap
from tests.oracle.deployments import DRIVERS, Deployments
from tests.oracle.search import MINUTES, assert_shares, in_two_lengths, search, with_time_to_search
from tests.support import on_both, on_postgres

PROGRAMS = 16


@pytest.fixture
def counts():
    return collections.Counter()


@pytest.fixture
def open_oracle(kit_on, counts):
    @contextlib.contextmanager
    def open_oracle(engine, plain):
        if isinstance(engine, AsyncEngine):
            sessions = sessionmaker()
            given, engine = (
                async_sessionmaker(engine, sync_session_class=sessions),
                engine.sync_engine,
            )
        else:
            given = sessions = sessionmaker(engine)
        with kit_on(given) as kit:
            yield Oracle(kit, (sessions, engine), (sessionmaker(plain), plain), counts)

    return open_oracle


@pytest.fixture
def oracle(database, open_oracle):
    engine = engine_for(database)
    with open_oracle(engine, engine) as made:
        yield made
    engine.dispose()


@pytest.fixture
def oracles(database, open_oracle):
    with contextlib.closing(Deployments(database, open_oracle)) as made:
        yield made


@on_both
@with_time_to_search
@pytest.mark.filterwarnings("ignore::sqlalchemy.exc.SAWarning")
@in_two_lengths("most", len(DRIVERS), PROGRAMS)
def test_generated_programs_give_the_rows_and_failures_of_a_plain_loop(oracles, counts, most):
    def trial(number):
        drawn, parts = programs_of(number, PROGRAMS), len(DRIVERS)
        for part in range(parts):
            with oracles.app(parts * number + part) as oracle:
                for program in drawn[part:most:parts]:
                    oracles.drawn[f"key {program.key}"] += 1
                    oracle.compare(program)

    search(trial, counts, oracles.drawn, quick=1)
    if most == PROGRAMS:  # A few programs are too few for a share.
        assert_shares(
            counts,
            ("shared a transaction", "programs", 0.25),
            # The traps below hold each way to its cases, and a long search to its share.
            *((way.name, "programs", 0.05) for way in Way if MINUTES),
        )


@pytest.mark.long
@on_both
def test_each_trap_by_itself_gives_the_rows_and_failures_of_a_plain_loop(oracle):
    for trap in TRAPS:
        print(trap)
        oracle.compare(with_trap(Program(in_order=True), trap, every=1), ways=[True])
        assert oracle.way is PRODUCTION.get(trap, oracle.way), trap


@on_postgres
def test_a_deferred_constraint_fails_as_in_a_plain_loop_after_a_listener_has_set_a_value(oracle):
    program = Program(
        features=frozenset({"deferred"}),
        hooks=frozenset({"set at begin"}),
        steps=(("move to a later group", 1, 1), ("fail", 2, 8)),
    )
    oracle.compare(program, ways=[False])
