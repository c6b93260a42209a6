"""Async handlers that each call a slow server on loopback, through one shared client."""

import threading
import time
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
from sqlalchemy import select

from benchmarks.load import Figures, Load
from benchmarks.timing import timed
from benchmarks.with_corral.common import installer, workers
from benchmarks.work import Account
from corral import App, AsyncContext

WORKERS = workers(__name__)
install = installer(__name__)

app = App()
client = httpx.AsyncClient(trust_env=False)


@app.bulk(over=select(Account), concurrency=16)
async def call(ctx: AsyncContext, account: Account, url: str) -> None:
    (await client.get(url)).raise_for_status()
    account.balance += 1


class Slow(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self) -> None:
        time.sleep(0.2)
        self.send_response(204)
        self.end_headers()


class Server(ThreadingHTTPServer):
    request_queue_size = 64  # the default of 5 would make some of 16 callers wait a second


@cache
def serve() -> str:
    server = Server(("127.0.0.1", 0), Slow)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}/"


def start(load: Load) -> None:
    call.start(url=serve()).result()


def measure(load: Load) -> Figures:
    return timed(load, start, blocks=True)
