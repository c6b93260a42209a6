"""The order flow is stopped at each of its commits in turn, and its books must always balance."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

from corral.engine import attempts
from corral.engine.activity import Abandoned
from corral.engine.transaction import Transaction
from tests.flows import orders
from tests.shop import Base
from tests.support import on_both, on_postgres


@pytest.fixture
def shop(corral, database):
    return corral(orders.app, Base.metadata, database=database)


def at_each_commit(shop, monkeypatch, moment, stop, approved=True):
    """Gives the ending of one order for each commit, at whose `moment` `stop(run)` is called."""
    owner, name = (Transaction, "commit") if moment == "before" else (attempts, "_committed")
    real, plan, endings = getattr(owner, name), {}, []

    def hook(*given, **named):
        if moment == "after":
            real(*given, **named)
        claim = given[1][-1] if moment == "after" else given[0].watch.claims[0]
        if claim.run.task != "report" and next(plan["commits"]) == plan["order"]:
            plan["stopped"] = True
            with ThreadPoolExecutor(1) as caller:
                caller.submit(stop, plan["run"]).result()
        if moment == "before":
            real(*given, **named)

    monkeypatch.setattr(owner, name, hook)
    for order in itertools.count(1):
        orders.open_books(shop, order)
        with shop.session() as session:
            run = orders.fulfil.using(session=session).start(order)
            run.send("approved", approved, session=session)
            plan.update(order=order, run=run, commits=itertools.count(1), stopped=False)
        shop.work()
        status = run.wait(60).status
        shop.settle()
        expected = orders.MOVED if status == "complete" else orders.UNTOUCHED
        assert orders.books(shop, order) == expected
        assert orders.books(shop, -order)[1] == [f"{status} with {expected[0][0]}"]
        if not plan["stopped"]:
            return endings
        endings.append(status)


def die(run):
    raise Abandoned


@pytest.mark.long
@on_both
def test_a_cancel_after_each_commit_leaves_all_moved_or_all_back(shop, monkeypatch):
    *early, last = at_each_commit(shop, monkeypatch, "after", lambda run: run.cancel())
    assert (set(early), last) == ({"cancelled"}, "complete")
    assert len(early) >= 6


@pytest.mark.long
@on_postgres
def test_a_cancel_just_before_each_commit_puts_all_back(shop, monkeypatch):
    endings = at_each_commit(shop, monkeypatch, "before", lambda run: run.cancel())
    assert set(endings) == {"cancelled"}
    assert len(endings) >= 7


@pytest.mark.long
@on_postgres
@pytest.mark.parametrize(
    ("moment", "approved", "ending"), [("before", True, "complete"), ("after", False, "failed")]
)
def test_a_workers_death_at_each_commit_changes_nothing(
    shop, monkeypatch, moment, approved, ending
):
    endings = at_each_commit(shop, monkeypatch, moment, die, approved)
    assert set(endings) == {ending}
    assert len(endings) >= (7 if approved else 9)
