"""The HTTP server on a metrics port. Its own threads answer, however busy the event loop is."""

from __future__ import annotations

import contextlib
import socket
import socketserver
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler

from corral.model import timing
from corral.model.errors import Unavailable

Answer = tuple[int, str]
"""A status and a text."""
Pages = Mapping[str, Callable[[], Answer]]

STARTING = "It is starting."

_OWN_ADDRESSES = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def split(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    return host.strip("[]"), int(port)


def verdict(reasons: list[str]) -> Answer:
    return (503, "".join(f"{each}\n" for each in reasons)) if reasons else (200, "ok\n")


def fetch(host: str, port: int, path: str) -> Answer:
    """Asks a port of this machine's. Unlike `urlopen`, it heeds no proxy in the environment."""
    connection = HTTPConnection(_OWN_ADDRESSES.get(host, host), port, timing.SCRAPE_PATIENCE)
    with contextlib.closing(connection):
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.read().decode()


@contextlib.contextmanager
def serving(address: str, pages: Pages) -> Iterator[None]:
    """A page's name may include a query. Any other query is ignored."""
    try:
        server = _Server(*split(address), pages)
    except (OSError, OverflowError) as error:
        raise Unavailable(f"Metrics can't be served at {address}: {error}") from None
    with server:
        threading.Thread(target=server.serve_forever, args=[timing.PORT_POLL], daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()


def while_starting(address: str) -> contextlib.AbstractContextManager[None]:
    """Answers in the first process's place, while the command loads the app and migrates."""
    pages = {"/healthz": lambda: verdict([]), "/readyz": lambda: verdict([STARTING])}
    return serving(address, pages | {"/metrics": lambda: (200, "")})


class _Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 64

    def __init__(self, host: str, port: int, pages: Pages) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.pages = pages
        super().__init__((host, port), _Handler)

    def handle_error(self, request: object, client_address: object) -> None:
        if not isinstance(sys.exception(), OSError):  # A client that hangs up is no news.
            super().handle_error(request, client_address)  # type: ignore[arg-type]


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = timing.PROMPT_ANSWER

    def do_GET(self) -> None:
        pages = self.server.pages
        page = pages.get(self.path) or pages.get(self.path.partition("?")[0])
        status, text = page() if page else (404, "The pages are /metrics, /healthz and /readyz.\n")
        body = text.encode(errors="replace")
        self.send_response(status)
        self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, format: str, *args: object) -> None:
        """Probes come every few seconds, and would fill the log."""
