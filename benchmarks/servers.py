"""The servers that one system needs, all its own and on loopback."""

import os
import secrets
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from sqlalchemy import NullPool, create_engine, make_url, text

from benchmarks.plan import Entrant
from tests.servers import HOST, Postgres, Temporal, free_port

ROOT = Path(__file__).resolve().parent.parent
# Settings that could change a system's behaviour, or point it at somebody's real server.
FOREIGN = ("CORRAL_", "TEMPORAL_", "CELERY_", "DBOS", "PROCRASTINATE_", "PG")


@contextmanager
def environment_for(
    entrant: Entrant, postgres: Postgres, folder: Path, checkout: Path
) -> Iterator[dict[str, str]]:
    """Bring up the servers, and give the environment that names them."""
    # Corral comes from `checkout`, and the benchmark from here, even if the checkout has its own.
    (folder / "benchmarks").symlink_to(ROOT / "benchmarks")
    with ExitStack() as stack:
        url = f"sqlite:///{folder}/app.db"
        if not entrant.sqlite:
            url = stack.enter_context(database(postgres))
        found = {name: value for name, value in os.environ.items() if not name.startswith(FOREIGN)}
        found |= {
            "PYTHONPATH": f"{folder}{os.pathsep}{checkout}",
            "CORRAL_DATABASE_URL": url,
            "BENCHMARK_CHECKOUT": str(checkout),
            "BENCHMARK_FOLDER": str(folder),
            "BENCHMARK_LINES": str(entrant.lines),
        }
        if entrant.is_corral or entrant.system == "temporal":
            temporal = stack.enter_context(Temporal(folder, tuned=True))
            assert temporal.process
            found["TEMPORAL_ADDRESS"] = temporal.address
            found["TEMPORAL_CONFIG_FILE"] = os.devnull
            found["BENCHMARK_TEMPORAL_PID"] = str(temporal.process.pid)
        if entrant.system == "celery":
            found["BENCHMARK_REDIS_URL"] = stack.enter_context(redis(folder))
        yield found


@contextmanager
def database(postgres: Postgres) -> Iterator[str]:
    """A database that is dropped afterwards, so that nobody else pays for its vacuuming."""
    url = postgres.create_database()
    try:
        yield url
    finally:
        engine = create_engine(postgres.url(), isolation_level="AUTOCOMMIT", poolclass=NullPool)
        with engine.connect() as connection:
            connection.execute(text(f"DROP DATABASE {make_url(url).database} WITH (FORCE)"))


@contextmanager
def redis(folder: Path) -> Iterator[str]:
    port, password = free_port(), secrets.token_hex(16)
    settings = folder / "redis.conf"
    settings.write_text(f'bind {HOST}\nport {port}\nrequirepass {password}\nsave ""\n')
    server = subprocess.Popen(["redis-server", settings], cwd=folder, stdout=subprocess.DEVNULL)
    try:
        deadline = time.monotonic() + 30
        while not _listening(port):
            if server.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError("redis-server did not come up")
            time.sleep(0.05)
        yield f"redis://:{password}@{HOST}:{port}/0"
    finally:
        server.kill()
        server.wait()


def _listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
