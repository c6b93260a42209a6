import itertools
from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from enum import IntEnum, StrEnum
from typing import Annotated, Any, Literal, NamedTuple
from uuid import UUID, uuid4
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, RootModel

from corral import InvalidInput
from corral.values.codec import Codec, message

NEW_YORK = ZoneInfo("America/New_York")
EVE = datetime(2027, 3, 13, 9, tzinfo=NEW_YORK)  # The clocks go forward in the night after it.
SPELLED = "2027-03-13T09:00:00-05:00[America/New_York]"


def stored_and_read(kind, value):
    codec = Codec(kind, "The value")
    return codec.read(codec.store(value))


class Meeting(BaseModel):
    model_config = ConfigDict(strict=True, frozen=True)
    at: datetime = Field(alias="startsAt")
    fee: Decimal = Decimal(0)
    blob: bytes = b""


@dataclass
class Span:
    start: datetime
    hours: float


class Pair(NamedTuple):
    blob: bytes
    at: datetime


@pytest.mark.parametrize(
    ("kind", "value", "take"),
    [
        (datetime | None, EVE, lambda at: at),
        (list[datetime], [EVE.astimezone(UTC), EVE], lambda times: times[1]),
        (set[datetime], {EVE}, set.pop),
        (dict[str, datetime], {"a": EVE}, lambda times: times["a"]),
        (dict[datetime, int], {EVE: 1}, lambda times: next(iter(times))),
        (Meeting, Meeting(startsAt=EVE, fee=Decimal("1.50"), blob=b"x"), lambda made: made.at),
        (frozenset[Meeting], frozenset({Meeting(startsAt=EVE)}), lambda s: next(iter(s)).at),
        (Span, Span(EVE, 1), lambda span: span.start),
        (Pair, Pair(b"\xff", EVE), lambda pair: pair.at),
        (RootModel[list[datetime]], RootModel[list[datetime]]([EVE]), lambda made: made.root[0]),
    ],
)
def test_a_time_keeps_its_zone_wherever_it_stands(kind, value, take):
    back = stored_and_read(kind, value)
    assert back == value
    assert (take(back) + timedelta(days=1)).isoformat() == "2027-03-14T09:00:00-04:00"


@given(st.datetimes(timezones=st.timezones(), allow_imaginary=True))
def test_any_time_of_any_zone_comes_back(moment):
    back = stored_and_read(datetime, moment)
    assert (back.isoformat(), back.tzinfo) == (moment.isoformat(), moment.tzinfo)


@pytest.mark.parametrize("fold", [0, 1])
@pytest.mark.parametrize("clock", [datetime(2027, 11, 7, 1, 30), datetime(2027, 3, 14, 2, 30)])
def test_a_repeated_or_skipped_hour_comes_back(clock, fold):
    back = stored_and_read(datetime, clock.replace(tzinfo=NEW_YORK, fold=fold))
    assert (back.replace(tzinfo=None), back.fold, back.tzinfo) == (clock, fold, NEW_YORK)


def test_a_time_that_was_stored_with_only_its_offset_still_reads():
    back = Codec(datetime, "The value").read('"2027-03-13T09:00:00-05:00"')
    assert back == EVE
    assert stored_and_read(datetime, EVE.astimezone(timezone(timedelta(hours=2)))).hour == 16


@pytest.mark.parametrize("kind", [str, Any])
def test_text_that_looks_like_a_time_stays_text(kind):
    assert stored_and_read(kind, SPELLED) == SPELLED


def test_a_zone_can_be_typed_on_a_command_line():
    assert Codec(datetime, "The value").parse(SPELLED).tzinfo is NEW_YORK


def test_a_message_keeps_its_zones_and_is_still_read_strictly():
    sent = message(Span(EVE, 2), "The message", 1000)
    assert Codec(Span, "The message").read(sent, strict=True).start.tzinfo is NEW_YORK
    with pytest.raises(InvalidInput, match="hours"):
        Codec(Span, "The message").read(sent.replace(":2}", ':"2"}'), strict=True)


class Seasons(tzinfo):
    """A zone whose offset depends on the date, as those of pytz and dateutil do."""

    def utcoffset(self, moment):
        return moment and timedelta(hours=moment.month > 3)

    def dst(self, moment):
        return None


class Size(StrEnum):
    LARGE = "large"


class Level(IntEnum):
    HIGH = 2


class Hidden(BaseModel):
    _token: str = PrivateAttr("")


def hiding():
    made = Hidden()
    made._token = "kept only in memory"
    return made


@pytest.mark.parametrize(
    ("kind", "value", "said"),
    [
        (datetime, EVE.replace(tzinfo=Seasons()), "ZoneInfo"),
        (time, time(9, tzinfo=NEW_YORK), "ZoneInfo"),
        (Any, EVE, "would not come back"),
        (Any, Size.LARGE, "would not come back"),
        (dict[str, Any], {"level": Level.HIGH}, "would not come back"),
        (Any, [defaultdict(list)], "would not come back"),
        (Decimal | str, "1.5", "would not come back"),
        (Hidden, hiding(), "would not come back"),
        (Any, iter([1]), "iterator"),
        (dict[str, list[int]], {"a": itertools.count()}, "iterator"),
    ],
)
def test_what_would_come_back_as_something_else_is_refused(kind, value, said):
    with pytest.raises(InvalidInput, match=said):
        stored_and_read(kind, value)


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"
    name: str | None = None


class Dog(BaseModel):
    kind: Literal["dog"] = "dog"


class Patch(BaseModel):
    model_config = ConfigDict(use_enum_values=True)
    id: UUID = Field(default_factory=uuid4)
    name: str | None = None
    email: str | None = None
    size: Size = Size.LARGE
    price: Decimal = 0
    tags: list[str] = Field(default_factory=list)
    pet: Annotated[Cat | Dog, Field(discriminator="kind")] | None = None


def test_a_model_still_knows_which_fields_were_set():
    sent = Patch(email=None, pet=Cat())
    back = stored_and_read(Patch, sent)
    assert back == sent
    assert back.model_dump(exclude_unset=True) == {
        "id": sent.id,
        "email": None,
        "pet": {"kind": "cat"},
    }


def test_a_default_that_was_changed_in_place_is_stored():
    sent = Patch()
    sent.tags.append("new")
    assert stored_and_read(Patch, sent).tags == ["new"]


@pytest.mark.parametrize("value", [range(3), iter([0, 1, 2]), dict.fromkeys(range(3)).keys()])
def test_another_iterable_does_for_a_list(value):
    assert stored_and_read(list[int], value) == [0, 1, 2]


def test_a_typed_number_that_json_would_round_is_refused():
    prices = Codec(list[Decimal], "The prices")
    with pytest.raises(InvalidInput, match="put it in double quotes"):
        prices.parse("[1.123456789012345678]")
    exact = [Decimal("10.5"), Decimal("1.123456789012345678")]
    assert prices.parse('[10.50, "1.123456789012345678"]') == exact
