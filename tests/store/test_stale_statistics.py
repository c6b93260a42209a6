"""A burst is found and claimed by the right indexes, whatever the planner thinks of its size."""

import contextlib
from datetime import timedelta

import pytest
from sqlalchemy.orm import Session

from corral.engine.intake import Intake
from corral.model import naming
from corral.model.turns import NORMAL
from corral.store import claims, lines, outbox, outbox_turns, requests, upcoming
from corral.store.outbox_turns import Share
from tests.drivers import backends, sql
from tests.support import on_postgres, until

BURST = 4000
NAME = "export_" * 14
"""So long that the indexes which hold it are deeper than the others, and look dearer."""
READ = """SELECT (SELECT sum(idx_scan + idx_tup_read) FROM pg_stat_user_indexes)
               + (SELECT sum(seq_tup_read) FROM pg_stat_user_tables)"""


@pytest.fixture
def db(app, database):
    app.bind(database)
    app.list_runs()
    for table in ("runs", "outbox"):
        sql(database, f"ALTER TABLE corral_data.{table} SET (autovacuum_enabled = false)")
    yield app.binding.db
    app.binding.db.close()


@pytest.fixture(params=["never", "before", "during", "after"])
def burst(request, db, database):
    """A vacuum during the burst's transaction finds many pages, and not one row in them."""

    def vacuum(when):
        if when == request.param:
            sql(database, "VACUUM ANALYZE corral_data.runs, corral_data.outbox")

    @contextlib.contextmanager
    def transaction():
        vacuum("before")
        with db.write() as connection:
            yield connection
            vacuum("during")
        vacuum("after")

    return transaction


@pytest.fixture
def reads_little(db, database):
    def read_so_far():
        db.close()  # A connection reports what it has read when it ends.
        until(lambda: not backends(database))
        return sql(database, READ)[0]

    @contextlib.contextmanager
    def check():
        before = read_so_far()
        yield
        assert until(lambda: read_so_far() - before) < BURST / 2

    return check


@on_postgres
@pytest.mark.parametrize("which", ["due", "timers", "overflow"])
def test_leasing_a_few_rows_does_not_read_the_backlog(app, db, burst, reads_little, which):
    reason = "timer" if which == "timers" else "start"
    names = (naming.of_run(NAME, str(n), str(n % 100)) for n in range(BURST))
    rows = [outbox.row(name, "action", NORMAL, reason) for name in names]
    with burst() as connection:
        overflow = NAME if which == "overflow" else None
        outbox.add(db, connection, [row | {"overflow": overflow} for row in rows])
    share, now = Share(NAME, which), app.now()
    with reads_little():
        if which != "overflow":
            assert len(outbox.lease(db, which, now, 10)) == 10
            assert outbox_turns.shares(db, which, now) == [share]
        intake = Intake(db, share)
        assert len(intake.lease(now, intake.tenants(now, 5), each=2, most=10)) == 10


@on_postgres
def test_finding_the_next_jobs_reads_neither_a_long_line_nor_the_sleepers(
    app, db, database, burst, reads_little
):
    job = app.queue(NAME[:60], key="key").task(name="send")(lambda ctx, key: None)
    with burst() as connection, Session(connection) as session:
        job.using(session=session).start_many({"key": n % 2} for n in range(BURST))
        for days in (0.000_001, 30):
            later = job.using(session=session, after=timedelta(days=days))
            later.start_many({"key": 2 + n % 500} for n in range(BURST))
    first = sql(database, "SELECT workflow FROM corral_data.runs ORDER BY seq LIMIT 2")
    now, order, owner = app.now() + timedelta(hours=1), lines.Order(), claims.Owner("a/b", True)
    with reads_little(), db.read() as connection:
        assert len(lines.fronts(db, connection, first, now, app.registry.queues)) == 2
    with reads_little():
        assert len(claims.of_next_runs(db, first, order, owner, now)) == 2
    with reads_little():
        assert [*map(len, upcoming.behind_heads(db, first, order, 5, now).values())] == [5, 5]
    with reads_little():
        assert requests.with_a_later_job(db, first) == []
