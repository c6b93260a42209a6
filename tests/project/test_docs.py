"""The examples in the README and the docs run as they are written."""

import contextlib
import re
import shlex
import shutil
import sqlite3
import sys

import pytest

from tests.fleet import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.fixture
def python(fleet):
    """Runs Python in a folder that has the examples and their shop."""
    fleet.environment |= {"CORRAL_APP": None, "CORRAL_DATABASE_URL": None, "PYTHONPATH": None}
    shutil.copytree(ROOT / "examples", fleet.folder, dirs_exist_ok=True)

    def python(*arguments):
        process = fleet.spawn(*arguments, program=[sys.executable])
        assert process.wait(180) == 0, process.said()
        return process.said()

    python("models.py")
    return python


@pytest.mark.long
@pytest.mark.parametrize(
    "page", [page for page in PAGES[1:] if blocks(page, "python")], ids=lambda page: page.stem
)
def test_a_pages_python(page, python, tmp_path):
    code = "\n".join(blocks(page, "python"))
    (tmp_path / "page.py").write_text(code)
    python(*(["-m", "pytest"] if "def test_" in code else []), "page.py")


@pytest.mark.long
def test_the_readme(python, fleet, tmp_path):
    (tmp_path / "shop.py").write_text(blocks(PAGES[0], "python")[0])
    lines = "".join(blocks(PAGES[0], "sh")).splitlines()
    commands = (shlex.split(line, comments=True) for line in lines)
    dry, real, diff, undo, modify = (words[1:] for words in commands if words[0] == "corral")

    def balances_after(command):
        fleet.run(*command, **embedded)
        with contextlib.closing(sqlite3.connect(tmp_path / "shop.db")) as shop:
            return shop.execute("SELECT DISTINCT balance FROM account").fetchall()

    embedded = {"TEMPORAL_ADDRESS": None}
    assert "1,000 changed" in fleet.run(*dry, **embedded).stdout
    assert balances_after(real) == [(120,)]
    run_id = fleet.json("--app", "shop.py", "list", "--limit", "1")[0]["id"]
    diff, undo = ([run_id if word == "RUN" else word for word in each] for each in (diff, undo))
    assert "balance 100.00 -> 120.00" in fleet.run(*diff).stdout
    assert balances_after(undo) == [(100,)]
    assert balances_after(modify) == [(102,)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, heading in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", page.read_text()):
        target = page.parent / path
        assert target.exists(), path
        if heading:
            text = target.read_text().lower().replace("`", "")
            assert f"# {heading.replace('-', ' ')}\n" in text, heading
