"""Each kind of run gives the exact rows on the reference app, and leaves no trace."""

import copy
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import pytest

from tests.reference import (
    ACME,
    DRIVERS,
    GLOBEX,
    deployed,
    project_id,
    ticket_id,
    user_id,
    watching_connections,
)
from tests.reference.deployment import REGION
from tests.reference.models import Ticket
from tests.support import on_postgres, until

pytestmark = pytest.mark.long

OWN = {"tenant_id": UUID(ACME)}
NEW_TICKET = (
    OWN
    | dict.fromkeys(["parent_id", "assignee_id", "deleted_at"])
    | {"status": "open", "estimate": 0, "labels": [], "fields": {}, "version": 1, "stamped": True}
)


def finished(run):
    info = run.wait(120)
    assert info.status == "complete", (info.error, run.failures()[:3])
    return info


def live(rows, **having):
    return [
        ticket
        for ticket in rows.tickets.values()
        if not ticket["deleted_at"] and having.items() <= ticket.items()
    ]


def write(rows, ticket, **values):
    """Notes one UPDATE of a ticket, with what its version column and its triggers add."""
    ticket.update(values, version=ticket["version"] + 1, stamped=True)
    rows.audit[ticket["id"], "update", REGION] += 1
    recount(rows)


def recount(rows):
    for key, project in rows.projects.items():
        project["open_tickets"] = len(live(rows, project_id=key, status="open"))


# Each step does some work, and changes `rows` into what the database must then hold.


def dry_run(tracker, rows):
    info = finished(tracker.tasks.reestimate.using(dry_run=True).start(rate=Decimal("0.5")))
    count = len(live(rows, status="open"))
    assert {name: (its.inserted, its.changed) for name, its in info.changes.items()} == {
        "ticket": (0, count),
        "audit": (count, 0),
    }
    sample = info.changes["ticket"].sample[0]
    estimate = rows.tickets[UUID(sample["key"][0])]["estimate"]
    assert Decimal(sample["before"]["estimate"]) == estimate
    assert Decimal(sample["after"]["estimate"]) == estimate * Decimal("1.5")


def bulk_in_shared_transactions(tracker, rows):
    finished(tracker.tasks.reestimate.start(rate=Decimal("0.1")))
    for ticket in live(rows, status="open"):
        write(
            rows,
            ticket,
            estimate=ticket["estimate"] * Decimal("1.1"),
            labels=[*ticket["labels"], "reestimated"],
            fields={**ticket["fields"], "was": str(ticket["estimate"])},
        )


def bulk_with_a_transaction_each_and_its_undo(tracker, rows):
    run = tracker.tasks.close.using(undoable=[Ticket]).start(label="bug")
    bugs = [ticket for ticket in live(rows) if "bug" in ticket["labels"]]
    assert finished(run).done == len(bugs) == 4
    for ticket in bugs:
        write(rows, ticket, status="closed")
    assert tracker.rows() == rows

    finished(run.undo())
    for ticket in bugs:
        write(rows, ticket, status="open")


def bulk_over_values(tracker, rows):
    run = tracker.tasks.file.using(over=["One", "Two", "Three"]).start(project_id(1))
    finished(run)
    filed = dict(run.results())
    assert list(filed) == ["One", "Two", "Three"]
    for title, key in filed.items():
        rows.tickets[key] = NEW_TICKET | {"id": key, "project_id": project_id(1), "title": title}
        rows.audit[key, "create", REGION] += 1
    recount(rows)


def bulk_in_lists_and_its_undo(tracker, rows):
    run = tracker.tasks.tag.using(undoable=[Ticket]).start(label="seen")
    assert finished(run).done == len(live(rows))
    assert max(size for _, size in run.results()) == 3
    for ticket in live(rows):
        write(rows, ticket, labels=[*ticket["labels"], "seen"])
    assert tracker.rows() == rows

    assert finished(run.undo()).done == len(live(rows))
    for ticket in live(rows):
        write(rows, ticket, labels=ticket["labels"][:-1])
    for amount in (7, -7):
        assert finished(tracker.tasks.top_up_lists.start(Decimal(amount))).done == len(rows.members)
        for member in rows.members.values():
            member["credit"] += amount
        assert tracker.rows() == rows


def statement_with_triggers(tracker, rows):
    finished(tracker.tasks.move.start(source=project_id(1), target=project_id(2)))
    for ticket in live(rows, project_id=project_id(1)):
        write(rows, ticket, project_id=project_id(2))


def statement_over_partitions_and_its_undo(tracker, rows):
    run = tracker.tasks.scale_usage.using(undoable=True).start(factor=10)
    finished(run)
    scaled = copy.deepcopy(rows)
    for usage in scaled.usage.values():
        usage["quantity"] *= 10
    assert tracker.rows() == scaled
    finished(run.undo())


def chain(tracker, rows):
    run = tracker.tasks.escalate.start(ticket_id(5))
    assert (finished(run).iterations, run.result()) == (3, ticket_id(1))
    for ticket in (rows.tickets[ticket_id(n)] for n in (5, 2, 1)):
        write(rows, ticket, labels=[*ticket["labels"], "urgent"])


def queue_jobs(tracker, rows):
    orders = [(1, 10), (2, 5), (1, 20), (1, 30)]
    jobs = [tracker.tasks.spend.start(user_id(n), Decimal(amount)) for n, amount in orders]
    assert [job.result(120) for job in jobs] == [90, 95, 70, 40]
    rows.members[user_id(1)]["credit"], rows.members[user_id(2)]["credit"] = 40, 95


def actions(tracker, rows):
    swap = tracker.tasks.swap.start(project_id(1), project_id(2))
    day = tracker.tasks.meter.start("exports", datetime(2027, 1, 1, 2, tzinfo=UTC)).result(120)
    finished(swap)
    assert day == date(2026, 12, 31)
    rows.usage[day, "exports"] = OWN | {"day": day, "meter": "exports", "quantity": 1}
    rows.projects[project_id(1)]["position"], rows.projects[project_id(2)]["position"] = 2, 1


def flow(tracker, rows):
    run = tracker.tasks.onboard.start(newcomer := user_id(4))
    run.send("ticket", ticket_id(4))
    assert run.result(120) == ticket_id(4)
    rows.members[newcomer] = OWN | {"user_id": newcomer, "credit": 0}
    for member in rows.members.values():
        member["credit"] += 1
    write(rows, rows.tickets[ticket_id(4)], assignee_id=newcomer)


def schedule_ticks(tracker, rows):
    app = tracker.app
    app.get_schedule("census").resume()
    until(lambda: app.list_runs(task="count_tickets"))
    app.get_schedule("census").pause()
    for tick in app.list_runs(task="count_tickets"):
        at = finished(app.get_run(tick.id)).scheduled_at
        day, meter = at.date(), f"tickets at {at:%T}"
        rows.usage[day, meter] = OWN | {"day": day, "meter": meter, "quantity": len(live(rows))}


STEPS = (
    dry_run,
    bulk_in_shared_transactions,
    bulk_with_a_transaction_each_and_its_undo,
    bulk_over_values,
    bulk_in_lists_and_its_undo,
    statement_with_triggers,
    statement_over_partitions_and_its_undo,
    chain,
    queue_jobs,
    actions,
    flow,
    schedule_ticks,
)


@on_postgres
@pytest.mark.parametrize("pooled", [False, True], ids=["direct", "pgbouncer"])
@pytest.mark.parametrize("driver", DRIVERS)
def test_each_kind_of_run_changes_only_its_tenants_rows_and_no_connection(
    database, driver, pooled, corral_temporal, monkeypatch
):
    monkeypatch.setenv("TEMPORAL_ADDRESS", corral_temporal.options["target_host"])
    with deployed(database, driver, pooled=pooled) as tracker:
        check_connections = watching_connections(tracker)
        rows, others = tracker.rows(ACME), tracker.rows(GLOBEX)
        census = tracker.tasks.count_tickets.using(context={"tenant": ACME})
        tracker.app.schedule("census", census, every=1).pause()
        with tracker.app.worker():
            for step in STEPS:
                step(tracker, rows)
                assert tracker.rows(ACME) == rows, step.__name__
                assert tracker.rows(GLOBEX) == others, step.__name__
                check_connections()
        check_connections()
