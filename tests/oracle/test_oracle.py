"""A bulk run stores what a plain loop stores, with and without `database_only`."""

import pytest
from hypothesis import HealthCheck, Phase, given, seed, settings
from sqlalchemy import create_engine, event
from sqlalchemy.orm import sessionmaker

from corral import App
from corral.bulk import sharing
from tests.oracle.compare import TRAPS, Oracle, Program, programs, with_trap
from tests.oracle.search import MINUTES, assert_shares, search, with_time_to_search
from tests.support import on_both, on_postgres

PROGRAMS = 16


@pytest.fixture
def oracle(database, corral):
    engine = create_engine(database)
    if engine.name == "sqlite":
        event.listen(engine, "connect", lambda raw, _: raw.execute("PRAGMA foreign_keys = ON"))
    sessions = sessionmaker(engine)
    yield Oracle(corral(App(), database=sessions), sessions)
    engine.dispose()


@on_both
@with_time_to_search
@pytest.mark.filterwarnings("ignore::sqlalchemy.exc.SAWarning")
def test_generated_programs_give_the_rows_and_failures_of_a_plain_loop(oracle, monkeypatch):
    judge, verdicts = sharing.flushed_independently, []

    def spy(*args):
        verdicts.append(judge(*args))
        return verdicts[-1]

    def trial(number):
        # A run takes too long for shrinking, and programs are small.
        @seed(number)
        @settings(
            max_examples=PROGRAMS, suppress_health_check=list(HealthCheck), phases=[Phase.generate]
        )
        @given(programs())
        def compare(program):
            verdicts.clear()
            oracle.compare(program)
            oracle.counts["flushed together"] += any(verdicts)

        compare()

    monkeypatch.setattr(sharing, "flushed_independently", spy)
    search(trial, oracle.counts, quick=1)
    assert_shares(
        oracle.counts,
        ("shared a transaction", "programs", 0.25),
        # About a tenth is usual, so a search with fresh seeds often has a little less.
        ("flushed together", "programs", 0.03 if MINUTES else 0.1),
    )


@on_both
def test_each_trap_by_itself_gives_the_rows_and_failures_of_a_plain_loop(oracle):
    for trap in TRAPS:
        print(trap)
        oracle.compare(with_trap(Program(in_order=True), trap, every=1), ways=[True])


@on_postgres
def test_a_deferred_constraint_fails_as_in_a_plain_loop_after_a_listener_has_set_a_value(oracle):
    program = Program(
        features=frozenset({"deferred"}),
        hooks=frozenset({"set at begin"}),
        steps=(("move to a later group", 1, 1), ("fail", 2, 8)),
    )
    oracle.compare(program, ways=[False])
