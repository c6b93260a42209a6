import contextlib

import pytest
from sqlalchemy import event, text

from tests.bulk.workshop import shop
from tests.bulk.worlds import engine_for
from tests.oracle.worlds import World

__all__ = ["shop"]


@pytest.fixture
def world_of(app, shop, database):
    """Builds the world of a seed in the shop's database, whose runs then act as its role."""
    engine, role = engine_for(database), [None]
    if not shop.on_postgres:
        event.listen(engine, "connect", lambda raw, _: raw.execute("PRAGMA synchronous = OFF"))

    @app.around
    def as_the_worlds_role(work):
        if role[0]:
            work.session.execute(text(f"SET LOCAL ROLE {role[0]}"))
        yield

    @contextlib.contextmanager
    def world_of(seed):
        with World(engine, seed).built() as world:
            role[0] = world.role
            yield world

    yield world_of
    engine.dispose()
