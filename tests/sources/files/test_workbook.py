import io
from datetime import datetime, timedelta
from decimal import Decimal
from functools import partial
from zipfile import ZIP_DEFLATED, ZipFile

import openpyxl
import pytest
from pydantic import create_model

from corral.model.errors import InvalidInput
from tests.sources.files.payments import PAYMENTS, Payment

TABLE = [
    ["User ID", "Name", "Amount", "Due"],
    [1, "Zoë Müller", 1234.5, datetime(2027, 3, 4)],
    ["2", " José", "-7,25", "23.11.2027"],
]


def saved(number_format=None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, table in sheets.items():
        sheet = book.create_sheet(name)
        for row in table:
            sheet.append(row)
        if number_format:
            sheet["A2"].number_format = number_format
    book.save(content := io.BytesIO())
    return content.getvalue()


@pytest.fixture
def rows(rows):
    return partial(rows, name="list.xlsx")


def test_sheet_and_header_are_found(rows):
    content = saved(Notes=[["Read me"]], Data=[["Payments"], [], *TABLE], Empty=[])
    assert rows(content, Payment) == [(4, PAYMENTS[0], None), (5, PAYMENTS[1], None)]


def test_two_fitting_sheets_need_the_option(items):
    content = saved(March=TABLE, April=TABLE[:2])
    with pytest.raises(InvalidInput, match=r"'March', 'April'.*--sheet"):
        items(content, Payment)
    assert items(content, Payment, sheet="april") == PAYMENTS[:1]
    with pytest.raises(InvalidInput, match="no sheet 'May'"):
        items(content, Payment, sheet="May")


@pytest.mark.parametrize("decimal", [None, ","])
def test_numbers_are_read_as_shown(items, decimal):
    item = create_model("Item", zip=str, a=Decimal, b=Decimal, c=timedelta)
    table = [["zip", "a", "b", "c"], [8123, 1.234, 0.1 + 0.2, timedelta(hours=30)]]
    assert items(saved("00000", Data=table), item, decimal=decimal) == [
        item(zip="08123", a="1.234", b="0.3", c=timedelta(hours=30))
    ]


def test_errors_and_uncalculated_formulas_fail_their_rows(rows):
    item = create_model("Item", id=int, note=(str, ""))
    found = rows(saved(Data=[["id", "note"], [1, "#N/A"], [2, "=A3"], [3, None]]), item)
    assert found[0].error.startswith("line 2, column 'note', value '#N/A': the cell has no value")
    assert found[1].error.startswith("line 3, column 'note', value '=A3': the cell has no value")
    assert found[2].item == item(id=3)


def test_damaged_workbook(rows):
    with pytest.raises(InvalidInput, match="damaged"):
        rows(saved(Data=TABLE)[:-100], Payment)


def test_workbook_that_expands_too_far(rows):
    with ZipFile(content := io.BytesIO(), "w", ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", b" " * 20_000_000)
    with pytest.raises(InvalidInput, match="expands past the limit"):
        rows(content.getvalue(), Payment)
