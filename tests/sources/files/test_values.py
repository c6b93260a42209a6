from datetime import UTC, date, datetime, time
from decimal import Decimal

import pytest
from pydantic import create_model

from corral.model.errors import InvalidInput


def column(cells, kind):
    return "v\n" + "".join(f'"{cell}"\n' for cell in cells), create_model("Item", v=kind)


@pytest.mark.parametrize(
    ("cell", "kind", "value"),
    [
        ("1,234.50", Decimal, Decimal("1234.50")),
        ("1.234.567", Decimal, 1234567),
        ("1\u202f234,5", float, 1234.5),
        ("1'234.5", float, 1234.5),
        ("12,34,567.5", float, 1234567.5),
        ("0,123", float, 0.123),
        ("($5.25)", float, -5.25),
        ("5,25 €", float, 5.25),
        ("5.25-", float, -5.25),
        ("\u22125", int, -5),
        ("12.0", int, 12),
        ("1.2e3", int, 1200),
        ("08123", str, "08123"),
        ("YES", bool, True),
        ("[1, 2]", list[int], [1, 2]),
        ("3/24/27", date, date(2027, 3, 24)),
        ("4/4/2027", date, date(2027, 4, 4)),
        ("2027/3/4", date, date(2027, 3, 4)),
        ("20270304", date, date(2027, 3, 4)),
        ("04-Mar-27", date, date(2027, 3, 4)),
        ("Thursday, March 4th, 2027", date, date(2027, 3, 4)),
        ("4 August 2027", date, date(2027, 8, 4)),
        ("2027-03-04 00:00:00", date, date(2027, 3, 4)),
        ("3/24/2027 12:05 AM", datetime, datetime(2027, 3, 24, 0, 5)),
        ("2027-03-04T10:30:00.5+01", datetime, datetime(2027, 3, 4, 9, 30, 0, 500000, UTC)),
        ("4 Mar 2027 10:30 UTC", datetime, datetime(2027, 3, 4, 10, 30, tzinfo=UTC)),
        ("6:05 pm", time, time(18, 5)),
    ],
)
def test_spellings(items, cell, kind, value):
    assert items(*column([cell], kind))[0].v == value


@pytest.mark.parametrize(
    ("cell", "kind"),
    [
        *((cell, float) for cell in ("NaN", "inf", "1e999", "5%", "1,2,3", "10²", "-", "(-5)")),
        ("1.5", int),
        ("1.23457E+11", int),
        *(
            (cell, datetime)
            for cell in ("46450", "March 2027", "31/02/2027", "4 Mar 2027 9:00 EST")
        ),
        ("2027-03-04 10:30", date),
    ],
)
def test_what_would_be_a_guess_is_a_bad_row(rows, cell, kind):
    (row,) = rows(*column([cell], kind))
    assert row.error.startswith(f"line 2, column 'v', value {cell!r}: ")


@pytest.mark.parametrize(
    ("cell", "kind", "settler", "options", "value"),
    [
        ("03/04/2027", date, "13/04/2027", {"dates": "day-first"}, date(2027, 4, 3)),
        ("03/04/2027", date, "04/13/2027", {"dates": "month-first"}, date(2027, 3, 4)),
        ("1.234", Decimal, "1.5", {"decimal": "."}, Decimal("1.234")),
        ("1.234", Decimal, "1,5", {"decimal": ","}, 1234),
        ("1,000", int, "1,000,000", {"decimal": "."}, 1000),
    ],
)
def test_two_readings(items, cell, kind, settler, options, value):
    (name,) = options
    with pytest.raises(InvalidInput, match=f"column 'v' .* line 2 .* {name}=.* --{name}"):
        items(*column([cell], kind))
    assert items(*column([cell], kind), **options)[0].v == value
    assert items(*column([cell] * 500 + [settler], kind))[0].v == value


def test_conflicting_rows_settle_nothing(items):
    with pytest.raises(InvalidInput, match="both forms"):
        items(*column(["13/04/2027", "03/04/2027", "04/13/2027"], date))


def test_row_against_the_option_fails(rows):
    (row,) = rows(*column(["04/13/2027"], date), dates="day-first")
    assert 'does not fit the choice of "day-first" for dates' in row.error
    assert "the decimal mark" in rows(*column(["1.5"], float), decimal=",")[0].error


def test_whole_numbers_follow_the_other_columns(items):
    stock = create_model("Stock", count=int, price=float)
    assert items("count;price\n1.000;2,5\n", stock) == [stock(count=1000, price=2.5)]


def test_second_currency_fails(rows):
    assert [bool(row.error) for row in rows(*column(["$5", "€5"], Decimal))] == [False, True]


@pytest.mark.parametrize("mark", ",.")
def test_whole_numbers_take_the_reading_that_is_whole(items, mark):
    found = items(*column([f"1{mark}000", f"12{mark}426", f"1{mark}158", "776"], int))
    assert [item.v for item in found] == [1000, 12426, 1158, 776]


def test_a_fraction_is_not_taken_for_thousands_against_the_files_own_numbers(rows):
    stock = create_model("Stock", count=int, price=float)
    assert "not a whole number" in rows("count;price\n1.234;2.5\n", stock)[0].error
    with pytest.raises(InvalidInput, match="both forms"):
        rows(*column(["1,234", "1.234"], int))
