from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from enum import StrEnum
from typing import Any, Literal, NotRequired
from uuid import UUID

import pytest
from pydantic import AliasChoices, BaseModel, ConfigDict, Field, field_validator, model_validator
from typing_extensions import TypedDict

from corral.model.errors import InvalidInput


class Plan(StrEnum):
    FREE = "free"
    PAID = "paid"


class Account(BaseModel):
    model_config = ConfigDict(strict=True)

    id: int = Field(validation_alias=AliasChoices("Account No", "konto"), gt=0)
    note: str | None
    plan: Plan = Plan.FREE
    tier: Literal[1, 2] = 1


@dataclass
class Price:
    sku: str
    price: Decimal = Decimal(1)


class Stock(TypedDict):
    sku: str
    count: NotRequired[int]


def test_aliases_defaults_and_optional_fields(items):
    found = items("KONTO,note,plan,tier,other\n1,,,,x\n2,hi,paid,2,x\n", Account)
    assert [item.model_dump() for item in found] == [
        {"id": 1, "note": None, "plan": "free", "tier": 1},
        {"id": 2, "note": "hi", "plan": "paid", "tier": 2},
    ]


def test_every_fault_of_a_row_is_named(rows):
    (row,) = rows("account_no,note,plan\n0,,gold\n", Account)
    assert row.error == (
        "line 2, column 'Account No', value '0': Input should be greater than 0; "
        "column 'plan', value 'gold': Input should be 'free' or 'paid'"
    )


def test_dataclass_typed_dict_and_mappings(items):
    text = "SKU;Price;Count\na;2,5;\nb;;3\n"
    assert items(text, Price) == [Price("a", Decimal("2.5")), Price("b")]
    assert items(text, Stock) == [{"sku": "a"}, {"sku": "b", "count": 3}]
    for mapping in (dict, dict[str, str], Any):
        assert items(text, mapping) == [{"SKU": "a", "Price": "2,5"}, {"SKU": "b", "Count": "3"}]


def test_validators(rows):
    class Span(BaseModel):
        start: date
        days: int

        @field_validator("start", mode="before")
        @classmethod
        def parse(cls, text):
            return datetime.strptime(text, "%d/%m/%Y")

        @model_validator(mode="after")
        def check(self):
            if 1 / self.days < 0:
                raise ValueError("it ends before it starts")
            return self

    good, refused, crashed = rows("start,days\n03/04/2027,1\n03/04/2027,-1\n03/04/2027,0\n", Span)
    assert good.item.start == date(2027, 4, 3)
    assert refused.error == "line 3: it ends before it starts"
    assert crashed.error.startswith("line 4: a validator raised ZeroDivisionError")


def test_extra_columns(items):
    class Open(BaseModel, extra="allow"):
        id: int

    class Closed(BaseModel, extra="forbid"):
        id: int

    assert items("id,x\n1,2\n", Open) == [Open(id=1, x="2")]
    with pytest.raises(InvalidInput, match="forbids the column 'x'"):
        items("id,x\n1,2\n", Closed)


@pytest.mark.parametrize(
    ("text", "kind", "expected"),
    [
        ("1\n2\n", int, [1, 2]),
        ("Account\n1\n2\n", int, [1, 2]),
        ("Accounts to close\n\nid\n1\n", int, [1]),
        ("id,\n1,\n", int, [1]),
        ("id\n", int, []),
        ("amount\n1,5\n2\n", float, [1.5, 2]),
        (f"{UUID(int=7)}\n", UUID, [UUID(int=7)]),
        (f"uuid\n{UUID(int=7)}\n", UUID, [UUID(int=7)]),
        ("a@example.com\nb@example.com\n", str, ["a@example.com", "b@example.com"]),
        ("Customer E-mail\na@example.com\n", str, ["a@example.com"]),
        ("user1\nuser2\n", str, ["user1", "user2"]),
        ("value\nalice\nbob\n", str, ["alice", "bob"]),
        ("free\npaid\n", Plan, ["free", "paid"]),
    ],
)
def test_single_values(items, text, kind, expected):
    assert items(text, kind) == expected


@pytest.mark.parametrize(("text", "kind"), [("12x\n2", int), ("n/a\n2", int), ("fre\npaid", Plan)])
def test_bad_first_value_is_not_taken_for_a_header(rows, text, kind):
    assert [bool(row.error) for row in rows(text, kind)] == [True, False]


@pytest.mark.parametrize(
    ("text", "kind", "message"),
    [
        ("fruit\napple\n", str, "may be a header or the first item"),
        ("id,name\n1,Ann\n", int, "several columns"),
        ("id;name\n1;Ann\n", str, "several columns"),
    ],
)
def test_doubtful_single_values_are_refused(rows, text, kind, message):
    with pytest.raises(InvalidInput, match=message):
        rows(text, kind)
