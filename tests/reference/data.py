"""The rows that the app begins with, and a reading of them that no policy or hook filters."""

import hashlib
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime
from uuid import UUID

from sqlalchemy import Connection, select, text

from tests.reference.models import Member, Project, Ticket, Usage

ACME = "00000000-0000-4000-8000-00000000000a"
GLOBEX = "00000000-0000-4000-8000-00000000000b"
SEEDED_AT = datetime(2026, 6, 1, tzinfo=UTC)
MEMBERS = 3

_SEED = (
    """INSERT INTO project (id, name, position)
       SELECT md5(:tenant || 'project' || n)::uuid, 'Project ' || n, n
       FROM generate_series(1, :projects) AS n""",
    """INSERT INTO member (user_id, credit)
       SELECT md5('user' || n)::uuid, 100 FROM generate_series(1, :members) AS n""",
    """INSERT INTO ticket (id, project_id, parent_id, title, status, estimate, labels, fields,
                           updated_at, deleted_at)
       SELECT md5(:tenant || 'ticket' || n)::uuid,
              md5(:tenant || 'project' || (n - 1) % :projects + 1)::uuid,
              md5(:tenant || 'ticket' || nullif(n / 2, 0))::uuid,
              'Ticket ' || n,
              CASE WHEN n % 7 = 0 THEN 'closed' ELSE 'open' END::status,
              10 * n,
              CASE WHEN n % 3 = 0 THEN '{bug, "needs, \\"care\\""}' ELSE '{}' END::text[],
              jsonb_build_object('n', n, 'seen', '[0.1, null, {"by": "Zoë"}]'::jsonb),
              :at, CASE WHEN n % 9 = 0 THEN :at END
       FROM generate_series(1, :tickets) AS n""",
    """INSERT INTO usage (day, meter, quantity)
       SELECT date '2026-12-29' + n, 'calls', n FROM generate_series(1, 4) AS n""",
)


def _uuid(name: str) -> UUID:
    return UUID(hashlib.md5(name.encode()).hexdigest())


def project_id(n: int, tenant: str = ACME) -> UUID:
    return _uuid(f"{tenant}project{n}")


def ticket_id(n: int, tenant: str = ACME) -> UUID:
    return _uuid(f"{tenant}ticket{n}")


def user_id(n: int) -> UUID:
    """A user is a member of both tenants."""
    return _uuid(f"user{n}")


def seed(connection: Connection, tenant: str, tickets: int, projects: int) -> None:
    """Ticket n is in the nth project, counting round, and its parent is ticket n // 2.

    Every third has the label `bug`, every seventh is closed, and every ninth is soft-deleted.
    """
    settings = "SELECT set_config('app.tenant', :t, true), set_config('app.region', 'seed', true)"
    connection.execute(text(settings), {"t": tenant})
    sizes = {"tickets": tickets, "projects": projects, "members": MEMBERS}
    for statement in _SEED:
        connection.execute(text(statement), {"tenant": tenant, "at": SEEDED_AT, **sizes})
    connection.execute(text("TRUNCATE audit"))


@dataclass
class Rows:
    """One tenant's rows, each a dictionary, by their primary key without the tenant."""

    projects: dict
    members: dict
    tickets: dict
    """In place of `updated_at`, each has `stamped`: whether that has moved since the seed."""
    usage: dict
    audit: Counter
    """The number of entries for each ticket, verb and region."""


def read(connection: Connection, tenant: str) -> Rows:
    def rows(model, *key):
        query = select(model.__table__).where(model.tenant_id == UUID(tenant))
        found = (row._asdict() for row in connection.execute(query))
        return {tuple(map(row.get, key)) if key[1:] else row[key[0]]: row for row in found}

    tickets = rows(Ticket, "id")
    for ticket in tickets.values():
        ticket["stamped"] = ticket.pop("updated_at") != SEEDED_AT
    entries = text("SELECT ticket_id, verb, region FROM audit WHERE tenant_id = :tenant")
    audit = Counter(map(tuple, connection.execute(entries, {"tenant": UUID(tenant)})))
    usage = rows(Usage, "day", "meter")
    return Rows(rows(Project, "id"), rows(Member, "user_id"), tickets, usage, audit)
