import contextvars
import functools
import json
import sys

import pytest

from corral.starter import cli, common
from tests.shop import Base
from tests.starter import clinic as clinic_app


@pytest.fixture
def command(bank, command_on):
    return functools.partial(command_on, "tests.bank:app")


@pytest.fixture
def temporal(corral_temporal, monkeypatch):
    monkeypatch.setenv("TEMPORAL_ADDRESS", corral_temporal.options["target_host"])
    return corral_temporal


@pytest.fixture
def clinic(database, corral):
    """A kit for clinic.py, in which no tenant is set."""
    made = corral(clinic_app.app, Base.metadata, database=database)
    token = clinic_app.tenant.set(None)
    yield made
    clinic_app.tenant.reset(token)


@pytest.fixture
def operator(clinic, command_on):
    """Runs a command on clinic.py. As in a new process, its tenant is the variable's default."""
    spec = "tests.starter.clinic:app"
    return lambda *words, **more: contextvars.Context().run(command_on, spec, *words, **more)


@pytest.fixture
def command_on(capsys, monkeypatch, tmp_path):
    """Runs a command in this process. Gives its output, or on a failure its errors."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr("signal.signal", lambda *_: None)

    def command(app, *arguments, status=0):
        vars(common.chosen).clear()
        with pytest.raises(SystemExit) as ended:
            cli.main([*arguments, "--app", app])
        said = capsys.readouterr()
        assert ended.value.code == status, said
        return json.loads(said.out) if "--json" in arguments else said.out + said.err

    return command
