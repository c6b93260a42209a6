from decimal import Decimal
from functools import partial
from typing import Any

import pytest

from corral.model.errors import InvalidInput
from tests.sources.files.payments import PAYMENTS, Payment

LINES = (
    '{"user_id": 1, "name": "Zoë Müller", "amount": 1234.5, "due": "04/03/2027"}\n\n'
    '{"User ID": "2", "name": "Jos\\u00e9", "amount": "-7.25", "due": "23/11/2027", "x": 1}'
)


@pytest.fixture
def rows(rows):
    return partial(rows, name="list.jsonl")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_objects(items, encoding):
    assert items(LINES.encode(encoding), Payment) == PAYMENTS


def test_values_are_kept_exactly(items):
    digits = "0.12345678901234567890123"
    assert items(f"1.234\n{digits}\n", Decimal) == [Decimal("1.234"), Decimal(digits)]
    assert items('"id"\n" a "\n', str) == ["id", " a "]
    assert items('{"a": [1.5, null], "": ""}\n7\n', Any) == [{"a": [1.5, None], "": ""}, 7]


@pytest.mark.parametrize("line", ['{"a": ', "7", '{"a": NaN}', '{"a": "\\ud800"}'])
def test_bad_line_fails_alone(rows, line):
    first, bad, last = rows(f"{{}}\n{line}\n{{}}\n", dict)
    assert (first.error, last.error, bad.line, bad.item) == (None, None, 2, line.strip())
    assert bad.error.startswith("line 2: ")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LINES.replace("amount", "sum"), "no line has the key 'amount'"),
        ('[{"user_id": 1}]', "one JSON array"),
        ('{"a":' * 65 + "1" + "}" * 65, "64 levels"),
        ('{"a":' * 50_000, "64 levels"),
    ],
    ids=["missing key", "array", "deep", "very deep"],
)
def test_refusals(rows, text, message):
    with pytest.raises(InvalidInput, match=message):
        rows(text, Payment)
