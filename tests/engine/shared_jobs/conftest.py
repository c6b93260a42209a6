import collections

import pytest

from corral.model import timing
from tests.shop import Entry

JOBS = 20


@pytest.fixture(autouse=True)
def _unhurried(monkeypatch):
    """No clock ends a shared transaction, so a line's take 1, 2, 4 and 8 jobs on any machine.

    Job 10, counted from 0, then shares with the jobs 7 to 14. `time_out` still makes a call slow.
    """
    for name in ("SHARED_TRANSACTION", "BLOCKING_SHARED_JOB", "SLOW_SHARED_JOB", "ACTIVITY"):
        monkeypatch.setattr(timing, name, 300)
    monkeypatch.setattr(timing, "SQLITE_CROWDED", 0)


class Calls:
    """Notes handlers' calls, by the session that they were given."""

    def __init__(self):
        self._made = []

    def note(self, ctx, what):
        """Gives how often `what` has been noted now."""
        self._made.append((getattr(ctx.session, "sync_session", ctx.session), what))
        return self.count(what)

    def count(self, what):
        return sum(each == what for _, each in self._made)

    @property
    def transactions(self):
        together = collections.defaultdict(list)
        for session, what in self._made:
            together[session].append(what)
        return list(together.values())

    def last_with(self, what):
        return [each for each in self.transactions if what in each][-1]


@pytest.fixture
def calls():
    return Calls()


@pytest.fixture
def line(app):
    return app.queue("line")


@pytest.fixture
def start(line, calls):
    """Starts a line of jobs that each write an entry. Job 10 then calls `tenth(ctx, times)`."""

    def start(tenth, queue=line, **options):
        @queue.task(database_only=True, **options)
        def post(ctx, n: int):
            times = calls.note(ctx, n)
            ctx.session.add(Entry(number=n))
            ctx.session.flush()
            if n == 10:
                tenth(ctx, times)

        return post.start_many({"n": n} for n in range(JOBS))

    return start


def without(*left_out):
    return [n for n in range(JOBS) if n not in left_out]
