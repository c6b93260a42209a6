"""The reference app: a multi-tenant issue tracker on PostgreSQL, of the kind that a SaaS team has.

    with deployed(database, "asyncpg", pooled=True) as tracker, tracker.app.worker():
        tracker.tasks.reestimate.start(rate=Decimal("0.1")).wait()
        assert tracker.rows(ACME).tickets[ticket_id(1)]["estimate"] == 11

schema.sql has its tables, triggers and policies, models.py its mapping, and tasks.py its tasks.
"""

from tests.reference.data import ACME, GLOBEX, project_id, ticket_id, user_id
from tests.reference.deployment import DRIVERS, Tracker, deployed
from tests.reference.tasks import tenant
from tests.reference.traces import watching_connections

__all__ = [
    "ACME",
    "DRIVERS",
    "GLOBEX",
    "Tracker",
    "deployed",
    "project_id",
    "tenant",
    "ticket_id",
    "user_id",
    "watching_connections",
]
