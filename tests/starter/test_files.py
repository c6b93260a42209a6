"""`corral run --over`, and the failed rows of its file."""

import functools
from pathlib import Path

import openpyxl
import pytest

from tests.web import store


@pytest.fixture
def kit(database, corral):
    kit = corral(store.app, store.Base.metadata, database=database)
    kit.add(store.Product(id=1), store.Product(id=2))
    return kit


@pytest.fixture
def command(kit, command_on):
    return functools.partial(command_on, "tests.web.store:app")


@pytest.fixture
def run(command):
    return functools.partial(command, "run", "import_prices", "--detach", "--over")


@pytest.mark.long
def test_failed_rows_are_mended_and_run_and_the_whole_file_is_refused(kit, command, run):
    for name in ("march.csv", "copy.txt"):
        Path(name).write_text("Product ID;Price\n1;1.000,00\n2;-2.000\n")
    run("march.csv", "--dry-run")
    first = run("march.csv", "--json")["id"]
    kit.settle()
    command("failures", first, "--csv", "failed.csv")
    failed = Path("failed.csv")
    failed.write_bytes(failed.read_bytes().replace(b'"-2000"', b"2000"))
    run("failed.csv")
    kit.settle()
    assert kit.scalars("SELECT price FROM product ORDER BY id") == [1000, 2000]

    said = run("copy.txt", status=2)
    assert f"as march.csv, in run {first}" in said and "--again" in said
    assert "already been run" in run("copy.txt", "--dry-run")
    assert "already been run" in run("copy.txt", "--again")
    assert len(kit.app.list_runs()) == 5


def test_a_person_at_a_terminal_is_asked(kit, run, monkeypatch):
    Path("a.csv").write_text("product_id,price\n1,5\n")
    run("a.csv")
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    for answer, status in ((False, 2), (True, 0)):
        monkeypatch.setattr("typer.confirm", lambda *_, answer=answer, **__: answer)
        run("a.csv", status=status)
    assert len(kit.app.list_runs()) == 2


def test_another_sheet_or_a_used_dedupe_key_is_no_repeat(run):
    book = openpyxl.Workbook()
    for name in ("March", "April"):
        book.create_sheet(name).append(("product_id", "price"))
    book.save("a.xlsx")
    refusal = run("a.xlsx", status=2)
    assert 'pass --sheet "March"' in refusal and "File(" not in refusal
    run("a.xlsx", "--sheet", "March")
    keyed = [run("a.xlsx", "--sheet", "April", "--dedupe-key", "k", "--json") for _ in range(2)]
    assert keyed[0]["id"] == keyed[1]["id"]
    run("a.xlsx", "--sheet", "march", status=2)
