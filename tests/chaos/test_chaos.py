"""A short trial on each database, and the proof that the checker can fail."""

import signal

import pytest
from sqlalchemy import create_engine, text

from tests.chaos import trial
from tests.chaos.app import scripted, start
from tests.chaos.app.tenants import PRIORITIES, TENANTS, acting_for
from tests.chaos.checker import CHECKS, check
from tests.chaos.faults import FAULTS
from tests.chaos.ledger import BUSY_ACCOUNTS, Kind
from tests.chaos.proxy import Cut
from tests.chaos.rig import Rig
from tests.servers import Postgres
from tests.support import until

pytestmark = pytest.mark.long

needs_postgres = pytest.mark.skipif(not Postgres.available(), reason="install PostgreSQL")

_STEP = "(SELECT min(seq) FROM effect WHERE line = run_id AND position = 2)"
_REFUND = """(SELECT min(seq) FROM effect WHERE part = 'compensation' AND position > 1)"""
FORGERIES = {
    "doubled": """INSERT INTO effect (run_id, position, source, cents)
                  SELECT run_id, position, source, 0 FROM effect LIMIT 1""",
    "lost": f"DELETE FROM effect WHERE seq = {_STEP}",
    "ran without a committed start": """INSERT INTO effect (run_id, position, source, cents)
                                        VALUES ('rolled back', 1, 1, 0)""",
    "money not conserved": "UPDATE account SET balance = balance + 1 WHERE id = 1",
    "balance differs from its effects": "UPDATE account SET savings = savings + 1",
    "out of order": f"UPDATE effect SET position = 1000 WHERE seq = {_STEP}",
    "overlapped": f"UPDATE effect SET previous = NULL WHERE seq = {_STEP}",
    "ran as another tenant": f"UPDATE effect SET tenant = 'another' WHERE seq = {_STEP}",
    "tenants shared a dedupe key": "UPDATE answer SET run_id = dedupe_key",
    "a tenant's dedupe key gave two runs": "UPDATE answer SET run_id = seq, dedupe_key = 'one'",
    "tenants shared a transaction": "UPDATE effect SET made_in = 'one for all'",
    "shared a transaction without database_only": "UPDATE effect SET made_in = 'one for all'",
    "a list differs from its key": "UPDATE effect SET call = run_id || '-1-2' WHERE call <> ''",
    "committed after a cancel": """
        INSERT INTO reopening (run_id, status, done, effects, effects_at_cancel)
        VALUES ('a run', 'cancelled', 2, 2, 1)""",
    "ran without its new argument": "UPDATE intent SET memo = 'new'",
    "lot differs from its last statement or undo": """
        UPDATE cell SET value = value + 1 WHERE position = 1""",
    "compensations differ from what had committed": f"DELETE FROM effect WHERE seq = {_REFUND}",
    "compensated out of turn": f"UPDATE effect SET position = 0 WHERE seq = {_REFUND}",
    "a healthy job waited too long": "UPDATE intent SET at = at - 100",
    "stranded": "UPDATE corral_runs SET status = 'pending' WHERE task = 'report'",
    "message left over": """INSERT INTO corral_messages (run_id, name, sent_at, value)
                            VALUES ('a flow', 'position', '2000-01-01', '4')""",
    "on_finish differs from the endings": """
        INSERT INTO ending (run_id, tenant, status, done)
        SELECT run_id, tenant, status, done FROM ending LIMIT 1""",
    "counts differ from the facts": "UPDATE corral_lanes SET done = done + 1",
}


def short_plan(database, faults):
    """One wave. Other tests may keep the machine busy, so the probe is given long."""
    return trial.Plan(database, 1, faults, 60, seconds=280, gap=0.3, calm_seconds=60, lulls=False)


@needs_postgres
def test_postgresql_survives_faults(tmp_path):
    outcome = trial.run(short_plan("postgresql", len(FAULTS)), tmp_path)
    assert outcome.problems == {}
    assert outcome.outranking
    assert outcome.deduped


def test_sqlite_survives_faults_and_each_check_catches_a_forgery(tmp_path):
    outcome = trial.run(short_plan("sqlite", 8), tmp_path)
    assert outcome.problems == {}

    engine = create_engine(f"sqlite:///{tmp_path}/ledger.db")
    for name in CHECKS:
        with engine.connect() as connection:  # which rolls back
            connection.execute(text(FORGERIES[name]))
            assert name in check(connection, calm_seconds=60)
    engine.dispose()


def lose_the_answer_to_a_commit(rig):
    cut = Cut("after")
    rig.proxy.arm(cut)
    with rig.sessions.begin() as session:
        run = start(session, scripted.deposit, Kind.ACTION, 1)
    run.wait(90)
    assert cut.made.wait(10)


def freeze_a_handler_until_it_is_taken_over(rig):
    with rig.sessions.begin() as session:
        run = start(session, scripted.doze, Kind.ACTION, 1, flag=str(rig.folder / "dozed"))
    until(lambda: run.info().status.final)
    for worker in rig.workers:
        worker.send(signal.SIGCONT)


def mix_tenants_and_priorities(rig):
    with rig.sessions.begin() as session:
        start(session, scripted.tell_all, Kind.ACTION, 1)
        for tenant in TENANTS:
            with acting_for(tenant):
                for priority in reversed(PRIORITIES):
                    start(session, scripted.deposit_in_line.using(priority=priority), Kind.JOB, 1)


def problems_after(folder, *scripts, workers, without=None):
    with Rig("postgresql", folder, accounts=BUSY_ACCOUNTS, workers=workers, without=without) as rig:
        until(lambda: all(worker.ready for worker in rig.workers))
        for script in scripts:
            script(rig)
        until(lambda: not rig.rows("SELECT id FROM {corral}runs WHERE stage IS NOT NULL"))
        for worker in rig.workers:
            worker.drain()  # so that a handler that has just woken gets as far as it can
        with rig.engine.connect() as connection:
            return check(connection)


@needs_postgres
def test_the_scripted_faults_do_no_harm(tmp_path):
    scripts = lose_the_answer_to_a_commit, freeze_a_handler_until_it_is_taken_over
    assert problems_after(tmp_path, *scripts, mix_tenants_and_priorities, workers=2) == {}


@needs_postgres
def test_the_checker_fails_without_the_receipt(tmp_path):
    script = lose_the_answer_to_a_commit
    assert "doubled" in problems_after(tmp_path, script, workers=1, without="receipt")


@needs_postgres
def test_the_checker_fails_without_the_fence(tmp_path):
    script = freeze_a_handler_until_it_is_taken_over
    assert "doubled" in problems_after(tmp_path, script, workers=2, without="fence")


@needs_postgres
def test_the_checker_fails_without_what_keeps_tenants_apart_and_lines_in_order(tmp_path):
    """Each check has a sabotage of its own. They share a rig, which takes most of the time."""
    script = mix_tenants_and_priorities
    found = problems_after(tmp_path, script, workers=1, without="order context keys")
    assert found.keys() >= {"out of order", "ran as another tenant", "tenants shared a dedupe key"}
