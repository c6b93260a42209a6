import contextlib

import pytest

from corral.runtime.background import working
from corral.runtime.worker import Worker
from tests.groups.office import office
from tests.shop import Base


@pytest.fixture
def caller(corral, database):
    """The app in a process that starts runs, and has no worker."""
    its = office("caller")
    its.kit = corral(its.app, Base.metadata, database=database)
    return its


@pytest.fixture
def hire(corral, database, corral_temporal, caller, monkeypatch):
    """Starts a worker of one group, with an App of its own. Its `stop()` drains it."""
    monkeypatch.setattr("corral.model.timing.GROUP_PATIENCE", 2)
    with contextlib.ExitStack() as every:

        def hire(group, its=None, **options):
            its = its or office(group)
            corral(its.app, Base.metadata, database=database)
            its.worker = Worker(its.app.registry, its.app.binding.db, groups=[group], **options)
            stack = every.enter_context(contextlib.ExitStack())
            stack.enter_context(working(its.worker, corral_temporal.connect))
            its.stop = stack.close
            return its

        yield hire
