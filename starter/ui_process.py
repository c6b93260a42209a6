"""The dashboard in a process of its own, which `corral dev` replaces when the code changes."""

import os
import signal
import socket
import subprocess
import sys
import threading

from corral.model.errors import CorralError
from corral.processes.loading import load
from corral.web import alone


class Process:
    """The port and the token outlive each process, so that an open page goes on working."""

    def __init__(self, spec: str, port: int | None, token: str) -> None:
        self._spec, self._token = spec, token
        self._listener = alone.listen(port)
        self.address = alone.address(self._listener, self._token)
        self._child = self._spawn()

    def _spawn(self) -> "subprocess.Popen[bytes]":
        port = self._listener.fileno()
        child = subprocess.Popen(
            [sys.executable, "-P", "-m", "corral.starter.ui_process", self._spec, str(port)],
            pass_fds=[port],
            stdin=subprocess.PIPE,
            stdout=2,
            bufsize=0,
            process_group=0,  # Ctrl-C is for the parent
        )
        assert child.stdin is not None
        child.stdin.write(f"{self._token}\n".encode())  # other users can read a command line
        return child

    def renew(self) -> None:
        self._stop()
        self._child = self._spawn()

    def close(self) -> None:
        self._stop()
        self._listener.close()

    def _stop(self) -> None:
        self._child.kill()  # what it had not committed is rolled back
        self._child.communicate()


def _end_with_parent() -> None:
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    token, listener = sys.stdin.readline().strip(), socket.socket(fileno=int(sys.argv[2]))
    threading.Thread(target=_end_with_parent, daemon=True).start()
    try:
        alone.server(load(sys.argv[1]), token, listener).run([listener])
    except CorralError:
        sys.exit(2)  # the workers load the same code, and report its fault
