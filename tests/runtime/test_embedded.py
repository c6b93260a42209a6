"""The embedded Temporal server, and the commands that bring it up."""

import contextlib
import os
import pty
import re
import signal
import subprocess

import pytest

from corral.runtime import embedded
from tests import bank as tasks
from tests.fleet import CORRAL
from tests.programs import is_open
from tests.shop import balances, open_accounts
from tests.support import on_postgres, until

pytestmark = pytest.mark.long


@pytest.fixture
def alone(fleet):
    """A fleet with no Temporal configured."""
    fleet.environment["TEMPORAL_ADDRESS"] = None
    return fleet


def test_a_second_command_shares_the_server_and_none_is_orphaned(bank, alone):
    open_accounts(bank, 10)
    folder, dev = bank.app.binding.db.folder(""), alone.spawn("dev")
    until(lambda: "Workers are ready" in dev.said())
    address, ui = embedded.running(folder)
    port = int(address.removeprefix("127.0.0.1:"))
    assert ui in dev.said()
    assert ui in alone.run("run", "add", "amount=5").stderr
    assert (balances(bank), is_open(port)) == ([5] * 10, True)
    dev.kill()  # the supervisor alone: its worker and the server must notice
    until(lambda: not embedded.running(folder) and not is_open(port))


def test_dev_goes_on_with_the_new_code_after_an_edit(bank, alone):
    source = alone.folder / "edited.py"
    code = "from corral import App\napp = App()\napp.action(name='say')(lambda ctx: {!r})\n"
    source.write_text(code.format("old"))
    dev = alone.spawn("dev", CORRAL_APP="edited.py")
    until(lambda: "Workers are ready" in dev.said())
    source.write_text("1 / 0")
    until(lambda: "ZeroDivisionError" in dev.said())
    source.write_text(code.format("newer"))
    run_id = alone.run("run", "say", "--detach", CORRAL_APP="edited.py").stdout.strip()
    assert bank.app.get_run(run_id).result(90) == "newer"


def test_ctrl_c_leaves_the_run_intact_and_says_how_to_go_on(bank, alone):
    open_accounts(bank, 500)
    first = alone.spawn("run", "add", "hold_at=20")
    until((alone.folder / "add.here").exists)
    os.killpg(first.pid, signal.SIGINT)
    (alone.folder / "add.go").touch()
    assert first.wait(60) == 1
    assert not embedded.running(bank.app.binding.db.folder(""))
    advice = re.search(r"go on with it: corral (.+)", first.said())[1]
    assert alone.json(*advice.split())["workload"]["calls"] == 500
    assert balances(bank) == [1] * 500


@on_postgres
def test_a_postgresql_app_gets_it_only_when_asked(bank, alone):
    open_accounts(bank, 3)
    assert "TEMPORAL_ADDRESS" in alone.run("worker", status=2).stderr
    waiting = alone.spawn("run", "add")
    until(lambda: "none is alive" in waiting.said())
    alone.run("run", "add", "--local")
    with bank.app.worker(local=True):
        assert waiting.wait(90) == 0
        tasks.add.start().result(60)
    assert balances(bank) == [3] * 3


def test_a_terminal_gets_a_progress_bar(bank, fleet):
    open_accounts(bank, 2000)
    bank.work()
    screen, terminal = pty.openpty()
    environment = {**os.environ, **fleet.environment, "TERM": "xterm", "COLUMNS": "120"}
    with subprocess.Popen([CORRAL, "run", "add"], stderr=terminal, env=environment) as process:
        os.close(terminal)
        shown = b""
        with contextlib.suppress(OSError):  # Linux's way to say that the terminal has closed
            while more := os.read(screen, 4096):
                shown += more
    os.close(screen)
    assert process.returncode == 0
    assert re.search(r"━.* of 2,000 done, 0 failed, [\d,.]+/s, .* left", shown.decode())


def test_the_demo(alone):
    done = alone.run("demo", "--rows", "2000", CORRAL_APP=None)
    assert (done.stdout.count("checked"), "WRONG" in done.stdout) == (8, False)
