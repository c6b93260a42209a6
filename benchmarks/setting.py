"""The hardware and the versions that a run was made with."""

import os
import platform
import re
import subprocess
from importlib import metadata

import psutil

from benchmarks.plan import PEERS
from tests.servers import Postgres, Temporal

PACKAGES = ("corral", "SQLAlchemy", "psycopg", "temporalio", *PEERS)


def setting() -> dict[str, str]:
    memory = psutil.virtual_memory().total / 2**30
    found = {
        "Hardware": f"{os.cpu_count()} {platform.machine()} cores, {memory:.0f} GiB",
        "System": platform.system(),
        "Python": platform.python_version(),
        "PostgreSQL": f"{_version(f'{Postgres.binaries()}/postgres')}, default durability",
        "Temporal CLI": f"{_version(Temporal.binary() or 'temporal')}, tuned dev server on a file",
        "Redis": f"{_version('redis-server')}, in memory only",
    }
    installed = {package.name.lower(): package.version for package in metadata.distributions()}
    return found | {name: installed.get(name.lower(), "not installed") for name in PACKAGES}


def _version(program: str) -> str:
    try:
        said = subprocess.run([program, "--version"], capture_output=True, text=True).stdout
    except FileNotFoundError:
        return "not installed"
    number = re.search(r"\d+(\.\d+)+", said)
    return number[0] if number else "unknown"
