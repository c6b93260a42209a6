import pytest

ABOVE = "Date,Action,Amount\n03/24/2027,Buy,$10.00\n03/26/2027 as of 03/25/2027,Interest,$2.00\n"


def failed(rows, text):
    return [row.line for row in rows(text, dict) if "row of totals" in (row.error or "")]


@pytest.mark.parametrize(
    "below",
    [
        "Transactions Total,,$12.00",
        "Account total,--,$99.00",
        "Total for March,2 rows,$12.00",
        ",,$12.00",
        ",Sum,12",
        "Grand Total,,$12.00\n\nExported on 31 March",
        "March Total,,$12.00\n04/01/2027,Buy,$1.00",
    ],
)
def test_a_row_of_totals_is_no_item(rows, below):
    assert failed(rows, ABOVE + below) == [4]


@pytest.mark.parametrize(
    "text",
    [
        "shop,owed\nAcme,3\nTotal Wine,5",
        "shop,owed\nTotal,3\nAcme,5",
        "shop,note,owed\nAcme,late,3\nTotal Wine,,5\nZed,,1",
        "id,owed\n1,1\n2,2\n3,3",
        "id,owed\n1,1\n2,2\n,4",
    ],
)
def test_an_item_that_resembles_one_is_kept(rows, text):
    assert failed(rows, text) == []
