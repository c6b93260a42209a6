import collections

import pytest

from corral.model import timing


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
