import json
import sys

import pytest

from corral.starter import cli, common


@pytest.fixture
def command(bank, capsys, monkeypatch, tmp_path):
    """Runs a command in this process. Gives its output, or on a failure its errors."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr("signal.signal", lambda *_: None)

    def command(*arguments, status=0):
        vars(common.chosen).clear()
        with pytest.raises(SystemExit) as ended:
            cli.main([*arguments, "--app", "tests.bank:app"])
        said = capsys.readouterr()
        assert ended.value.code == status, said
        return json.loads(said.out) if "--json" in arguments else said.out + said.err

    return command
