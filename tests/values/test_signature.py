from datetime import UTC, datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest
from pydantic import BaseModel

from corral.values.codec import join
from corral.values.signature import Signature

FIRST = datetime(2027, 11, 7, 1, 30, tzinfo=ZoneInfo("America/New_York"))
SECOND = FIRST.replace(fold=1)


class Filter(BaseModel):
    tags: frozenset[str] = frozenset()
    since: datetime | None = None


async def handler(
    ctx,
    amount: Decimal = 1,
    tags: set[str] = frozenset(),
    rates: dict[str, float] | None = None,
    order: list[int] = (),
    only: Filter | None = None,
) -> Decimal: ...


SIGNATURE = Signature(handler, "handler", ("ctx",))


def stored(*args, **kwargs):
    return join(SIGNATURE.store(args, kwargs))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ('{"tags":["a","b"]}', '{"tags":["b","a"]}'),
        ('{"only":{"tags":["a","b"]}}', '{"only":{"since":null,"tags":["b","a"]}}'),
        (stored(rates={"a": 1, "b": 2}), stored(rates={"b": 2.0, "a": 1.0})),
        (stored(), stored(1, set(), None, [])),
        (stored(Decimal("1.0")), stored(amount="1.00")),
        (stored(only=Filter(since=SECOND)), stored(only=Filter(since=SECOND.astimezone(UTC)))),
        ('{"gone":1,"amount":"1"}', '{"amount":"1","gone":1}'),
    ],
)
def test_equal_arguments_are_the_same_however_they_are_spelled(one, other):
    assert one != other
    assert SIGNATURE.same(one, other)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (stored(), stored(2)),
        (stored(order=[1, 2]), stored(order=[2, 1])),
        ('{"tags":["a"]}', '{"tags":["a","b"]}'),
        (stored(only=Filter(since=FIRST)), stored(only=Filter(since=SECOND))),
        ('{"gone":1}', stored()),
    ],
)
def test_other_arguments_are_not_the_same(one, other):
    assert not SIGNATURE.same(one, other)


def test_an_async_handler_has_the_result_that_it_is_annotated_with():
    assert SIGNATURE.result.read(SIGNATURE.result.store("1.50")) == Decimal("1.50")


def test_a_function_may_have_no_leading_parameters():
    def raise_prices(percent: Decimal) -> "OnlyImportedForTypeCheckers": ...  # noqa: F821

    signature = Signature(raise_prices, "raise_prices", ())
    assert signature.read(join(signature.store(["2.5"], {}))) == {"percent": Decimal("2.5")}
