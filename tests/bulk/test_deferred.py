"""Deferred constraints and triggers act after each item of a shared transaction, as at a commit."""

import pytest
from sqlalchemy import text

from tests.bulk.production import ROWS, add_flush_hook, add_trigger, adding, execute
from tests.shop import Account, Entry
from tests.support import on_postgres

LATE = "DEFERRABLE INITIALLY DEFERRED"


def function(name, body):
    return f"CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN {body}; END$$"


def deferred_trigger(name, event):
    return f"CREATE CONSTRAINT TRIGGER {name} {event} {LATE} FOR EACH ROW EXECUTE FUNCTION {name}()"


@on_postgres
@pytest.mark.parametrize("has_hook", [False, True])
def test_a_deferred_constraint_is_checked_after_each_item_of_a_shared_transaction(
    stocked, has_hook
):
    if has_hook:
        add_flush_hook(stocked)
    execute(
        stocked,
        "UPDATE account SET balance = CASE id WHEN 101 THEN 1001 ELSE 10 * id END",
        f"ALTER TABLE account ADD UNIQUE (balance) {LATE}",
    )
    run = adding(stocked).start()
    info = stocked.finish(run, expect="failed")
    assert [each.item for each in run.failures()] == [100]  # Item 101 would have made room.
    assert info.workload.transactions < 40


@on_postgres
def test_a_constraint_that_is_not_deferred_stays_so_for_the_later_items(stocked):
    @stocked.app.bulk(over=range(1, 40), database_only=True, concurrency=1)
    def link(ctx, number: int):
        ctx.session.execute(text("INSERT INTO late VALUES (1)"))
        if number == 20:
            ctx.session.execute(text("INSERT INTO prompt VALUES (-1)"))
            ctx.session.add(Account(id=-1))

    execute(
        stocked,
        f"CREATE TABLE late (n int REFERENCES account {LATE})",
        "CREATE TABLE prompt (n int REFERENCES account DEFERRABLE)",
    )
    run = link.start()
    assert stocked.finish(run, expect="failed").workload.transactions < 15
    assert [each.item for each in run.failures()] == [20]


@on_postgres
def test_a_trigger_that_catches_errors_meets_no_constraint_too_soon(hooked):
    @hooked.app.bulk(over=range(60), database_only=True, concurrency=1)
    def make(ctx, number: int):
        ctx.session.add(Entry(number=number))

    logs = "INSERT INTO log VALUES (new.id); RETURN new; EXCEPTION WHEN OTHERS THEN RETURN new"
    execute(
        hooked,
        f"CREATE TABLE log (id int REFERENCES entry {LATE})",
        function("logs", logs),
        "CREATE TRIGGER logs BEFORE INSERT ON entry FOR EACH ROW EXECUTE FUNCTION logs()",
    )
    hooked.run(make)
    assert hooked.scalars("SELECT count(*) FROM log") == [60]


@on_postgres
def test_a_deferred_trigger_may_add_a_child_before_its_parent(stocked):
    adds = "INSERT INTO line VALUES (new.id); INSERT INTO head VALUES (new.id); RETURN NULL"
    execute(
        stocked,
        "CREATE TABLE head (id int PRIMARY KEY)",
        f"CREATE TABLE line (id int REFERENCES head {LATE})",
        function("adds", f"{adds}; EXCEPTION WHEN OTHERS THEN RETURN NULL"),
        deferred_trigger("adds", "AFTER UPDATE ON account"),
    )
    stocked.run(adding(stocked).using(over=range(1, 31)))
    assert stocked.scalars("SELECT count(*) FROM line") == [30]


@on_postgres
def test_items_share_transactions_under_a_deferred_check_that_their_legs_balance(stocked):
    is_off = "(SELECT sum(amount) FROM leg WHERE account = new.account) <> 0"
    execute(
        stocked,
        "CREATE TABLE leg (account int, amount int)",
        function("balanced", f"IF {is_off} THEN RAISE 'unbalanced'; END IF; RETURN NULL"),
        deferred_trigger("balanced", "AFTER INSERT ON leg"),
    )
    legs = "INSERT INTO leg VALUES (new.id, 1); INSERT INTO leg VALUES (new.id, -1)"
    add_trigger(stocked, "post", legs)
    assert stocked.run(adding(stocked)).workload.transactions < ROWS / 4
