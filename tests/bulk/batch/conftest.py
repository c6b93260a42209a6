import pytest

from corral.model import timing


@pytest.fixture(autouse=True)
def _whole_lists(monkeypatch):
    """On SQLite, a test's own writes count as the app's, for which slow lists would shrink."""
    monkeypatch.setattr(timing, "SQLITE_CROWDED", 0)
