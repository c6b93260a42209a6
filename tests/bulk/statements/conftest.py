import pytest

from corral.model import timing


@pytest.fixture(autouse=True)
def _whole_sample(monkeypatch):
    """A trial takes a smaller sample when it is slow, as it may be on a busy machine."""
    monkeypatch.setattr(timing, "STATEMENT_TRIAL", 300)
