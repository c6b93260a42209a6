"""/healthz and /readyz on the metrics port."""

import os
import signal
import socket
import time

import pytest
from sqlalchemy import make_url

from corral.store import workers
from tests.processes import watched as tasks
from tests.processes.ports import figures, get, two_free_ports
from tests.servers import HOST, Postgres, Temporal, free_port
from tests.support import until

pytestmark = pytest.mark.long

OK, STARTING = (200, "ok\n"), (503, "It is starting.\n")
IMPATIENT = {"WATCHED_IS_IMPATIENT": "1"}


def stays_healthy(port):
    """For longer than the impatient app lets a chore stand still."""
    ends = time.monotonic() + 8
    while time.monotonic() < ends:
        assert "stuck" not in get(port, "/healthz")[1]
        time.sleep(0.2)
    until(lambda: get(port, "/healthz") == OK)


def test_from_start_to_drain_with_a_slow_writer_and_a_stuck_chore(watched, fleet, tmp_path):
    port = free_port()
    worker = fleet.spawn("worker", f"--metrics={port}", WATCHED_LOADS_SLOWLY="1", **IMPATIENT)
    for loading in ("command", "process"):
        until((tmp_path / f"{loading}.here").exists)
        assert (get(port, "/healthz"), get(port, "/readyz")) == (OK, STARTING)
        assert get(port, "/metrics")[0] == 200
        (tmp_path / f"{loading}.go").touch()
    until(lambda: get(port, "/readyz") == OK)
    assert get(port, "/readyz?from=somewhere") == OK
    assert get(port, "/")[0] == 404

    (tmp_path / "wedge").touch()
    until(lambda: "The relay has been stuck" in get(port, "/healthz")[1])
    assert get(port, "/healthz")[0] == get(port, "/readyz")[0] == 503
    (tmp_path / "relay.go").touch()
    until(lambda: get(port, "/healthz") == OK)

    run = tasks.occupy.start()  # It keeps SQLite's one write lock, so the chores must wait.
    until((tmp_path / "occupy.here").exists)
    stays_healthy(port)
    until(lambda: get(port, "/readyz") == OK)

    worker.send_signal(signal.SIGTERM)
    until(lambda: "It is stopping" in get(port, "/readyz")[1])
    assert get(port, "/healthz") == OK
    (tmp_path / "occupy.go").touch()
    assert worker.wait(90) == 0
    assert run.info().status == "complete"
    assert "GET /" not in worker.said()


def test_one_port_answers_for_all_processes(watched, fleet, tmp_path):
    first = two_free_ports()
    fleet.worker(f"--metrics={first}", processes=2, **IMPATIENT)
    until(lambda: get(first, "/readyz?all") == get(first, "/healthz?all") == OK)
    pid = int(watched.app.read(workers.listed)[0].name.rpartition(":")[2])

    os.kill(pid, signal.SIGUSR1)
    until(lambda: "Its event loop has not run" in get(first, "/healthz?all")[1])
    until(lambda: [get(first + n, "/healthz") for n in (0, 1)].count(OK) == 1)
    healthy, wedged = sorted((first, first + 1), key=lambda port: get(port, "/healthz"))
    assert get(healthy, "/healthz?all")[0] == get(healthy, "/readyz?all")[0] == 503
    assert get(healthy, "/healthz?all")[1].startswith(f"Port {wedged}: ")

    os.kill(pid, signal.SIGKILL)  # The supervisor replaces it, on the same port.
    until(lambda: get(healthy, "/readyz?all") == OK)


def test_an_outage_makes_a_worker_unready_and_leaves_it_healthy(fleet, tmp_path):
    if not Postgres.available() or not Temporal.binary():
        pytest.skip("it needs PostgreSQL's server and Temporal's CLI")
    port = free_port()
    with Postgres(fsync=False) as postgres, Temporal(tmp_path / "temporal") as temporal:
        password = make_url(postgres.url()).password
        fleet.environment |= {
            "CORRAL_APP": "tests.processes.watched:app",
            "CORRAL_DATABASE_URL": postgres.url(),
            "TEMPORAL_ADDRESS": temporal.address,
        }
        fleet.worker(f"--metrics={port}", **IMPATIENT)
        until(lambda: "corral_oldest_due_seconds" in figures(port))

        postgres.stop("immediate")
        temporal.kill()
        until(lambda: all(n in get(port, "/readyz")[1] for n in ("The database", "Temporal")))
        status, why = get(port, "/readyz")
        assert status == 503 and password and password not in why
        stays_healthy(port)
        until(lambda: "corral_oldest_due_seconds" not in figures(port))
        assert figures(port)["corral_ready"] == 0

        postgres.start()
        temporal.start()
        until(lambda: get(port, "/readyz") == OK)


def test_a_port_that_can_not_be_had_is_named(watched, fleet):
    with socket.create_server((HOST, 0)) as taken:
        for port in (taken.getsockname()[1], 70000):
            said = fleet.run("worker", f"--metrics={port}", status=2).stderr
            assert f"Metrics can't be served at {HOST}:{port}" in said
