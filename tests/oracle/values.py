"""Column types with awkward values of each, and kinds of primary key. All values are SQL."""

from collections.abc import Callable
from typing import NamedTuple

TEXTS = ["''", "'NULL'", "'a \"b\" \\ {c},'", "'é😀 %s :x ?'", "' padded '", "'two\nlines'"]
TYPES = {
    "sqlite": {
        "INTEGER": ["0", "-9223372036854775808", "9223372036854775807", "'no number'", "1.5"],
        "REAL": ["0.1", "1e308", "9e999", "5e-324", "3", "0.30000000000000004"],
        "NUMERIC(10, 2)": ["0.99", "12", "'1.10'"],
        "TEXT": [*TEXTS, "'a' || char(0) || 'b'", "12"],
        "BLOB": ["x''", "x'00ff'", "1", "1.0", "'1'"],
        "DATETIME": ["'2027-01-31 09:00:00'", "'2027-01-31T09:00:00.000000'", "1800000000"],
        "JSON": ['\'{"b": 1,  "a": 2}\'', "'null'"],
    },
    "postgresql": {
        "bigint": ["0", "-9223372036854775807", "9223372036854775807"],
        "float8": ["0.1", "'NaN'", "'-Infinity'", "'-0'", "5e-324", "0.30000000000000004"],
        "real": ["0.1", "3.4e38"],
        "numeric": ["1.10", "1.1", "'NaN'", "1e40"],
        "text": TEXTS,
        "char(8)": ["'a'", "' b'"],
        "bit(3)": ["'101'", "'000'"],
        "boolean": ["true", "false"],
        "bytea": ["''", "'\\x00ff'"],
        "timestamptz": ["'2027-03-14 02:30:00.123456-05'", "'infinity'", "'0044-03-15 00:00Z BC'"],
        "interval": ["'1 mon'", "'30 days'", "'-1 day +02:00:00.5'"],
        "json": ['\'{"b": 1,  "b": 2}\'', "'null'", "'1.50'"],
        "jsonb": ["'{\"a\": [1.0, null]}'", "'null'", "'\"text\"'"],
        "text[]": ["'{}'", '\'{NULL,"NULL","a,b"}\'', "'[0:1]={x,y}'", "'{{a},{b}}'"],
        "int4range": ["'empty'", "'[1,5)'"],
        "inet": ["'127.0.0.1'", "'::1/64'"],
        "point": ["'(0.1,2)'", "'(1,1)'"],
        "money": ["'12.34'", "'-1'"],
        "tsvector": ["'a:1 b'", "''"],
        "mood": ["'good'", "'so so'"],
        "pair": ["'(,)'", "'(1,\"a b\")'"],
    },
}


class Key(NamedTuple):
    types: list
    of: Callable
    """The key of the row with a given number."""
    number: Callable
    """The number of the row whose key is a given item of a run."""


INTEGER = Key(["INTEGER"], lambda n: [str(n)], int)
SPARSE = Key(["BIGINT"], lambda n: [str(7 * n - 20)], lambda item: (int(item) + 20) // 7)
TEXT = Key(["TEXT"], lambda n: [f"'k''{n}'"], lambda item: int(item[2:]))
# Rows 2n and 2n + 1 have keys that differ only in case.
CASED = Key(
    ["TEXT COLLATE NOCASE"],
    lambda n: [f"'{'kK'[n % 2]}{n // 2}'"],
    lambda item: int(item[1:]) * 2 + (item[0] == "K"),
)
KEYS = {
    "sqlite": [
        INTEGER,
        SPARSE._replace(types=["INTEGER"]),
        TEXT,
        Key(["BLOB"], lambda n: [f"x'{n:04x}'"], lambda item: int(item["blob"], 16)),
        Key(["INT", "TEXT"], lambda n: [str(n % 3), f"'{n}'"], lambda item: int(item[1])),
    ],
    "postgresql": [
        INTEGER,
        SPARSE,
        TEXT,
        Key(
            ["uuid"],
            lambda n: [f"'{n * 7919 % 1009:028x}{n:04x}'"],
            lambda item: int(str(item)[-4:], 16),
        ),
        Key(
            ["smallint", "timestamptz"],
            lambda n: [str(n % 3), f"'{2000 + n}-03-04 00:00Z'"],
            lambda item: int(str(item[1])[:4]) - 2000,
        ),
    ],
}
