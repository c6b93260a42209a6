"""A script that runs the embedded server until its last user has gone. It imports no Corral."""

from __future__ import annotations

import ctypes
import fcntl
import json
import os
import select
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

ALIVE = "keeper.lock"
USERS = "users.lock"
DOOR = "door.lock"  # held to become a user, and to stop the server
ADDRESSES = "addresses.json"
TUNING = (
    # By default it looks for new tasks only 20 times a second, which each commit of a flow would
    # wait for twice.
    "history.transferProcessorMaxPollRPS=500",
    # Without it, a tenant's flow or bulk run waits behind all of another's.
    "matching.enableFairness=true",
)

_HOST = "127.0.0.1"
_USUAL_UI_PORT = 8233
_START_SECONDS = 60  # A busy machine may take this long to start the server.
_PR_SET_PDEATHSIG = 1


def is_held(path: Path) -> bool:
    with path.open("a") as file:
        try:
            fcntl.flock(
                file, (fcntl.LOCK_EX if path.name == USERS else fcntl.LOCK_SH) | fcntl.LOCK_NB
            )
        except BlockingIOError:
            return True
    return False


def free_port(wanted: int = 0) -> int:
    with socket.socket() as probe:
        # As for the server itself, connections that have just closed are no obstacle.
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((_HOST, wanted))
        except OSError:
            probe.bind((_HOST, 0))
        return int(probe.getsockname()[1])


def _former_ports(folder: Path) -> list[int]:
    """The ports of the last start, so that a page that was left open works after a restart."""
    try:
        addresses = json.loads((folder / ADDRESSES).read_text())
        return [int(address.rpartition(":")[2]) for address in addresses]
    except (OSError, ValueError):
        return [0, _USUAL_UI_PORT]


def _die_with_keeper() -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def _known(binary: str, flag: str) -> list[str]:
    """The flag, unless this version of the CLI is too old to have it."""
    usage = subprocess.run([binary, "server", "start-dev", "--help"], capture_output=True)
    return [flag] if flag.encode() in usage.stdout else []


def _launch(
    binary: str, folder: Path, settings: list[str], port: int, ui_port: int
) -> subprocess.Popen[bytes] | None:
    """The server once it serves, which is when it prints its addresses."""
    inherited = {name: value for name, value in os.environ.items() if name[:9] != "TEMPORAL_"}
    server = subprocess.Popen(
        [
            *(binary, "server", "start-dev", "--ip", _HOST, "--log-level", "error"),
            *("--port", str(port), "--ui-port", str(ui_port)),
            *_known(binary, "--ui-disable-news-fetch"),
            *("--db-filename", str(folder / "temporal.db")),
            *("--sqlite-pragma", "journal_mode=WAL", "--sqlite-pragma", "synchronous=NORMAL"),
            *(part for each in (*TUNING, *settings) for part in ("--dynamic-config-value", each)),
        ],
        env=inherited | {"TEMPORAL_VERSION_CHECK_DISABLED": "1"},
        stdout=subprocess.PIPE,
        preexec_fn=_die_with_keeper,
    )
    assert server.stdout is not None
    said = b""
    while f":{port}".encode() not in said:
        ready, _, _ = select.select([server.stdout], [], [], _START_SECONDS)
        if not ready or not (more := os.read(server.stdout.fileno(), 4096)):
            server.kill()
            server.wait()
            return None
        said += more
    return server


def keep(binary: str, folder: Path, settings: list[str]) -> None:
    if os.fork():  # so that no user has it as a child to wait for
        return
    with (folder / ALIVE).open("a") as alive, (folder / DOOR).open("a") as door:
        fcntl.flock(alive, fcntl.LOCK_EX)
        port, ui_port = map(free_port, _former_ports(folder))
        (folder / ADDRESSES).unlink(missing_ok=True)
        server = _launch(binary, folder, settings, port, ui_port)
        if server is None:  # another server may have taken a port just now
            port, ui_port = free_port(), free_port()
            if (server := _launch(binary, folder, settings, port, ui_port)) is None:
                return
        addresses = [f"{_HOST}:{port}", f"http://{_HOST}:{ui_port}"]
        (folder / ADDRESSES).write_text(json.dumps(addresses))
        os.dup2(2, 1)
        while True:
            fcntl.flock(door, fcntl.LOCK_EX)
            if not is_held(folder / USERS):
                break
            if server.poll() is not None:
                server = _launch(binary, folder, settings, port, ui_port) or server
            fcntl.flock(door, fcntl.LOCK_UN)
            time.sleep(0.1)
        server.terminate()
        try:
            server.wait(3)
        except subprocess.TimeoutExpired:
            server.kill()
            server.wait()
        fcntl.flock(alive, fcntl.LOCK_UN)  # before the door opens


if __name__ == "__main__":
    keep(sys.argv[1], Path(sys.argv[2]), sys.argv[3:])
