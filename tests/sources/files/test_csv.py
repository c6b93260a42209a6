import json
import unicodedata

import pytest
from pydantic import BaseModel

from corral.model.errors import InvalidInput
from tests.sources.files.payments import CSV, PAYMENTS, Payment

GERMAN = "User ID;Name;Amount;Due\n1;Zoë Müller;1.234,5;04.03.2027\n2;José;-7,25;23.11.2027\n"
SAVED = {
    "crlf": CSV.replace("\n", "\r\n"),
    "cr": CSV.replace("\n", "\r"),
    "tabs": CSV.replace(",", "\t"),
    "bars": CSV.replace(",", "|"),
    "spaces": CSV.replace(",", " , "),
    "german": GERMAN,
    "sep line": "sep=;\n" + GERMAN,
    "title": "Payments, March\n\n" + GERMAN,
    "details above": "Report,Payments\nExported,today\n" + CSV,
    "empty rows": CSV.replace("\n", "\n\n  \n,,,\n"),
    "trailing separator": CSV.replace("\n", ",\n"),
    "camel case": CSV.replace("user_id", "userId"),
    "loose accents": unicodedata.normalize("NFD", CSV),
    "no-break space": CSV.replace(" ", "\u00a0"),
}


class Named(BaseModel):
    name: str


@pytest.mark.parametrize("way", SAVED)
def test_saved_in_another_way(items, way):
    assert items(SAVED[way], Payment) == PAYMENTS


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-32", "cp1252"])
def test_encodings(items, encoding):
    assert items(GERMAN.encode(encoding), Payment) == PAYMENTS


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1251", ["Иван Петров", "Мария Соколова", "Алексей Смирнов"]),
        ("cp932", ["山田 太郎", "佐藤 さくら", "東京タワー"]),
        ("cp1252", ["São Paulo", "Crème brûlée", "Peña"]),
    ],
)
def test_windows_code_page_that_shows_late_in_the_file(items, encoding, names):
    text = "name\n" + "plain\n" * 20_000 + "\n".join(names)
    assert [item["name"] for item in items(text.encode(encoding), dict)[-3:]] == names


def test_doubtful_code_page_is_refused_with_both_readings_until_named(items):
    content = "Name,Total\nAyşe Doğan,3\nİbrahim,4\n".encode("cp1254")
    with pytest.raises(InvalidInput, match="--encoding") as refusal:
        items(content, Named)
    assert "Ayşe Doğan" in str(refusal.value)
    assert "Ayþe Doðan" in str(refusal.value)
    assert items(content, Named, encoding="cp1254")[0].name == "Ayşe Doğan"


@pytest.mark.parametrize(
    ("encoding", "name"),
    [
        *(("cp1250", name) for name in ("Łódź", "Jiří Dvořák", "Győző")),
        *(("cp1252", name) for name in ("£5", "Hélène", "O\u2019Brien", "Søren")),
        ("cp1257", "Bērziņš"),
        ("mac-roman", "Müller"),
        ("cp932", "㈱山田"),
    ],
)
def test_a_little_text_is_read_right_or_refused(items, encoding, name):
    try:
        found = items(f"id,name\n1,{name}\n".encode(encoding), Named)[0].name
    except InvalidInput as refusal:
        found = "--encoding" in str(refusal) and name
    assert found == name


def test_utf8_with_a_stray_byte_is_refused(items):
    with pytest.raises(InvalidInput, match="utf-8 with stray bytes"):
        items("name\nMüller\nJosé\n".encode() + "Peña\n".encode("cp1252"), Named)


def test_wrong_encoding_is_refused(items):
    with pytest.raises(InvalidInput, match="not valid utf-8"):
        items(CSV.encode("cp1252"), Payment, encoding="utf-8")


def test_bom_cell_of_two_lines_and_no_final_newline(rows):
    assert rows('\ufeffid,note\r\n1,"two\r\nlines"\r\n2,last', dict[str, str]) == [
        (2, {"id": "1", "note": "two\r\nlines"}, None),
        (4, {"id": "2", "note": "last"}, None),
    ]


def test_csv_spectrum(items, shared):
    paths = sorted((shared / "csv-spectrum").glob("*.csv"))
    assert paths
    for path in paths:
        content = path.read_bytes()
        if path.stem.endswith("_crlf"):  # Git may have normalised the line ends under test.
            content = content.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
        expected = json.loads(path.with_suffix(".json").read_bytes())
        present = [{key: cell for key, cell in row.items() if cell} for row in expected]
        assert items(content, dict[str, str]) == present, path.name


def test_bad_rows_fail_alone(rows):
    lines = ["x,A,1,2027-01-01", "", "4,,1,2027-01-01", "5,Doe, J,1,2027-01-01"]
    lines += ['6,"open,1,2027-01-01', "7,A,1,2027-01-01", '8,"B",1,2027-01-01', "Total,,5,"]
    found = rows("user_id,name,amount,due\n" + "\n".join(lines), Payment)
    assert [(row.line, row.item.user_id) for row in found if not row.error] == [(7, 7), (8, 8)]
    assert [row.error for row in found if row.error] == [
        "line 2, column 'user_id', value 'x': not a number",
        "line 4, column 'name': empty, but a value is required",
        "line 5: '2027-01-01' is past the last column; quote a value that has a separator",
        "line 6: a quote is not closed at its cell's end",
        "line 9: 'Total' marks a row of totals",
    ]
    assert found[0].item == ["x", "A", "1", "2027-01-01"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CSV.replace("amount", "sum"), "no column 'amount'. Line 1 has 'user_id', 'name', 'sum'"),
        (CSV.replace("due", "due,name"), "two columns named 'name'"),
        ("1,Ann,5,2027-01-01\n", "no column 'user_id'"),
        ("", "it is empty"),
    ],
)
def test_header_faults_refuse_the_file(rows, content, message):
    with pytest.raises(InvalidInput, match=message):
        rows(content, Payment)


@pytest.mark.parametrize("above", ["", "Prices\n\n", "Prices, net\n\n", "Prices;;\n", "Prices\n"])
def test_header_is_found_without_field_names(items, above):
    assert items(above + "a;b;c\n1,5;2,5;\n", dict) == [{"a": "1,5", "b": "2,5"}]


def test_one_column_keeps_its_commas(items):
    assert items("name\nDoe, Jo\nRoe\n", Named) == [Named(name="Doe, Jo"), Named(name="Roe")]


def test_delimiter_option(items):
    assert items(CSV.replace(",", "~"), Payment, delimiter="~") == PAYMENTS
