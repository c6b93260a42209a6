"""A `database_only` run with `batch` stores what a plain loop with a transaction for each does."""

import random

import pytest
from sqlalchemy import delete, text

from corral import Context, Retry
from tests.bulk.batch.calls import Calls, failed
from tests.shop import Account, Entry, balances, numbers, open_accounts
from tests.support import on_both

ROUNDS = 3
TROUBLES = ("raises", "clashes", "swallows", "waits")


def work(session, account, trouble, attempt):
    account.balance += account.id
    session.add(Entry(number=account.id, code="taken" if trouble == "clashes" else None))
    if trouble == "raises":
        session.flush()
        raise ValueError(account.id)
    if trouble == "swallows":
        with pytest.raises(Exception, match="nowhere"):
            session.execute(text("SELECT * FROM nowhere"))
    if trouble == "waits" and attempt == 1:
        raise Retry(after=0)


def reset(kit, count):
    with kit.session() as session:
        session.execute(delete(Account))
        session.execute(delete(Entry))
        session.add(Entry(number=0, code="taken"))
    open_accounts(kit, count)


def plain_loop(kit, keys, troubles, most_failures):
    """Gives the keys that failed, and the results of the others."""
    failures, results = [], []
    for key in keys:
        try:
            with kit.session() as session:
                if (account := session.get(Account, key)) is None:
                    continue
                work(session, account, troubles.get(key), attempt=2)
                assert troubles.get(key) != "swallows"  # SQLite would let it commit.
                balance = account.balance
            results.append((key, balance))
        except Exception:
            failures.append(key)
            if most_failures is not None and len(failures) > most_failures:
                break
    return failures, results


@pytest.mark.long
@on_both
@pytest.mark.parametrize("seed", range(2))
def test_rows_results_and_failures_are_those_of_a_loop(app, kit, seed):
    dice, calls, troubles = random.Random(seed), Calls(), {}

    @app.bulk(batch=50, database_only=True, keep_results=True)
    def add(ctx: Context, accounts: list[Account]) -> list[int]:
        calls.note(ctx, accounts)
        for account in accounts:
            work(ctx.session, account, troubles.get(account.id), ctx.attempt)
        return [each.balance for each in accounts]

    for _ in range(ROUNDS):
        count, size, in_order = dice.randint(20, 60), dice.randint(2, 50), dice.random() < 0.5
        keys = dice.sample(range(1, count + 6), count)  # Some have no row.
        troubles = {key: dice.choice(TROUBLES) for key in dice.sample(keys, dice.randint(1, 8))}
        most = dice.choice([None, 0, 2]) if in_order else None
        arranged = list if in_order else sorted

        reset(kit, count)
        failures, results = plain_loop(kit, keys, troubles, most)
        expected = balances(kit), arranged(numbers(kit))

        reset(kit, count)
        calls.clear()
        run = add.using(over=keys, batch=size, in_order=in_order, max_failures=most).start()
        info = kit.finish(run, "failed" if failures else "complete")
        assert (balances(kit), arranged(numbers(kit))) == expected
        assert (failed(run), list(run.results()), info.done) == (failures, results, len(results))
        assert 1 < max(len(each.items) for each in calls) <= size
        assert calls.keys_name_their_lists()
