"""A worker may never hear that its record of a failure has committed."""

import pytest

from tests.chaos.proxy import Cut
from tests.shop import Entry, numbers

pytestmark = pytest.mark.long


@pytest.mark.parametrize("wait", [0.5, 2], ids=["in its activity", "after a timer"])
def test_the_failure_is_not_charged_to_the_next_attempt_too(app, proxied, wait):
    kit, proxy = proxied
    cut = Cut("after", of_handler=False, containing=b"ValueError")

    @app.bulk(over=[7], retries=1, backoff=(wait, wait))
    def stumble_once(ctx, number: int):
        if ctx.attempt == 1:
            proxy.arm(cut)
            raise ValueError
        ctx.session.add(Entry(number=number))

    assert kit.run(stumble_once).workload.calls == 2
    assert cut.made.is_set()
    assert numbers(kit) == [7]
