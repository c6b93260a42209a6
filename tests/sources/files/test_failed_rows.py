"""A download of failures is read with the values that its rows had in the first file."""

import csv
import io
import json
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

import openpyxl
import pytest
from pydantic import BaseModel, ConfigDict

from corral import App, Context, File, InvalidInput, WrongState
from corral.model.info import Failure
from corral.ops import exports
from corral.sources import iterables, originals
from corral.sources.files.reader import read
from corral.store import pruning
from tests.shop import Account, Base
from tests.support import on_both


class Refund(BaseModel):
    model_config = ConfigDict(extra="forbid")
    who: str
    amount: Decimal
    due: date | None = None
    count: int = 0


def workbook(rows):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(saved)
    return saved.getvalue()


def table(text):
    text = text.removeprefix(exports.BOM)
    separator = ";" if '";"' in text.partition("\n")[0] else ","
    return list(csv.reader(io.StringIO(text, newline=""), delimiter=separator))


def as_saved_in_a_spreadsheet(rows):
    """It pads each row to the widest, quotes only what it must, and has its own truth values."""
    saved, width = io.StringIO(), max(map(len, rows))
    for row in rows:
        cells = [cell.upper() if cell in ("true", "false") else cell for cell in row]
        csv.writer(saved, delimiter=";").writerow(cells + [""] * (width - len(row)))
    return saved.getvalue()


@pytest.fixture
def download(tmp_path):
    """Gives the rows of a file from its `skip`th on, and their download as if they had failed."""

    def download(content, item_type, name="list.csv", skip=0, **options):
        path = tmp_path / f"first-{name}"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        rows = list(read(File(path, **options), item_type))[skip:]
        with originals.Original() as original:
            list(iterables.paged(File(path, **options), item_type, "task", original))
        failures = [
            Failure(
                item=None,
                error=row.error or "-1 is wrong",
                traceback="",
                iteration=0,
                line=row.line,
            )
            for row in rows
        ]
        return rows, exports.BOM + "".join(
            exports._failed_rows(path, original._file, "ab12", failures)
        )

    return download


JSON_VALUES = [1, "1", "007", 1.5, True, "true", None, "", " a ", "=1", "'=1", [1, -2], {"a": "b"}]
JSON_VALUES += ["a\r\nb", "a\u00a0b", "NaN", '"', "-5", -5, "\x1b"]
FILES = {
    "decimal commas and day-first dates that another row settles": (
        "Who;Amount;Due;Count\na;12,5;24/03/2027;1\nb;1,234;03/04/2027;1.250\nc;1.234;3.4.27;2,000",
        Refund,
        {"skip": 1},
    ),
    "decimal points": ('who,amount\na,1.5\nb,1.234\nc,"1,234"\nd,-2.125\n', Refund, {"skip": 1}),
    "options": (
        "Title\n\nwho~amount~due\nAyşe~1.234~03/04/2027\n".encode("cp1254"),
        Refund,
        {"encoding": "cp1254", "delimiter": "~", "decimal": ",", "dates": "month-first"},
    ),
    "formulas": (
        "=who\tb\n=1+1\t+49 30\n'=1\t@a\n''-x\t'plain\n-5\t\"a\r\nb\x1b\"\n",
        dict[str, str],
        {"name": "list.tsv"},
    ),
    "a column named error": ("error,line,item\nE1,'=2,3\n", dict[str, str], {}),
    "a long cell and many": (
        ",".join(f"c{n}" for n in range(30)) + "\n" + ",".join(["x" * 900] * 30),
        dict,
        {},
    ),
    "single numbers": ("Amount\n1,5\n1,234\n", Decimal, {"skip": 1}),
    "single texts": ("name\nSmith, Ann\nname\n", str, {"name": "list.txt"}),
    "a workbook": (
        workbook([("Who", "Amount", "Due"), ("-a", 1.234, datetime(2027, 4, 3)), ("b", "2,5")]),
        Refund,
        {"name": "list.xlsx"},
    ),
    "JSON of any kind": (
        "\n".join(
            map(json.dumps, [*({"a": v, "error": 1} for v in JSON_VALUES), *JSON_VALUES, {}])
        ),
        Any,
        {"name": "list.jsonl"},
    ),
    "JSON with texts for numbers and dates": (
        '{"who": "a", "amount": "1,5", "due": "24/03/2027"}\n'
        '{"Who": "7", "amount": "1,234", "due": "03/04/2027"}\n'
        '{"who": "c", "amount": 0.10000000000000000001, "due": null}\n',
        Refund,
        {"name": "list.jsonl", "skip": 1},
    ),
}


@pytest.mark.parametrize(("content", "item_type", "given"), FILES.values(), ids=FILES)
def test_rows_come_back_with_their_values(download, items, content, item_type, given):
    rows, text = download(content, item_type, **given)
    wanted = [row.item for row in rows]
    assert wanted and not any(row.error for row in rows)

    def typed(found):
        return [each if isinstance(each, Refund | Decimal) else repr(each) for each in found]

    for sent in (text, as_saved_in_a_spreadsheet(table(text)), download(text, item_type)[1]):
        assert typed(items(sent, item_type)) == typed(wanted)
    settling = {name: given[name] for name in ("dates", "decimal") if name in given}
    assert typed(items(text, item_type, **settling)) == typed(wanted)
    for cell in (cell for row in table(text) for cell in row):
        assert not cell.lstrip().startswith(("=", "+", "@", "-")) or Decimal(cell) < 0


def test_a_download_that_was_saved_as_a_workbook_is_read_too(download, items):
    rows, text = download("who;amount;due\n=a;1,5;24.03.2027\n", Refund)
    assert table(text) == [
        ["who", "amount", "due", "corral_error ab12"],
        ["'=a", "1,5", "2027-03-24", "'-1 is wrong"],
    ]
    assert items(workbook(table(text)), Refund, name="mended.xlsx") == [rows[0].item]


GOOD = "who,amount,count\na,$1.5,1\nb,$2,2\n"
BAD = {
    "a cell too many": (GOOD + "c,12,50,1\n", ["c", "12.50", "1"]),
    "an open quote": (GOOD + '"c,12.50,1\n', ["c", "12.50", "1"]),
    "totals": (GOOD + "Total due,$3.5,3\n", ["c", "12.50", "1"]),
    "another currency": (GOOD + "c,€12.50,1\n", ["c", "$12.50", "1"]),
    "no number": (GOOD + "c,n/a,1\n", ["c", "12.50", "1"]),
    "an error cell": (
        workbook([("who", "amount", "count"), ("a", 1), ("b", 2), ("#N/A", 12.5, 1)]),
        ["c", "12.50", "1"],
    ),
    "no JSON": ('{"who":"a","amount":1}\n' * 2 + '{"who": "c"', ['{"who":"c","amount":12.5}']),
    "a missing key": ('{"who":"a","amount":1}\n' * 2 + '{"who": "c"}', ["c", "12,50"]),
}


@pytest.mark.parametrize(("content", "mended"), BAD.values(), ids=BAD)
def test_a_bad_row_fails_again_until_it_is_mended(download, rows, items, content, mended):
    name = "a.xlsx" if isinstance(content, bytes) else "a.jsonl" if "{" in content else "a.csv"
    (bad,), text = download(content, Refund, name, skip=2)
    for sent in (text, as_saved_in_a_spreadsheet(table(text)), download(text, Refund)[1]):
        (again,) = rows(sent, Refund)
        assert bad.error and again.error
    header, row = table(text)
    mended = mended + [""] * (len(header) - 1 - len(mended)) + [row[len(header) - 1]]
    (item,) = items(as_saved_in_a_spreadsheet([header, mended]), Refund)
    assert (item.who, item.amount) == ("c", Decimal("12.5"))


def test_semicolons_are_kept_unless_a_comma_would_then_begin_a_formula(download):
    assert download("a;b\n1,5;x\n", dict)[1].startswith('\ufeff"a";"b"')
    assert download("a;b\n1,5;x,=1+1\n", dict)[1].startswith('\ufeff"a","b"')


@on_both
@pytest.mark.long
def test_a_run_keeps_its_file_in_parts_until_it_is_pruned(database, corral, tmp_path, monkeypatch):
    monkeypatch.setattr("corral.sources.originals.limits.MB", 4)
    app = App()

    @app.bulk
    def close(ctx, account: Account) -> None:
        raise ValueError("It is in use")

    kit, path = corral(app, Base.metadata, database=database), tmp_path / "ids.csv"
    kit.add(Account(id=7))
    path.write_text("Account\n7\n8x\n")
    run = close.using(over=path).start()
    path.unlink()
    kit.finish(run, expect="failed")
    header, *rows = table("".join(exports.failures(app.visible, run.id)))
    assert header == ["Account", f"corral_error {run.id}"] and [row[0] for row in rows] == [
        "7",
        "8x",
    ]
    assert rows[0][1] == "ValueError: It is in use"
    db = app.binding.db
    pruning.prune(db, pruning.Pruning(app.now() + timedelta(1), app.now() + timedelta(1)))
    with db.read() as connection:
        assert not connection.execute(db.tables.files.select()).all()


def test_a_download_is_read_rightly_with_the_encoding_of_its_file(download, items):
    _, text = download("name,n\nMüller,5\n".encode("cp1252"), dict, encoding="cp1252")
    assert items(text, dict, encoding="cp1252") == [{"name": "Müller", "n": "5"}]


def test_no_row_of_a_download_is_taken_for_its_totals(download, items):
    _, text = download("name,n\nb,1\na,5\nTotal wine,5\n", dict, skip=1)
    assert [each["name"] for each in items(text, dict)] == ["a", "Total wine"]


@on_both
@pytest.mark.parametrize("first", ["upload", "retry"])
def test_failed_rows_are_not_both_retried_and_uploaded(database, corral, first):
    app, booked, broken = App(), [], {2}

    @app.bulk
    def book(ctx: Context, number: int) -> None:
        assert number not in broken
        booked.append(number)

    def start(text):
        return book.using(over=File(io.BytesIO(text.encode()), name="list.csv")).start()

    kit = corral(app, None, database=database)
    kit.finish(run := start("number\n1\n2\n"), "failed")
    download = "".join(exports.failures(app.visible, run.id))
    broken.clear()
    if first == "upload":
        kit.finish(mending := start(download))
        with pytest.raises(WrongState, match=f"given to run {mending.id}"):
            run.retry()
    else:
        run.retry()
        kit.finish(run)
        with pytest.raises(InvalidInput, match="which is now complete"):
            start(download)
    assert booked == [1, 2]
