"""Jobs share transactions on the reference app, each within its own tenant and on every driver."""

from uuid import UUID

import pytest

from corral import AsyncContext, Context
from corral.model import timing
from tests.reference import ACME, DRIVERS, GLOBEX, deployed, ticket_id, watching_connections
from tests.reference.deployment import REGION
from tests.reference.models import Ticket
from tests.support import on_postgres

pytestmark = pytest.mark.long


@on_postgres
@pytest.mark.parametrize("pooled", [False, True], ids=["direct", "pgbouncer"])
@pytest.mark.parametrize("driver", DRIVERS)
def test_shared_jobs_change_only_their_tenants_rows_and_no_connection(
    database, driver, pooled, corral_temporal, monkeypatch
):
    monkeypatch.setenv("TEMPORAL_ADDRESS", corral_temporal.options["target_host"])
    for name in ("SHARED_TRANSACTION", "SLOW_SHARED_JOB"):  # The machine may be busy.
        monkeypatch.setattr(timing, name, 60)
    sessions = set()

    def raise_estimate(session, ticket):
        sessions.add(session)
        found = session.get_one(Ticket, ticket)
        found.estimate += 1
        return int(found.estimate)

    def plain(ctx: Context, ticket: UUID) -> int:
        return raise_estimate(ctx.session, ticket)

    async def awaited(ctx: AsyncContext, ticket: UUID) -> int:
        return await ctx.session.run_sync(raise_estimate, ticket)

    with deployed(database, driver, pooled=pooled) as tracker:
        app, check_connections = tracker.app, watching_connections(tracker)
        handler = awaited if app.binding.unprepared.async_sessions else plain
        task = app.queue("estimates").task(name="raise", database_only=True)(handler)
        rows = {tenant: tracker.rows(tenant) for tenant in (ACME, GLOBEX)}
        jobs = []
        for tenant, whose, count in ((ACME, ACME, 20), (GLOBEX, ACME, 1), (GLOBEX, GLOBEX, 20)):
            tickets = [{"ticket": ticket_id(1, whose)}] * count
            jobs.append(task.using(context={"tenant": tenant}).start_many(tickets))
        with app.worker():
            for own in (jobs[0], jobs[2]):
                assert [job.result(120) for job in own] == list(range(11, 31))
        assert jobs[1][0].info().error.startswith("NoResultFound")
        assert len(sessions) < 25
        for tenant, expected in rows.items():
            ticket = expected.tickets[ticket_id(1, tenant)]
            ticket.update(estimate=30, version=ticket["version"] + 20, stamped=True)
            expected.audit[ticket["id"], "update", REGION] += 20
            assert tracker.rows(tenant) == expected
        check_connections()
