import contextlib

import pytest
from sqlalchemy import event, text

from corral import App
from corral.testing.kit import Kit
from tests.bulk.workshop import Workshop
from tests.oracle.deployments import Deployments
from tests.oracle.worlds import World

SEEDS_A_DEPLOYMENT = 5  # To start a worker for each seed would take too long.


@pytest.fixture
def kit_on(corral_temporal):
    """A kit for a new app, whose worker stops at the end of a block and not of the test."""
    return lambda database: contextlib.closing(Kit(App(), None, database, lambda: corral_temporal))


@pytest.fixture
def shops(database, kit_on):
    """Each shop's runs act as its `role`, if that is set."""

    @contextlib.contextmanager
    def open_shop(engine, plain):
        if plain.name == "sqlite":
            event.listen(plain, "connect", lambda raw, _: raw.execute("PRAGMA synchronous = OFF"))
        with kit_on(engine) as kit:
            shop = Workshop(kit.app, kit, plain)
            shop.role = None

            @kit.app.around
            def as_the_worlds_role(work):
                if shop.role:
                    work.session.execute(text(f"SET LOCAL ROLE {shop.role}"))
                yield

            yield shop

    with contextlib.closing(Deployments(database, open_shop)) as made:
        yield made


@pytest.fixture
def world_of(shops):
    """Gives a seed's shop, and builds that seed's world in its database."""

    @contextlib.contextmanager
    def world_of(seed):
        with (
            shops.app(seed // SEEDS_A_DEPLOYMENT) as shop,
            World(shop.engine, seed).built() as world,
        ):
            shop.role = world.role
            shops.drawn[f"key {', '.join(world.subject.kind.types).lower()}"] += 1
            yield shop, world

    return world_of
