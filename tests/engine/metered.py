"""An app whose handlers call a server on loopback, under shared limits."""

import os
import socket
import time
from pathlib import Path

from corral import App, Context

app = App()
api = app.limit("api", rate=10)
lonely = app.limit("lonely", concurrency=1)


def call_out():
    began = str(time.monotonic()).encode()  # All processes of a machine share this clock.
    with socket.socket(type=socket.SOCK_DGRAM) as client:
        client.sendto(began, ("127.0.0.1", int(os.environ["METER_PORT"])))


@app.bulk(limit=api)
def send(ctx: Context, item: int) -> None:
    call_out()


@app.queue("posts", key="line").task(limit=api)
def post(ctx: Context, line: int) -> None:
    call_out()


@app.action(limit=lonely)
def occupy(ctx: Context) -> None:
    Path("occupied").touch()
    time.sleep(600)


@app.action(limit=lonely)
def follow(ctx: Context) -> None:
    pass
