"""A loopback TCP proxy in front of PostgreSQL.

It drops a connection around its COMMIT, lets connections go silent or slow, and follows a failover.
"""

import contextlib
import math
import socket
import threading
import time
from dataclasses import dataclass, field
from typing import Literal

from tests.servers import HOST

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


@dataclass(eq=False)
class Connection:
    client: socket.socket
    server: socket.socket
    greeting: bytes = b""
    """The client's first message, which holds its `application_name`."""
    is_silent: bool = False
    """Nothing passes either way any more, not even the news that one end has closed."""
    is_awaited: bool = False
    """The client has sent a request, and has neither had an answer nor hung up."""


class Proxy:
    """It reads the traffic, so clients must connect with `sslmode=disable`."""

    def __init__(self, upstream_port):
        self.upstream_port = upstream_port
        """Where new connections go."""
        self._listener = socket.create_server((HOST, 0))
        self.port = self._listener.getsockname()[1]
        self._armed = []
        self.silence_at = None
        """The first connection that sends these bytes goes silent right there."""
        self.requests = None
        """Set it to a bytearray, to which all that the clients send is then added."""
        self.bytes_per_second = math.inf
        """How fast each connection's answers pass."""
        self._connections = set()
        self._mutex = threading.Lock()
        _in_background(self._accept)

    def arm(self, cut):
        """The next COMMIT of its kind suffers `cut`."""
        with self._mutex:
            self._armed.append(cut)

    def disarm(self, cut):
        with self._mutex, contextlib.suppress(ValueError):
            self._armed.remove(cut)

    def silence(self, name=""):
        """Forgets the open connections of one client or all, as a firewall might. Gives them."""
        with self._mutex:
            open_ones = [each for each in self._connections if not each.is_silent]
        chosen = [each for each in open_ones if name.encode() in each.greeting]
        for each in chosen:
            each.is_silent = True
        return chosen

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
            socket.create_connection((HOST, self.upstream_port)) as server,
        ):
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            connection = Connection(client, server)
            with self._mutex:
                self._connections.add(connection)
            answers = _in_background(_pass_answers, connection, self.bytes_per_second)
            with contextlib.suppress(OSError):
                self._pass_requests(connection, answers)
            connection.is_awaited = False
            if not connection.is_silent:  # Otherwise the server keeps its session, and its locks.
                _hang_up(server)
            answers.join()
            with self._mutex:
                self._connections.remove(connection)

    def _pass_requests(self, connection, answers):
        # A client awaits each answer, so a short request comes in one piece.
        client, server = connection.client, connection.server
        of_handler, sent = None, bytearray()  # None is outside a writing transaction
        while data := client.recv(1 << 16):
            connection.greeting, connection.is_awaited = connection.greeting or data, True
            if self.requests is not None:
                self.requests += data
            if self.silence_at and self.silence_at in data:
                self.silence_at, connection.is_silent = None, True
            if connection.is_silent:
                continue
            statements = list(_statements(data))
            if statements and statements[0].startswith(b"BEGIN"):
                of_handler = True if _HANDLER in data else False if _WRITE in data else None
                sent.clear()
            sent += data
            if b"COMMIT" in statements and (cut := self._take(of_handler, sent)):
                _hang_up(client)
                if cut.when == "late":
                    time.sleep(_LATE_SECONDS)
                if cut.when != "before":
                    with contextlib.suppress(OSError):  # Corral may have ended the backend
                        server.sendall(data)
                    answers.join(5)  # which ends at the answer, having no one to give it to
                cut.made.set()
                return
            server.sendall(data)

    def _take(self, of_handler, sent):
        with self._mutex:
            alike = (each for each in self._armed if each.of_handler is of_handler)
            cut = next((each for each in alike if each.containing in sent), None)
            if cut:
                self._armed.remove(cut)
        return cut


def _statements(request):
    """The SQL of a request's messages: a simple query's script, or a pipeline's statements."""
    while len(request) > 5 and (length := int.from_bytes(request[1:5])) >= 4:
        kind, body, request = request[:1], request[5 : 1 + length], request[1 + length :]
        if kind == b"Q":
            yield from body.rstrip(b"\0").split(b";")
        elif kind == b"P":  # The statement's name comes first.
            yield from body.split(b"\0")[1:2]


def _pass_answers(connection, bytes_per_second):
    with contextlib.suppress(OSError):
        while data := connection.server.recv(1 << 16):
            if not connection.is_silent:
                connection.is_awaited = False
                connection.client.sendall(data)
                if pause := len(data) / bytes_per_second:
                    time.sleep(pause)
    if not connection.is_silent:
        _hang_up(connection.client)


def _hang_up(end):
    with contextlib.suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)


def _in_background(function, *arguments):
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread
