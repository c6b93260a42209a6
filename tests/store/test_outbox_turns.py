"""Leasing the outbox's rows in turns."""

import collections
from datetime import timedelta

import pytest

from corral.engine.intake import Intake
from corral.model import naming
from corral.model.turns import HIGH, NORMAL
from corral.store import outbox, outbox_turns
from corral.store.outbox_turns import Share
from tests.support import on_both

TENANTS = ["", "Zeta", "a-b", "a_b", "ab", "ü/1", *map(str, range(7))]


@pytest.fixture
def db(app, database):
    app.bind(database)
    yield app.binding.db
    app.binding.db.close()


def add(db, task, tenant, count, level=NORMAL, due=None, overflow=None):
    names = (naming.of_run(task, str(n), tenant) for n in range(count))
    rows = [outbox.row(name, "action", level, "start", due) for name in names]
    with db.write() as connection:
        outbox.add(db, connection, [row | {"overflow": overflow} for row in rows])


@on_both
@pytest.mark.parametrize("which", ["due", "overflow"])
def test_every_tenant_has_a_turn_before_any_has_another(app, db, which):
    for tenant in TENANTS:
        add(db, "export", tenant, 6, overflow="export" if which == "overflow" else None)
    add(db, "mail", "ab", 3)
    intake, leased = Intake(db, Share("export", which)), collections.defaultdict(list)
    while tenants := intake.tenants(app.now(), 5):
        for wake in intake.lease(app.now(), tenants, each=2, most=6):
            leased[wake.tenant].append(wake.workflow.rpartition("/")[2])
        counts = [*map(len, leased.values()), *[0] * (len(leased) < len(TENANTS))]
        assert max(counts) - min(counts) <= 2
    assert list(leased.values()) == [list("012345")] * len(TENANTS)


@on_both
def test_the_relay_finds_only_the_shares_and_tenants_that_have_something_due(app, db):
    add(db, "export", "a", 2)
    add(db, "export", "b", 2, due=app.now() + timedelta(days=1))
    add(db, "export", "c", 2, overflow="export")
    add(db, "export", "d", 2, HIGH)
    add(db, "mail", "a", 2, due=app.now() + timedelta(days=1))
    shares = sorted(outbox_turns.shares(db, "due", app.now()))
    found = {each.name: Intake(db, each).tenants(app.now(), 9) for each in shares}
    assert found == {"export": ["a"], "export/high": ["d"]}
