"""What a command previews is what runs, and nobody gains a worker's rights through its tables."""

import contextlib
import json
import re
import sys
from contextvars import ContextVar

import pytest
from sqlalchemy import make_url, select, text

from corral import App
from corral.starter import cli, common
from tests.drivers import on_drivers, role, sql, url_for
from tests.programs import postgres_tool
from tests.shop import Account, balances, open_accounts
from tests.support import on_postgres, until

RAISE = ("modify", "account", "--set", "balance = balance + 1", "--all", "--yes")
tenant = ContextVar("tenant")


@pytest.fixture
def command(capsys, monkeypatch, corral_temporal):
    """Runs a command for an app in this process, and gives all that it said."""
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setenv("TEMPORAL_ADDRESS", corral_temporal.options["target_host"])

    def command(app, *arguments, status=0):
        vars(common.chosen).clear()
        monkeypatch.setattr(sys.modules[__name__], "chosen_app", app, raising=False)
        with pytest.raises(SystemExit) as ended:
            cli.main([*arguments, "--app", f"{__name__}:chosen_app"])
        app.binding.db.close()
        said = capsys.readouterr()
        assert ended.value.code == status, said
        return said.out + said.err

    return command


@pytest.fixture
def clerk(app, kit, database):
    """The URL of a role that has the manual's grants, and sees five of the ten accounts."""
    open_accounts(kit, 10)
    app.list_runs()
    with role(database) as url:
        sql(
            database,
            f"GRANT USAGE ON SCHEMA corral_data TO {url.username}",
            "GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA corral_data, public "
            f"TO {url.username}",
            f"GRANT USAGE ON ALL SEQUENCES IN SCHEMA corral_data TO {url.username}",
            "ALTER TABLE account ENABLE ROW LEVEL SECURITY",
            "CREATE POLICY few ON account USING (id <= 5)",
        )
        yield url


def newest(app):
    return app.get_run(app.list_runs(limit=1)[0].id)


@pytest.mark.long
@on_postgres
@pytest.mark.parametrize("author", ["clerk", "owner"])
def test_a_change_waits_for_a_worker_of_the_role_that_previewed_it(
    app, kit, database, clerk, corral, command, author
):
    urls, rows = ((clerk, database), 5) if author == "clerk" else ((database, clerk), 10)
    mine, other, name = App(urls[0]), App(), make_url(urls[0]).username
    with contextlib.closing(corral(other, database=urls[1])) as others:
        others.work()
        said = command(mine, *RAISE, status=2)
        assert f"Only a worker with the role {name}" in said
        assert (f"corral --app {__name__}:chosen_app worker" in said, app.list_runs()) == (True, [])

        assert f"modify {rows} rows" in command(mine, *RAISE, "--detach")
        run = newest(app)
        until(lambda: f"logs in as {name}" in (run.info().waiting_for or ""))
        assert balances(kit) == [0] * 10
        with contextlib.closing(corral(App(), database=urls[0])) as own:
            own.work()
            assert run.wait(90).done == rows
            assert balances(kit) == [1] * rows + [0] * (10 - rows)
            assert other.get_run(run.id).undo().wait(90).done == rows
            assert balances(kit) == [0] * 10


@on_postgres
def test_a_run_that_was_changed_after_its_start_does_not_run(app, kit, clerk):
    def start(**options):
        task = app.get_task("corral.modify").using(**options)
        return task.start("account", ["balance = balance + 1"], "id = 1")

    other = json.dumps({"table": "account", "set": ["balance = 99"], "where": None})
    step = json.dumps(
        {"task": "corral.delete", "args": '{"table":"a","where":null}', "options": {}}
    )
    edits = [
        (start(), f"UPDATE corral_data.runs SET args = $${other}$$ WHERE id"),
        (start(dry_run=True), "UPDATE corral_data.runs SET options = '{}' WHERE id"),
        (
            start(),
            "UPDATE corral_data.runs SET step = $$" + step.replace(":", r"\:") + "$$ WHERE id",
        ),
        (start(), "DELETE FROM corral_data.authors WHERE run_id"),
    ]
    adopted, listed = start(), start()
    page = r'{"items"\:[9],"first"\:0,"table"\:"account (id)"}'
    sql(
        clerk,
        *(f"{edit} = '{run.id}'" for run, edit in edits),
        f"UPDATE corral_data.authors SET login = NULL WHERE run_id = '{adopted.id}'",
        f"INSERT INTO corral_data.pages VALUES ('{listed.id}', 0, 1, '{page}', NULL)",
        f"UPDATE corral_data.runs SET total = 1 WHERE id = '{listed.id}'",
    )
    for run, _ in edits:
        assert "no record that anybody started" in kit.finish(run, expect="failed").error
    for run in (adopted, listed):
        until(lambda run=run: clerk.username in (run.info().waiting_for or ""))
    assert balances(kit) == [0] * 10

    kit.finish(done := start())
    sql(
        clerk, f"UPDATE corral_data.runs SET status = 'failed', total = NULL WHERE id = '{done.id}'"
    )
    done.retry()
    assert "set back" in kit.finish(done, expect="failed").error
    assert balances(kit) == [1] + [0] * 9


@on_postgres
def test_a_restored_backup_keeps_the_author(app, kit, database, clerk, command, tmp_path):
    command(App(clerk), *RAISE, "--detach")
    postgres_tool("pg_dump", database, "--format=custom", f"--file={tmp_path}/backup")
    postgres_tool("pg_restore", database, "--clean", "--exit-on-error", tmp_path / "backup")
    kit.work()
    until(lambda: f"logs in as {clerk.username}" in (newest(app).info().waiting_for or ""))


@on_postgres
def test_a_runs_row_cannot_give_the_isolation_level(app, kit, clerk):
    @app.chain
    def look(ctx):
        return ctx.session.scalar(text("SHOW transaction_isolation"))

    one, other, options = look.start(), look.start(), {"isolation": "read committed"}
    step = json.dumps({"task": "look", "args": "{}", "options": options})
    sql(
        clerk,
        f"UPDATE corral_data.runs SET options = '{json.dumps(options)}' WHERE id = '{one.id}'",
        f"UPDATE corral_data.runs SET step = '{step}' WHERE id = '{other.id}'",
    )
    kit.work()
    assert [one.result(90), other.result(90)] == ["repeatable read"] * 2


@on_postgres
def test_old_values_that_another_role_wrote_are_not_restored(app, kit, clerk, command):
    @app.bulk(over=select(Account), undoable=True)
    def add(ctx, account):
        account.balance += 1

    kit.finish(run := add.start())
    sql(clerk, "UPDATE corral_data.old_values SET content = content WHERE seq = 1")
    assert "written by the roles" in kit.finish(run.undo(), expect="failed").error

    sql(clerk, "UPDATE corral_data.old_values SET role = NULL")
    assert f"the role {clerk.username}" in command(app, "undo", run.id, "--yes", status=2)
    undo = run.undo()
    until(lambda: clerk.username in (undo.info().waiting_for or ""))
    assert balances(kit) == [1] * 10


@on_postgres
def test_old_values_are_the_workers_own_and_are_checked_again_as_they_are_loaded(
    app, kit, database, clerk
):
    become = f"PERFORM set_config('role', '{clerk.username}', true)"
    sql(
        database,
        f"CREATE FUNCTION become() RETURNS void LANGUAGE plpgsql AS $$ BEGIN {become}; END $$",
    )
    tampers = []

    @app.around
    def meanwhile(work):
        if tampers and app.get_run(work.run_id).info().total:
            sql(clerk, tampers.pop())
        yield

    @app.bulk(over=[1], undoable=True)
    def add(ctx, number: int):
        ctx.session.execute(text("SELECT become()"))
        ctx.session.get_one(Account, number).balance += 1

    kit.finish(run := add.start())
    kit.finish(undo := run.undo())
    tampers.append("UPDATE corral_data.old_values SET content = content")
    assert "has changed the old values" in kit.finish(undo.undo(), expect="failed").error
    assert balances(kit) == [0] * 10


@pytest.mark.long
@on_drivers("psycopg", "psycopg2", "asyncpg")
def test_a_change_and_its_undo_get_the_tenant_and_role_of_the_preview(
    kit, database, driver, clerk, corral, command
):
    sql(
        database,
        """CREATE FUNCTION parity() RETURNS int LANGUAGE sql STABLE
           AS $$ SELECT nullif(current_setting('app.parity', true), '')::int $$""",
        "ALTER POLICY few ON account USING (mod(id, 2) = parity())",
    )
    mine = App(url_for(database, driver), carry=[tenant])

    @mine.around
    def as_tenant(work):
        work.session.execute(text(f"SET LOCAL ROLE {clerk.username}"))
        work.session.execute(text(f"SET LOCAL app.parity = {tenant.get()}"))
        yield

    assert "give --context tenant=VALUE" in command(mine, *RAISE, status=2)
    workers = App(carry=[tenant])  # It sets neither the role nor the tenant.
    corral(workers, database=url_for(database, driver)).work()
    said = command(mine, *RAISE, "--context", "tenant=1")
    assert ("modify 5 rows" in said, balances(kit)) == (True, [1, 0] * 5)

    run = newest(workers)
    command(mine, "copy", "account", "--into=odd", "--create", "--all", "-y", "--context=tenant=1")
    assert sql(clerk, "SELECT count(*) FROM odd") == [5]

    sql(
        database,
        """CREATE FUNCTION check_tenant() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
           ASSERT parity() = 1 AND current_user <> session_user; RETURN new; END $$""",
        "CREATE TRIGGER mine BEFORE UPDATE ON account FOR EACH ROW EXECUTE FUNCTION check_tenant()",
    )
    undo = run.undo()
    assert (undo.wait(90).status, balances(kit)) == ("complete", [0] * 10)
    assert (undo.undo().wait(90).status, balances(kit)) == ("complete", [1, 0] * 5)


@on_postgres
@pytest.mark.long
def test_the_workers_around_functions_do_not_change_the_rows(app, kit, database, clerk, command):
    sql(
        database,
        "CREATE SCHEMA other",
        "CREATE TABLE other.account (LIKE account INCLUDING ALL)",
        "INSERT INTO other.account SELECT * FROM account",
    )
    setting_up = [
        f"SET LOCAL ROLE {clerk.username}; SET LOCAL search_path = other; "
        "SET LOCAL TimeZone = 'Asia/Tokyo'; SET LOCAL DateStyle = 'ISO, DMY'"
    ]

    @app.around
    def elsewhere(work):
        work.session.execute(text(setting_up[0]))
        yield

    kit.work()
    bare = App(make_url(database).update_query_dict({"options": "-c TimeZone=UTC"}))
    hour = "extract(hour FROM timestamptz '2027-01-01 02:00Z') + extract(day FROM date '01/05/27')"
    command(bare, "modify", "account", "--set", f"balance = {hour}", "--all", "--yes")
    assert balances(kit) == [7] * 10

    setting_up[0] = "CREATE TEMP TABLE account (LIKE public.account INCLUDING ALL)"
    assert re.search("Error .*(no table|that name means)", command(bare, *RAISE, status=1))

    unset = ("delete", "account", "--where", "current_setting('app.x', true) IS NULL", "--yes")
    setting_up[0] = "SET LOCAL app.x = 1"
    assert "without the setting app.x" in command(bare, *unset, status=1)
    assert balances(kit) == [7] * 10

    setting_up[0] = "SELECT 1"  # The worker's connections still remember the setting's name.
    command(bare, *unset)
    assert balances(kit) == []
