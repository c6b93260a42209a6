"""`database_only` changes only the speed."""

import secrets

import pytest
from sqlalchemy import NullPool, create_engine, event, exists, func, make_url, select, text
from sqlalchemy.ext.asyncio import create_async_engine
from sqlalchemy.orm import aliased

from tests.bulk.production import execute
from tests.shop import Account, Base, Entry, balances, numbers, open_accounts, texts
from tests.support import on_both, on_postgres


@on_both
def test_deleting_each_row_that_still_has_a_twin_leaves_one_of_each_pair(app, kit):
    twin = aliased(Account)
    has_twin = exists().where(twin.balance == Account.balance, twin.id != Account.id)

    @app.bulk(over=select(Account).where(has_twin), in_order=True, database_only=True)
    def drop(ctx, account):
        ctx.session.delete(account)

    kit.add(*(Account(id=n, balance=n // 2) for n in range(200)))
    assert kit.run(drop).skipped == 100
    assert balances(kit) == list(range(100))


@on_both
def test_a_triggers_change_to_a_later_row_is_not_overwritten(app, kit):
    @app.bulk(over=select(Account), database_only=True, concurrency=1)
    def add(ctx, account):
        account.balance += 1

    open_accounts(kit, 200)
    body = "UPDATE account SET balance = balance + 1 WHERE id = NEW.id + 1 AND id & 1 = 0;"
    head = "CREATE TRIGGER up AFTER UPDATE ON account FOR EACH ROW"
    if kit.engine.name == "sqlite":
        execute(kit, f"{head} BEGIN {body} END")
    else:
        function = f"up() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN {body} RETURN NULL; END'"
        execute(kit, f"CREATE FUNCTION {function}", f"{head} EXECUTE FUNCTION up()")
    kit.run(add)
    assert sum(balances(kit)) == 300


def test_each_call_gets_its_own_copy_of_an_argument(app, kit):
    @app.bulk(over=range(500), database_only=True)
    def note(ctx, number: int, details: dict[str, list[int]]):
        details["numbers"].append(number)
        ctx.session.add(Entry(number=number, text=str(details["numbers"])))

    kit.run(note, details={"numbers": []})
    assert texts(kit) == [f"[{number}]" for number in numbers(kit)]


@on_both
def test_a_flush_hook_sees_what_its_own_item_put_in_the_sessions_info(hooked):
    @event.listens_for(hooked.sessions, "before_flush")
    def audit(session, *_):
        for account in session.dirty:
            session.add(Entry(number=account.id, text=session.info.get("tenant", "none")))

    @hooked.app.bulk(over=select(Account), database_only=True, in_order=True)
    def add(ctx, account):
        account.balance += 1
        if account.id % 3:
            ctx.session.info["tenant"] = f"tenant {account.id}"

    open_accounts(hooked, 300)
    assert hooked.run(add).workload.transactions < 150
    found = sorted(zip(numbers(hooked), texts(hooked), strict=True))
    assert found == [(n, f"tenant {n}" if n % 3 else "none") for n in range(1, 301)]


@on_postgres
def test_a_tenant_set_for_the_transaction_does_not_hide_the_next_items_rows(app, kit):
    role = f"corral_test_{secrets.token_hex(6)}"

    @app.bulk(over=select(Account), database_only=True)
    def add(ctx, account):
        ctx.session.execute(text(f"SET LOCAL ROLE {role}"))
        ctx.session.execute(select(func.set_config("app.tenant", str(account.id % 5), True)))
        account.balance += 1

    open_accounts(kit, 400)
    execute(
        kit,
        f"CREATE ROLE {role} IN ROLE pg_read_all_data, pg_write_all_data",
        "ALTER TABLE account ENABLE ROW LEVEL SECURITY",
        "CREATE POLICY own ON account USING (mod(id, 5)::text = current_setting('app.tenant'))",
    )
    try:
        assert kit.run(add).skipped == 0
    finally:
        execute(kit, f"DROP ROLE {role}")
    assert balances(kit) == [1] * 400


@on_both
def test_a_later_item_does_not_make_up_for_an_earlier_ones_broken_constraint(hooked):
    if hooked.engine.name == "sqlite":
        hooked.engine.dispose()
        event.listen(hooked.engine, "connect", lambda raw, _: raw.execute("PRAGMA foreign_keys=1"))

    @hooked.app.bulk(over=range(40), database_only=True, concurrency=1)
    def link(ctx, number: int):
        if number % 2:
            ctx.session.add(Account(id=number))
        else:
            ctx.session.execute(text("INSERT INTO card VALUES (:n + 1)"), {"n": number})

    execute(hooked, "CREATE TABLE card (n int REFERENCES account DEFERRABLE INITIALLY DEFERRED)")
    run = link.start()
    hooked.finish(run, expect="failed")
    assert [each.item for each in run.failures()] == list(range(0, 40, 2))


@on_both
def test_a_commit_hook_runs_for_each_item_and_sees_what_is_not_yet_flushed(hooked):
    @event.listens_for(hooked.sessions, "before_commit")
    def audit(session):
        session.add(Entry(number=sum(account.id for account in session.new)))

    @hooked.app.bulk(over=range(50), database_only=True)
    def note(ctx, number: int):
        ctx.session.add(Account(id=number))

    hooked.run(note)
    assert sorted(numbers(hooked)) == list(range(50))


@on_both
def test_a_plain_model_is_loaded_and_flushed_in_a_few_statements(hooked):
    sent = []
    event.listen(hooked.engine, "before_cursor_execute", lambda *args: sent.append(args[2]))

    @hooked.app.bulk(over=select(Account).where(~Account.done), database_only=True, concurrency=1)
    def add(ctx, account, amount: int):
        account.balance += amount
        ctx.session.add(Account(id=-account.id))

    open_accounts(hooked, 2000)
    hooked.run(add, amount=1)
    assert len(sent) < 100
    assert balances(hooked) == [0] * 2000 + [1] * 2000


@on_postgres
@pytest.mark.parametrize("driver", ["psycopg2", "asyncpg"])
def test_other_drivers_load_and_flush_together_too(app, database, corral, driver):
    url = make_url(database).set(drivername=f"postgresql+{driver}")
    engine = (create_async_engine if driver == "asyncpg" else create_engine)(
        url, poolclass=NullPool
    )
    kit = corral(app, Base.metadata, database=engine)

    @app.bulk(over=select(Account), database_only=True, concurrency=1)
    def add(ctx, account):
        account.balance += 1

    open_accounts(kit, 300)
    workload = kit.run(add).workload
    assert (balances(kit), workload.calls) == ([1] * 300, 300)
    assert workload.transactions < 30


@on_postgres
@pytest.mark.parametrize("body", ["-- set the time\n", "NEW.done = 'create' IS NULL;", None])
def test_items_share_transactions_beside_what_only_looks_like_a_setting(app, kit, body):
    @app.bulk(over=select(Account), database_only=True, in_order=True)
    def add(ctx, account):
        account.balance += 1
        ctx.session.flush()  # The items are then taken in turn.

    function = f"f() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {body} RETURN NEW; END $$"
    trigger = "CREATE TRIGGER t BEFORE UPDATE ON account FOR EACH ROW EXECUTE FUNCTION f()"
    dropped = ["ALTER TABLE account ADD gone int", "ALTER TABLE account DROP gone"]
    other = "CREATE TABLE other (id int REFERENCES entry ON DELETE SET NULL, CHECK (id > 0))"
    execute(kit, *([f"CREATE FUNCTION {function}", trigger] if body else [*dropped, other]))
    open_accounts(kit, 100)
    assert kit.run(add).workload.transactions < 20
    assert balances(kit) == [1] * 100
