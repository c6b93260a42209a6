"""The reference app's two tenants share no key and no pause, and their work takes turns."""

import threading
from decimal import Decimal

import pytest

from corral import Context, InvalidInput
from corral.model import limits
from corral.store import outbox
from tests.reference import ACME, GLOBEX, deployed, tenant, user_id
from tests.support import on_postgres, until
from tests.tenancy import acting_for, of

pytestmark = on_postgres


@pytest.fixture
def tracker(database, corral_temporal, monkeypatch):
    monkeypatch.setenv("TEMPORAL_ADDRESS", corral_temporal.options["target_host"])
    with deployed(database, tickets=3) as tracker:
        yield tracker


def credits(tracker):
    return [tracker.rows(whose).members[user_id(1)]["credit"] for whose in (ACME, GLOBEX)]


class Exports:
    """A task whose calls each wait for a pass. `begun` has their tenants, in order."""

    def __init__(self, app):
        self.begun, self._passes = [], threading.Semaphore(0)

        @app.action
        def export(ctx: Context) -> None:
            self.begun.append(tenant.get())
            self._passes.acquire()

        self.task = export

    def let_end(self, count):
        self._passes.release(count)


def test_two_tenants_webhooks_with_one_event_id_are_two_runs(tracker):
    webhook = tracker.tasks.spend.using(dedupe_key="evt_1")
    deliveries = [(ACME, 10), (GLOBEX, 25)] * 2
    runs = [of(whose, webhook).start(user_id(1), Decimal(amount)) for whose, amount in deliveries]
    assert runs[0].id == runs[2].id != runs[1].id == runs[3].id
    with tracker.app.worker():
        assert [run.result(120) for run in runs] == [90, 75, 90, 75]
    assert credits(tracker) == [90, 75]


def test_one_tenant_pauses_a_users_line_and_the_others_goes_on(tracker):
    wallet, spend = tracker.app.get_queue("wallet"), tracker.tasks.spend
    wallet.pause(user_id(1))
    own, other = (of(whose, spend).start(user_id(1), Decimal(10)) for whose in (ACME, GLOBEX))
    with tracker.app.worker():
        assert other.result(120) == 90
        with acting_for(GLOBEX, tenant):
            wallet.resume(user_id(1))
        assert (own.info().status, credits(tracker)) == ("paused", [100, 90])
        wallet.resume(user_id(1))
        assert own.result(120) == 90


def test_a_backfill_with_no_tenant_is_refused_and_keeps_its_dedupe_key(tracker):
    backfill = tracker.tasks.top_up.using(dedupe_key="migration 12")
    with acting_for(None, tenant):
        with pytest.raises(InvalidInput, match="top_up needs a tenant"):
            backfill.start(Decimal(5))
        assert tracker.app.list_runs() == []
        runs = [of(whose, backfill).start(Decimal(5)) for whose in (ACME, GLOBEX)]
    with tracker.app.worker():
        assert [run.wait(120).done for run in runs] == [3, 3]
    assert credits(tracker) == [105, 105]


@pytest.mark.long
def test_a_few_exports_take_turns_with_another_tenants_backlog(tracker):
    exports, few = Exports(tracker.app), 20
    of(ACME, exports.task).start_many([{}] * 400)
    with tracker.app.worker():
        try:
            until(lambda: len(exports.begun) == limits.SLOTS)
            others = of(GLOBEX, exports.task).start_many([{}] * few)
            until(lambda: is_relayed(tracker.app))
            while exports.begun.count(GLOBEX) < few:
                count = len(exports.begun)
                assert count < limits.SLOTS + 5 * few, exports.begun
                exports.let_end(1)
                until(lambda count=count: len(exports.begun) > count)
            turns = exports.begun[limits.SLOTS :]
        finally:
            exports.let_end(1000)
        assert [run.wait(120).status for run in others] == ["complete"] * few
    assert turns.count(ACME) >= few / 2, turns


def is_relayed(app):
    with app.reading(app.binding.db) as (db, connection):
        return not outbox.oldest_due(db, connection, app.now())


def test_urgent_mail_goes_while_exports_fill_the_slots(tracker):
    exports, sent = Exports(tracker.app), []

    @tracker.app.action
    def mail(ctx: Context, subject: str) -> None:
        sent.append(subject)

    exports.task.start_many([{}] * limits.SLOTS)
    with tracker.app.worker():
        try:
            until(lambda: len(exports.begun) == limits.SLOTS)
            ordinary = mail.start("newsletter")
            for _ in range(3):
                mail.using(priority="high").start("password").result(120)
            assert sent == ["password"] * 3
        finally:
            exports.let_end(limits.SLOTS)
        ordinary.result(120)
