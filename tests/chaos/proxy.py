"""A loopback TCP proxy in front of PostgreSQL, which drops a connection around its COMMIT."""

import contextlib
import socket
import threading
import time
from dataclasses import dataclass, field
from typing import Literal

from tests.servers import HOST

_COMMIT = b"COMMIT\0"
_WRITE = b"BEGIN ISOLATION LEVEL READ COMMITTED"
_HANDLER = b"SAVEPOINT corral_handler"
_LATE_SECONDS = 0.3


@dataclass(eq=False)
class Cut:
    when: Literal["before", "after", "late"]
    """The COMMIT never arrives, its answer never does, or it arrives once the client has left."""
    of_handler: bool = True
    """Or else of one of Corral's own writing transactions."""
    containing: bytes = b""
    """What one of the transaction's requests must hold."""
    made: threading.Event = field(default_factory=threading.Event)


class Proxy:
    """It reads the traffic, so clients must connect with `sslmode=disable`."""

    def __init__(self, upstream_port):
        self._upstream = (HOST, upstream_port)
        self._listener = socket.create_server((HOST, 0))
        self.port = self._listener.getsockname()[1]
        self._armed = []
        self._mutex = threading.Lock()
        _in_background(self._accept)

    def arm(self, cut):
        """The next COMMIT of its kind suffers `cut`."""
        with self._mutex:
            self._armed.append(cut)

    def disarm(self, cut):
        with self._mutex, contextlib.suppress(ValueError):
            self._armed.remove(cut)

    def close(self):
        _hang_up(self._listener)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                _in_background(self._serve, self._listener.accept()[0])

    def _serve(self, client):
        with (
            contextlib.suppress(OSError),
            client,
            socket.create_connection(self._upstream) as server,
        ):
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            answers = _in_background(_copy, server, client)
            with contextlib.suppress(OSError):
                self._pass_requests(client, server, answers)
            _hang_up(server)
            answers.join()

    def _pass_requests(self, client, server, answers):
        # A client awaits each answer, so a short request comes in one piece.
        of_handler, sent = None, bytearray()  # None is outside a writing transaction
        while data := client.recv(1 << 16):
            if (
                data[:1] == b"Q"
                and data.endswith(_COMMIT)
                and (cut := self._take(of_handler, sent))
            ):
                _hang_up(client)
                if cut.when == "late":
                    time.sleep(_LATE_SECONDS)
                if cut.when != "before":
                    with contextlib.suppress(OSError):  # Corral may have ended the backend
                        server.sendall(data)
                    answers.join(5)  # which ends at the answer, having no one to give it to
                cut.made.set()
                return
            if data[:1] == b"Q" and data[5:].startswith(b"BEGIN"):
                of_handler = True if _HANDLER in data else False if _WRITE in data else None
                sent.clear()
            sent += data
            server.sendall(data)

    def _take(self, of_handler, sent):
        with self._mutex:
            alike = (each for each in self._armed if each.of_handler is of_handler)
            cut = next((each for each in alike if each.containing in sent), None)
            if cut:
                self._armed.remove(cut)
        return cut


def _copy(source, target):
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 16):
            target.sendall(data)
    _hang_up(target)


def _hang_up(end):
    with contextlib.suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)


def _in_background(function, *arguments):
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread
