import pytest

from tests.processes import watched as watched_app
from tests.shop import Base


@pytest.fixture
def watched(database, corral, fleet):
    """A kit for watched.py, whose workers `fleet` then runs."""
    fleet.environment["CORRAL_APP"] = "tests.processes.watched:app"
    return corral(watched_app.app, Base.metadata, database=database)
