"""A cancel by a filter reaches the jobs that a shared transaction has read ahead."""

import pytest
from sqlalchemy import update

from corral.ops.audit import Actor
from corral.ops.many import Many
from corral.ops.steering import VERBS
from corral.store import searches
from corral.store.searches import Search
from tests.engine.shared_jobs.conftest import without
from tests.shop import Account, balances, numbers, open_accounts
from tests.support import Gate, on_postgres


@on_postgres
def test_a_set_frees_the_locks_of_a_transaction_whose_head_goes_on(app, kit, start):
    gate = Gate()

    def lock_and_hold(ctx, times):
        ctx.session.execute(update(Account).values(balance=1))
        gate.hold()

    open_accounts(kit, 1)
    runs = start(lock_and_hold)
    kit.work()
    gate.await_arrival()
    first, *_, last = app.read(searches.with_ids, [run.id for run in runs[9:12]])
    work = Many(app, VERBS["cancel"], lambda _: Actor("Ada", ""), pytest.fail)
    list(work.finish(work.take(Search(), span := (first.seq, last.seq)), span))
    assert kit.scalars("SELECT balance FROM account FOR UPDATE NOWAIT") == [0]
    gate.open()
    kit.finish(runs[-1])
    assert (numbers(kit), balances(kit)) == (without(9, 10, 11), [0])
