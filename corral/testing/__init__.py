"""A pytest plugin for testing tasks. docs/testing.md shows its use."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import pytest

if TYPE_CHECKING:
    from sqlalchemy import MetaData

    from corral.api.app import App
    from corral.db.opening import DatabaseLike
    from corral.runtime.connect import Server
    from corral.testing.kit import Kit


class KitMaker(Protocol):
    def __call__(
        self,
        app: App,
        metadata: MetaData | None = None,
        *,
        database: DatabaseLike | None = None,
        time_skipping: bool = False,
    ) -> Kit: ...


@pytest.fixture(scope="session")
def corral_temporal(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Server]:
    """One embedded server for all tests, started by the first that needs it."""
    from corral.runtime import connect, embedded  # a plugin is imported by every pytest run

    # Each test has task queues of its own, and the server would set up four partitions for each.
    settings = [f"matching.numTaskqueue{use}Partitions=1" for use in ("Read", "Write")]
    with embedded.server(tmp_path_factory.mktemp("temporal"), settings) as (address, ui):
        yield connect.Server.embedded(address, ui)


@pytest.fixture
def corral(request: pytest.FixtureRequest, tmp_path: Path) -> Iterator[KitMaker]:
    """`corral(app, Base.metadata)` puts the app on a scratch database until the test ends."""
    from corral.db.opening import open_database
    from corral.testing.kit import Kit

    numbers, used = itertools.count(), set()
    # Kits may share a database, so it is cleared only once all of them have closed.
    with contextlib.ExitStack() as databases, contextlib.ExitStack() as stack:

        def make(
            app: App,
            metadata: MetaData | None = None,
            *,
            database: DatabaseLike | None = None,
            time_skipping: bool = False,
        ) -> Kit:
            database = database or f"sqlite:///{tmp_path}/scratch-{next(numbers)}.db"
            if (place := str(db := open_database(database))) not in used:
                used.add(place)
                databases.enter_context(db.left_clean())
            server = None if time_skipping else lambda: request.getfixturevalue("corral_temporal")
            return stack.enter_context(contextlib.closing(Kit(app, metadata, database, server)))

        yield make
