import contextlib

import pytest
from sqlalchemy import make_url

from tests.chaos.proxy import Proxy
from tests.servers import Postgres
from tests.shop import Base


@pytest.fixture
def proxied(app, corral):
    """A kit on a cluster of its own, and the proxy through which it connects."""
    if not Postgres.available():
        pytest.skip("install PostgreSQL")
    with Postgres(fsync=False) as postgres:
        url = make_url(postgres.url())
        with contextlib.closing(Proxy(url.port)) as proxy:
            url = url.set(port=proxy.port, query={"sslmode": "disable"})
            kit = corral(app, Base.metadata, database=url.render_as_string(hide_password=False))
            with contextlib.closing(kit):
                yield kit, proxy
