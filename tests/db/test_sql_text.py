"""The reader tells code from strings, quoted names and comments."""

import pytest

from corral.db import sql_text
from corral.db.sql_text import POSTGRES, SQLITE
from corral.db.sqlite import statement_text


@pytest.mark.parametrize(
    ("syntax", "sql", "expected"),
    [
        (POSTGRES, """'a''--' "b""'" -- '""", ["'a''--'", '"b""\'"', "-- '"]),
        (POSTGRES, r"E'\'' $x$ $$ $x$ a$x$ [1]", [r"E'\''", "$x$ $$ $x$"]),
        (POSTGRES, "E'a'\n'\\'' /* /* */ */", ["E'a'\n'\\''", "/* /* */ */"]),
        (POSTGRES, "a /* /* */ b", ["/* /* */ b"]),
        (SQLITE, r"/* /* */ [it's] `a``b` E'\' $$", ["/* /* */", "[it's]", "`a``b`", r"'\'"]),
    ],
)
def test_what_is_not_code(syntax, sql, expected):
    tokens = list(sql_text.tokens(sql, syntax))
    assert [text for kind, text in tokens if kind != "code"] == expected
    assert "".join(text for _, text in tokens) == sql
    assert {len(each) for each in sql_text.code(sql, syntax)} == {len(sql)}


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("SAVEPOINT sa_1", ("SAVEPOINT", "sa_1")),
        ('release savepoint "A";', ("RELEASE", "a")),
        ("/* app */ ROLLBACK WORK TO SAVEPOINT total", ("ROLLBACK", "total")),
        ("ROLLBACK TO total", ("ROLLBACK", "total")),
        ("ROLLBACK", ("", "")),
        ("/* /* */ SAVEPOINT a */ SELECT 1", ("", "")),
    ],
)
def test_a_statement_about_a_savepoint(sql, expected):
    assert sql_text.savepoint(sql) == expected


def test_the_parts_of_an_index():
    sql = """CREATE UNIQUE INDEX "(" ON t (f(a, ')') DESC, /* , */[b,]) -- )\nWHERE c > 1"""
    assert statement_text.index_parts(sql) == (["f(a, ')') ", "  [b,]"], " c > 1")
