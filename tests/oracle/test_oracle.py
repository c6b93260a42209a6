"""A bulk run stores what a plain loop stores, with and without `database_only`.

For a long search with fresh seeds, give the minutes to spend on each database:

    CORRAL_ORACLE_MINUTES=10 pytest tests/oracle -s

It prints each seed, which CORRAL_ORACLE_SEED repeats.
"""

import os
import secrets
import time
import traceback

import pytest
from hypothesis import HealthCheck, Phase, given, seed, settings
from sqlalchemy import create_engine, event
from sqlalchemy.orm import sessionmaker

from corral import App
from corral.bulk import sharing
from tests.oracle.compare import TRAPS, Oracle, Program, programs, with_trap
from tests.support import on_both

MINUTES = float(os.environ.get("CORRAL_ORACLE_MINUTES", 0))
SEED = os.environ.get("CORRAL_ORACLE_SEED")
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
@pytest.mark.timeout(600 + 60 * MINUTES)
@pytest.mark.filterwarnings("ignore::sqlalchemy.exc.SAWarning")
def test_generated_programs_give_the_rows_and_failures_of_a_plain_loop(oracle, monkeypatch):
    judge, verdicts, errors = sharing.flushed_independently, [], []

    def spy(*args):
        verdicts.append(judge(*args))
        return verdicts[-1]

    def search(number):
        print(f"Seed {number}")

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

        try:
            compare()
        except Exception as error:  # A long search goes on, and reports all that it finds.
            traceback.print_exception(error, limit=-1)
            errors.append(error)

    monkeypatch.setattr(sharing, "flushed_independently", spy)
    end = time.monotonic() + 60 * MINUTES
    search(int(SEED or (secrets.randbits(32) if MINUTES else 1)))
    while time.monotonic() < end:
        search(secrets.randbits(32))
    counts = oracle.counts
    print(", ".join(f"{name}: {count}" for name, count in counts.items()))
    assert not errors
    assert counts["shared a transaction"] >= counts["programs"] / 4
    assert counts["flushed together"] >= counts["programs"] / 10


@on_both
def test_each_trap_by_itself_gives_the_rows_and_failures_of_a_plain_loop(oracle):
    for trap in TRAPS:
        print(trap)
        oracle.compare(with_trap(Program(in_order=True), trap, every=1), ways=[True])
