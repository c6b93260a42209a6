"""A transaction that works for several claims commits with all of their receipts, or not at all."""

import pytest

from corral.engine import jobs
from corral.engine.activity import Activity
from corral.engine.attempts import transact
from corral.engine.worker import WorkerState
from corral.model.contract import ActivityInput
from corral.store.runs import Fenced
from tests.shop import Entry, numbers
from tests.support import on_both


@on_both
@pytest.mark.parametrize("cancelled", [None, 0, 1, 2])
def test_every_claim_must_stand(app, kit, cancelled):
    note = app.action(name="note")(lambda ctx: None)
    runs = [note.start() for _ in range(3)]
    activity = Activity(WorkerState(app.registry, app.binding.db), ActivityInput("", 0))
    claims = [jobs.claim_ready(activity, [f"note/{run.id}"], activity.owner)[0] for run in runs]
    if cancelled is not None:
        runs[cancelled].cancel()

    def body(transaction):
        for number, claim in enumerate(claims):
            assert transaction.scope.run is claim.run
            transaction.session.add(Entry(number=-1))
            transaction.session.flush()
            transaction.session.rollback()  # It must spare the receipts before it.
            transaction.session.add(Entry(number=number))
            end = transaction.commit if claim is claims[-1] else transaction.next_claim
            end(result=str(number))

    def stored():
        prefix = "corral_" if kit.engine.name == "sqlite" else "corral_data."
        return kit.scalars(f"SELECT result FROM {prefix}runs ORDER BY seq")

    if cancelled is None:
        assert transact(activity, claims, note.definition.settings(), body) is None
        assert (numbers(kit), stored()) == ([0, 1, 2], ["0", "1", "2"])
        assert [claim.row.result for claim in claims] == ["0", "1", "2"]
    else:
        with pytest.raises(Fenced):
            transact(activity, claims, note.definition.settings(), body)
        assert (numbers(kit), stored()) == ([], [None] * 3)
