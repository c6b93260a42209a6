"""A worker may never hear that its record of a failure has committed."""

import contextlib

import pytest
from sqlalchemy import make_url

from tests.chaos.proxy import Cut, Proxy
from tests.servers import Postgres
from tests.shop import Base, Entry, numbers

pytestmark = pytest.mark.skipif(not Postgres.available(), reason="install PostgreSQL")


@pytest.fixture
def proxied(app, corral):
    with Postgres(fsync=False) as postgres:
        url = make_url(postgres.url())
        with contextlib.closing(Proxy(url.port)) as proxy:
            url = url.set(port=proxy.port, query={"sslmode": "disable"})
            kit = corral(app, Base.metadata, database=url.render_as_string(hide_password=False))
            with contextlib.closing(kit):
                yield kit, proxy


def test_the_failure_is_not_charged_to_the_next_attempt_too(app, proxied):
    kit, proxy = proxied
    cut = Cut("after", of_handler=False, containing=b"ValueError")

    @app.bulk(over=[7], retries=1)
    def stumble_once(ctx, number: int):
        if ctx.attempt == 1:
            proxy.arm(cut)
            raise ValueError
        ctx.session.add(Entry(number=number))

    assert kit.run(stumble_once).workload.calls == 2
    assert cut.made.is_set()
    assert numbers(kit) == [7]
