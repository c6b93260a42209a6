"""Marks and waits that many tests use."""

import asyncio
import threading
import time

import pytest

from corral.model.contract import task_queue, workflow_id
from corral.ops import selection
from corral.store import identities, runs, searches

on_both = pytest.mark.parametrize("database", ["sqlite", "postgresql"], indirect=True)
on_postgres = pytest.mark.parametrize("database", ["postgresql"], indirect=True)


def until(condition, seconds=90):
    """The first true value of `condition()`. It asks less often as time goes by."""
    began = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - began
        assert waited < seconds, f"still not so after {seconds} s: {condition}"
        time.sleep(min(0.01 + waited / 20, 0.06))
    return value


def wait_while_it_moves(run, progress=lambda info: info.done, seconds=60):
    """The run's final state. A slow run may take its time, but one that stands still fails soon."""
    seen, moved = None, time.monotonic()
    while not (info := run.info()).status.final:
        if (now := progress(info)) != seen:
            seen, moved = now, time.monotonic()
        assert time.monotonic() - moved < seconds, f"no progress for {seconds} s: {info}"
        time.sleep(0.2)
    return info


def time_out(app):
    """Moves the app's clock past the default timeout of the calls that are under way.

    A short real timeout could end a call before the test has seen it, or end a healthy one.
    """
    app.clock.ahead += 601


def runs_table(kit):
    return kit.app.binding.unprepared.tables.runs.fullname


class Gate:
    """Holds a handler at a point until the test lets it go."""

    def __init__(self):
        self._reached, self._open = threading.Event(), threading.Event()

    def hold(self):
        self._reached.set()
        assert self._open.wait(120)

    def await_arrival(self):
        assert self._reached.wait(90)

    def open(self):
        self._open.set()


def with_temporal(server, use):
    """Gives the result of the coroutine `use(client)`."""

    async def connected():
        return await use(await server.connect())

    return asyncio.run(connected())


def workflow_of(app, run):
    with app.reading() as (db, connection):
        line = runs.get(db, connection, run.id).workflow
    return workflow_id(line, identities.current(db))


def histories(server, app, *, overflow=False):
    """Of every workflow run of `app`, children and continued runs too."""
    identity = identities.current(app.binding.db)
    queues = {task_queue(identity), task_queue(identity, overflow=overflow)}
    query = " OR ".join(f"TaskQueue = '{each}'" for each in queues)

    async def fetch(client):
        return [each async for each in client.list_workflows(query).map_histories()]

    return with_temporal(server, fetch)


def waiting_requests(app):
    """What the dashboard lists as awaiting approval."""
    which = selection.filter_of(app, {"only": "unapproved"})
    return app.read(searches.listed, which, app.now(), 5)
