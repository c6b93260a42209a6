"""The commands that report and steer."""

import csv
import socket
from datetime import timedelta
from urllib.parse import quote

import pytest

from corral.starter.common import Chosen
from corral.store import schema
from tests import bank as tasks
from tests.shop import balances, open_accounts, texts
from tests.support import on_both, workflow_of


def test_tasks(command):
    assert "add(amount: int = 1, hold_at: int = 0)" in command("tasks")
    assert {"name": "post", "queue": "ledger"}.items() <= next(
        each for each in command("tasks", "--json") if each["kind"] == "job"
    ).items()


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("run ad", "Did you mean add?"),
        ("run post amount=1", "missing a required argument: 'account_id'"),
        ("run add amount=ten", "Argument amount of add is not valid"),
        ("run add amont=1", "amont"),
        ("run add 5", "name=value"),
        ("run note text=a --concurrency 2", "does not apply"),
        ("run add --dry-run", "database_only"),
        ("run pay", "--over FILE"),
        ("run pay --detach --over nowhere.csv", "nowhere.csv"),
        ("run add --at 2027-01-01T09:00", "naive time"),
        ("run add --after soon", "such as 90s"),
        ("show nothing", "There is no run nothing"),
        ("list --status done", "'complete'"),
        ("prune --older-than 30", "needs a unit"),
        ("pause", "Name either a run"),
        ("pause --queue leger", "Did you mean ledger?"),
        ("send RUN approved", "a name and a value"),
    ],
)
def test_bad_input_is_named_and_stores_nothing(command, bank, arguments, said):
    assert said in command(*arguments.split(), status=2)
    assert bank.app.list_runs() == []


@pytest.mark.long
@pytest.mark.parametrize(
    ("environment", "said"),
    [
        ({"CORRAL_APP": None}, "No app is named"),
        ({"CORRAL_APP": "nowhere:app"}, "no module nowhere"),
        ({"CORRAL_APP": "broken.py"}, "ZeroDivisionError"),
        ({"CORRAL_APP": "script.py"}, "script.py, line 2: note.start() stands at the top level"),
        ({"CORRAL_APP": "tests.bank:ap"}, "tests.bank:app"),
        ({"CORRAL_DATABASE_URL": "sqlite:///elsewhere.db"}, "There is no database at /"),
        ({"TEMPORAL_ADDRESS": "127.0.0.1:{closed}"}, "nothing answers"),
        ({"TEMPORAL_NAMESPACE": "missing"}, "missing"),
        ({"TEMPORAL_ADDRESS": None, "CORRAL_TEMPORAL_BIN": "no-such"}, "CORRAL_TEMPORAL_BIN"),
    ],
)
def test_a_faulty_set_up_is_named_without_corrals_insides(bank, fleet, environment, said):
    (fleet.folder / "broken.py").write_text("import corral\n1 / 0\n")
    (fleet.folder / "script.py").write_text("from tests.bank import *\nnote.start('again')\n")
    with socket.socket() as held:  # bound, so that no other test's server takes the port
        held.bind(("127.0.0.1", 0))
        port = held.getsockname()[1]
        given = {name: value and value.format(closed=port) for name, value in environment.items()}
        done = fleet.run("run", "add", status=2, **given)
    assert said in done.stderr
    assert "loading.py" not in done.stderr and "importlib" not in done.stderr
    assert bank.app.list_runs() == []


@on_both
def test_a_failed_file_is_shown_exported_and_retried(command, bank, tmp_path, corral_temporal):
    open_accounts(bank, 2)
    (tmp_path / "pay.csv").write_text("Account ID;Amount\n1;5\n2;-1\n2;-22\n1;x\n")
    run = bank.app.get_run(command("run", "pay", "--over", "pay.csv", "--detach").split()[0])
    assert [
        each["item"]["amount"] for each in command("list", "--items", run.id, "--json")[:3]
    ] == [5, -1, -22]
    bank.work()
    shown = command("watch", run.id, status=1)
    assert "1 of 4 done, 3 failed" in shown
    assert r"2  ValueError: =cmd|\x1b[31m[bold]… is negative" in shown
    assert f"{corral_temporal.ui}/workflows/{quote(workflow_of(bank.app, run), '')}" in shown
    assert "A retry reads no file anew" in shown
    assert "line 5, column" in command("failures", run.id)
    (tmp_path / "mended").touch()
    command("retry", run.id)
    assert command("watch", run.id, "--json", status=1)["done"] == 3
    assert balances(bank) == [5, -23]


def test_a_file_is_run_in_lists_of_the_size_given(command, bank, tmp_path, monkeypatch):
    monkeypatch.setattr(bank.app.registry, "by_name", dict(bank.app.registry.by_name))

    @bank.app.bulk(batch=3, keep_results=True)
    def measure(ctx, numbers: list[int]) -> list[int]:
        return [len(numbers)] * len(numbers)

    (tmp_path / "numbers.jsonl").write_text("1\n2\n3\n")
    start = "run", "measure", "--over", "numbers.jsonl", "--detach", "--batch"
    assert "takes up to 3 items in a call" in command(*start, "4", status=2)
    bank.finish(run := bank.app.get_run(command(*start, "2").split()[0]))
    assert list(run.results()) == [(1, 2), (2, 2), (3, 1)]


def test_exported_failures_are_safe_in_a_spreadsheet(command, bank, tmp_path, monkeypatch):
    monkeypatch.setattr(bank.app.registry, "by_name", dict(bank.app.registry.by_name))

    @bank.app.bulk(over=["=1+1", " @SUM(A1)", "-2", "plain\x1b"], in_order=True, max_failures=9)
    def fail(ctx, item: str):
        raise ValueError

    run = fail.start()
    bank.finish(run, expect="failed")
    command("failures", run.id, "--csv", "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        items = [row["item"] for row in csv.DictReader(file)]
    assert items == ["'=1+1", "' @SUM(A1)", "'-2", r"plain\x1b"]


@on_both
def test_list_filters_and_pages(command, bank):
    ids = [tasks.post.using(after=timedelta(days=n)).start(n % 2, n).id for n in range(5)]

    def listed(*arguments):
        return [ids.index(run["id"]) for run in command("list", *arguments, "--json")]

    assert f"--before {ids[3]}" in command("list", "--limit", "2")
    assert listed("--limit", "2", "--before", ids[3]) == [2, 1]
    assert listed("--task", "post", "--key", "1", "--status", "pending") == [3, 1]
    assert listed("--due-after", "+12h", "--due-before", "+60h") == [2, 1]


@on_both
def test_steering_a_run_a_line_and_a_filter(command, bank):
    open_accounts(bank, 3)
    later = tasks.post.using(after=3600)
    runs = [later.start(key, 1) for key in (1, 1, 2, 3)]

    def statuses():
        return [run.info().status for run in runs]

    assert "matches 4 runs" in command("cancel", "--task", "post", status=2)
    command("cancel", "--queue", "ledger", "--key", "1")
    command("pause", "--queue", "ledger", "--key", "2")
    assert command("pause", runs[3].id, "--json")["status"] == "paused"
    assert statuses() == ["cancelled", "cancelled", "paused", "paused"]
    assert runs[2].info().waiting_for == "resume of its line"
    command("resume", runs[3].id)
    command("resume", "--queue", "ledger", "--key", "2")
    command("retry", "--status", "cancelled", "--yes")
    assert command("reschedule", "--task", "post", "--at", "now", "--yes", "--json")["runs"] == 4
    bank.settle()
    assert balances(bank) == [2, 1, 1]


def test_send(command, bank):
    one, other = tasks.approve.start(), tasks.approve.start()
    bank.settle()
    assert "the message approved" in command("show", one.id)
    assert "another type" in command("send", one.id, "approved", "maybe", status=2)
    assert "It keeps aproved" in command("send", one.id, "aproved", "true")
    command("send", one.id, "approved", "true")
    bank.finish(one)
    command("send", "--task", "approve", "--yes", "approved", "false")
    bank.finish(other)
    assert (one.result(), other.result()) == ("yes", "no")


@on_both
def test_prune_removes_old_runs_and_spares_live_work(command, bank, monkeypatch):
    open_accounts(bank, 30)
    bank.run(tasks.add)
    bank.run(tasks.note.using(dedupe_key="k"), "first")
    waiting = tasks.approve.start()
    bank.settle()
    assert command("prune", "--json")["runs"] == 0
    assert command("prune", "--older-than", "0s", "--dry-run", "--json")["runs"] == 2
    assert command("prune", "--older-than", "0s", "--json")["runs"] == 2
    with bank.app.reading() as (db, connection):
        assert not any(
            connection.execute(t.select()).all() for t in (db.tables.pages, db.tables.lanes)
        )
    waiting.send("approved", True)
    bank.finish(waiting)
    assert texts(bank) == ["first", "a", "b", "yes"]


@on_both
def test_doctor(command, bank, monkeypatch, corral_temporal):
    def faults(status=1):
        return {
            each["check"] for each in command("doctor", "--json", status=status) if not each["ok"]
        }

    monkeypatch.setenv("TEMPORAL_ADDRESS", corral_temporal.options["target_host"])
    assert faults() == {"tables"}
    assert f"version {schema.VERSION}" in command("migrate")
    overdue = tasks.note.using(at=bank.app.now() - timedelta(hours=1)).start("late")
    with bank.app.binding.db.write() as connection:
        connection.execute(
            bank.app.binding.db.tables.outbox.update().values(at=overdue.info().scheduled_at)
        )
    assert faults() == {"workers", "relay", "overdue runs"}
    bank.settle()
    assert faults(status=0) == set()
    open_accounts(bank, 1)
    bank.finish(tasks.count.using(max_iterations=1).start(5), expect="capped")
    assert faults() == {"capped runs"}


def test_shell_completion_offers_the_apps_tasks(fleet):
    asked = {"_CORRAL_COMPLETE": "complete_bash", "COMP_WORDS": "corral run ad", "COMP_CWORD": "2"}
    assert fleet.run(**asked).stdout.split() == ["add", "add_fast"]


def test_a_command_to_paste_hides_a_password_that_holds_a_slash(monkeypatch):
    monkeypatch.setenv("CORRAL_DATABASE_URL", "")  # so that it is put back afterwards
    chosen = Chosen()
    chosen.choose(None, "postgresql://shop:Ab3/x9Q@localhost/shop", needs_tasks=False)
    assert chosen.command("undo") == "corral --database 'postgresql://shop:***@localhost/shop' undo"
