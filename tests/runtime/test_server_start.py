"""How the embedded server starts: on an older CLI, slowly, and for a second time."""

import urllib.request

from temporalio.testing import WorkflowEnvironment

from corral.runtime import embedded
from tests.programs import is_open

OLDER = """#!/bin/sh
case "$*" in
  *--ui-disable-news-fetch*) echo "unknown flag: --ui-disable-news-fetch" >&2; exit 1;;
  *--help*) "{real}" "$@" | grep -v news;;
  *) exec "{real}" "$@" --ui-disable-news-fetch;;
esac
"""


def test_a_cli_that_lacks_a_newer_flag_starts(tmp_path, monkeypatch):
    older = tmp_path / "temporal"
    older.write_text(OLDER.format(real=embedded.binary()))
    older.chmod(0o755)
    monkeypatch.setenv("CORRAL_TEMPORAL_BIN", str(older))
    with embedded.server(tmp_path / "state") as (address, _):
        assert is_open(int(address.rpartition(":")[2]))


def test_a_restart_has_the_same_ports(tmp_path):
    with embedded.server(tmp_path) as first:
        urllib.request.urlopen(first[1], timeout=30).close()  # It leaves the port in TIME_WAIT.
    assert not embedded.running(tmp_path)
    with embedded.server(tmp_path) as second:
        assert second == first


def test_a_slow_first_start_is_no_failed_download(tmp_path, monkeypatch):
    program = tmp_path / "corral" / "temporal-sdk-python"

    async def download_and_give_up(download_dest_dir):
        program.touch()
        raise RuntimeError("Failed starting Temporal dev server: did not start within 5 seconds")

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(embedded, "installed", lambda *_: None)
    monkeypatch.setattr(WorkflowEnvironment, "start_local", download_and_give_up)
    assert embedded.binary() == str(program)
