"""A handler's own error is no outage, and stopping a call always works."""

import contextlib
import itertools
import socket
import threading
import time

import pytest
from sqlalchemy import make_url, select, text

from corral import App
from corral.model import timing
from tests.drivers import backends, role, sleepers, sql
from tests.servers import HOST
from tests.shop import Account, Base, Entry, balances, open_accounts
from tests.support import Gate, on_postgres, time_out, until

pytestmark = on_postgres

HANG = text("SELECT pg_sleep(500)")
OWN_ERRORS = [
    ["SET LOCAL temp_file_limit = 0", "SELECT count(*) FROM generate_series(1, 1000000)"],
    ["SET TRANSACTION READ ONLY", "INSERT INTO account VALUES (1, 1, true)"],
    ["SET TRANSACTION READ ONLY"],
    ["SET LOCAL statement_timeout = 1", "SELECT pg_sleep(1)"],
    # A foreign server that is down, full, starting up or out of disk answers with these.
    *([f"DO $$ BEGIN RAISE SQLSTATE '{code}'; END $$"] for code in ("08001", "53300", "57P03")),
]


def test_an_error_that_only_looks_like_an_outage_fails_after_one_call(app, kit):
    calls = []

    @app.action
    def fail(ctx, statements: list[str]):
        calls.append(statements)
        for statement in statements:
            ctx.session.execute(text(statement))

    kit.patience = 60
    for statements in OWN_ERRORS:
        kit.finish(fail.start(statements), expect="failed")
    assert calls == OWN_ERRORS


def test_a_select_for_update_is_listed_while_the_app_writes(app, kit):
    @app.bulk(over=select(Account).with_for_update(), isolation="read committed")
    def add(ctx, account):
        account.balance += 1000

    open_accounts(kit, 10)
    turns, writes = itertools.count(), []
    add_one = text("""UPDATE account SET balance = balance + 1
                      WHERE id = (SELECT id FROM account WHERE id = :id FOR UPDATE SKIP LOCKED)""")
    with kit.engine.connect() as one, kit.engine.connect() as other:

        def write():
            """At any moment, one of two rows has a write that is about to commit."""
            turn = next(turns) % 2
            writes.append((one, other)[turn].execute(add_one, {"id": 5 + turn}).rowcount)
            (other, one)[turn].commit()

        write()
        run = add.start()
        kit.work()
        until(lambda: write() or run.info().status.final, 30)
        one.commit()
        other.commit()
    assert (kit.finish(run).done, sum(balances(kit))) == (10, 10_000 + sum(writes))


def test_calls_time_out_when_the_role_has_no_connection_left(app, corral, database):
    with role(database, "CONNECTION LIMIT 10") as url:
        kit = corral(app, database=url)
        hang = app.action(name="hang", timeout=2)(lambda ctx: ctx.session.execute(HANG) and None)
        quick = app.action(name="quick")(lambda ctx: None)
        ids = [hang.start().id for _ in range(12)] + [quick.start().id]
        kit.work()
        watcher = App(database)  # Its role has connections to spare.
        *hung, last = (watcher.get_run(each).wait(45) for each in ids)
        assert {(info.status, "time" in info.error.lower()) for info in hung} == {("failed", True)}
        assert last.status == "complete"
        until(lambda: not sleepers(database))
        kit.close()


@pytest.mark.parametrize("ending", ["cancelled", "failed"])
def test_the_lists_query_ends_with_a_cancel_or_a_timeout(app, kit, database, ending):
    slow = select(Account).where(text("pg_sleep(500) IS NOT NULL"))
    each = app.bulk(name="each", over=slow)(lambda ctx, account: None)
    open_accounts(kit, 1)
    run = each.start()
    kit.work()
    until(lambda: sleepers(database))
    if ending == "cancelled":
        run.cancel()
    else:
        time_out(app)
    kit.finish(run, expect=ending)
    sql(database, "SET lock_timeout = '10s'", "ALTER TABLE account ADD note text")
    assert not sleepers(database)


def test_a_cancel_frees_the_locks_of_a_login_that_takes_another_role(app, corral, database):
    with role(database) as owner, role(database, f"IN ROLE {owner.username}") as login:
        sql(database, f"ALTER ROLE {login.username} SET role = {owner.username}")
        kit = corral(app, Base.metadata, database=login)
        open_accounts(kit, 1)

        @app.action
        def hang(ctx):
            ctx.session.execute(text("UPDATE account SET balance = 1"))
            ctx.session.execute(HANG)

        run = hang.start()
        kit.work()
        until(lambda: sleepers(database))
        run.cancel()
        query = "SELECT balance FROM account FOR UPDATE"
        assert sql(database, "SET lock_timeout = '1s'", query) == [0]
        kit.close()


class Firewall(contextlib.ExitStack):
    """A loopback proxy that can forget its connections: they stay open, and pass nothing on."""

    def __init__(self, url):
        super().__init__()
        self._upstream, self._era = (url.host, url.port), 0
        self._listener = self._keep(socket.create_server((HOST, 0)))
        self.url = url.set(host=HOST, port=self._listener.getsockname()[1])
        threading.Thread(target=self._accept, daemon=True).start()

    def forget(self):
        self._era += 1

    def _keep(self, end):
        self.enter_context(end)
        self.callback(self._hang_up, end)
        return end

    @staticmethod
    def _hang_up(end):
        with contextlib.suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        with contextlib.suppress(OSError):
            while client := self._keep(self._listener.accept()[0]):
                server = self._keep(socket.create_connection(self._upstream))
                for ends in ((client, server), (server, client)):
                    threading.Thread(
                        target=self._copy, args=(*ends, self._era), daemon=True
                    ).start()

    def _copy(self, source, target, era):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                if era == self._era:
                    target.sendall(data)
        if era == self._era:
            self._hang_up(target)


def test_work_goes_on_when_open_connections_fall_silent(app, corral, database, monkeypatch):
    monkeypatch.setattr(timing, "SILENT_CONNECTION", 2)

    def write(ctx):
        ctx.session.add(Entry())

    with Firewall(make_url(database)) as firewall:
        kit = corral(app, Base.metadata, database=firewall.url)
        kit.run(app.action(write))
        assert backends(database)
        firewall.forget()
        run = App(database).action(write).start()
        assert run.wait(60).status == "complete"
    assert sql(database, "SELECT count(*) FROM entry") == [2]


@pytest.mark.parametrize("kind", ["action", "list", "items"])
def test_an_around_that_hangs_times_out(app, kit, kind):
    gate = Gate()

    @app.around
    def hang(work):
        gate.hold()
        yield

    each = app.bulk(name="each", over=select(Account), timeout=1)(lambda ctx, item: None)
    action = app.action(name="action", timeout=1)(lambda ctx: None)
    run = {"action": action, "list": each, "items": each.using(over=[1])}[kind].start()
    kit.finish(run, expect="failed")
    gate.open()
    assert run.failures()[0].error.startswith("TimeoutError")


def test_a_timeout_is_recorded_though_another_call_has_taken_the_slot(app, kit, monkeypatch):
    for name in ("SLOT_PATIENCE", "LONE_SLOT_PATIENCE"):
        monkeypatch.setattr(timing, name, 5)
    gates, calls = [Gate(), Gate()], []

    @app.action(timeout=3)
    def hang(ctx):
        calls.append(ctx.run_id)
        gates[0].hold()

    kit.work().state.db.handlers.size = 1
    run = hang.start()
    gates[0].await_arrival()
    other = app.action(name="other")(lambda ctx: gates[1].hold()).start()
    gates[1].await_arrival()
    assert (kit.finish(run, expect="failed").error[:12], len(calls)) == ("TimeoutError", 1)
    for gate in gates:
        gate.open()
    kit.finish(other)


@pytest.mark.long
def test_a_list_may_take_longer_than_the_timeout_without_any_sql(app, kit, monkeypatch):
    naps = []  # Only they count towards the timeout, and not the delays of a busy machine.
    monkeypatch.setattr(app.clock, "ticks", lambda: sum(naps))

    def slowly():
        for _ in range(26):  # The server would end an idle transaction after 12 seconds.
            time.sleep(0.5)
            naps.append(0.5)
            yield from range(1000)

    each = app.bulk(name="each", over=slowly, database_only=True, timeout=2)(lambda ctx, n: None)
    run = each.start()
    kit.work()
    assert until(lambda: run.info().total) == 26_000
    run.cancel()


def test_a_throttle_does_not_hold_a_run_for_an_item_that_crashes(app, kit, database):
    add = app.bulk(name="add", in_order=True, throttle=[lambda session: None])(lambda ctx, n: None)
    run = add.using(over=[1]).start()
    crashed = f"""INSERT INTO corral_data.lanes (run_id, lane, "end", crashes)
                  VALUES ('{run.id}', 0, 1, 5)"""
    sql(database, crashed, "UPDATE corral_data.runs SET handed = 1")
    kit.finish(run, expect="failed")
    assert "died 5 times" in run.failures()[0].error
