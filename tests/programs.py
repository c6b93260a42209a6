"""Runs other programs, and looks at their ports."""

import os
import shutil
import socket
import subprocess

import pytest
from sqlalchemy import make_url

from tests.servers import HOST, Postgres


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=150, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def postgres_tool(name, url, *arguments, **environment):
    if not Postgres.available():
        pytest.skip("PostgreSQL's programs are not installed")
    target = make_url(url).set(drivername="postgresql").render_as_string(hide_password=False)
    program = Postgres.binaries() / name
    output_of(program, f"--dbname={target}", *arguments, env=os.environ | environment)


def promtool():
    return shutil.which("promtool") or pytest.skip("Prometheus's promtool is not installed")


def is_open(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
