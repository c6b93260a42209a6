import tracemalloc

import pytest

from corral.model.errors import InvalidInput
from corral.sources.files import File, limits
from corral.sources.files.reader import read
from tests.sources.files.payments import CSV, Payment


@pytest.mark.parametrize(
    "options",
    [{"dates": "dmy"}, {"decimal": ";"}, {"encoding": "hex"}, {"delimiter": ";;"}, {"sheet": 1}],
)
def test_wrong_option(options):
    with pytest.raises(InvalidInput, match=f"--{next(iter(options))}"):
        File("list.csv", **options)


def test_tab_as_typed_in_a_shell():
    assert File("list.csv", delimiter=r"\t").delimiter == "\t"


def test_unusable_paths(tmp_path):
    (tmp_path / "list.pdf").write_text(CSV, encoding="utf-8")
    with (tmp_path / "huge.csv").open("wb") as huge:
        huge.truncate(limits.FILE_BYTES + 1)
    causes = {"none.csv": "No such file", ".": "folder", "list.pdf": "format", "huge.csv": "limit"}
    for name, cause in causes.items():
        with pytest.raises(InvalidInput, match=cause):
            list(read(File(tmp_path / name), Payment))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n" + "x" * 2_000_000, "line 2 is over the limit of 1,048,576 characters"),
        ("a,b\n1," + "x" * 200_000, "line 2 starts a cell over the limit"),
        ("a,b\n1,2\n" + "x," * 20_000, "line 3 is over the limit of 16,384 columns"),
        ("a,b\n" + ('"' + "x" * 999 + '\n",') * 2000, "line 2 starts a row over the limit"),
    ],
    ids=["line", "cell", "columns", "row"],
)
def test_limits(rows, text, message):
    with pytest.raises(InvalidInput, match=message):
        rows(text, dict)


def test_open_quotes_are_not_read_again_without_end(rows, monkeypatch):
    monkeypatch.setattr(limits, "REREAD_CHARACTERS", 10_000)
    with pytest.raises(InvalidInput, match="quotes are left open"):
        rows("a,b\n" + 'x",y,"z\n' * 500, dict, delimiter=",")


def test_memory_does_not_grow_with_the_file(tmp_path):
    path = tmp_path / "list.csv"
    path.write_text("id,note\n" + f"1,{'x' * 2000}\n" * 5000)
    next(read(File(path), dict))  # Loads what the libraries keep for good.
    tracemalloc.start()
    try:
        assert sum(1 for _ in read(File(path), dict)) == 5000
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 4
    finally:
        tracemalloc.stop()
