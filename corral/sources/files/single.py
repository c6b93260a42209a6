"""Decides whether a file of single values starts with a header.

A wrong answer would drop an item or invent one, so a doubtful first line refuses the file.
"""

import re
from collections.abc import Callable

from corral.sources.files.records import Record, Refused, listing, quote

_LABEL = re.compile(r"(?:[^\W\d]|[ #().'\-])+(?P<number>\d{1,2})?")
_COMMON_NAME = re.compile(
    r"(?i:(?:.*[ _\-])?(?:value|item|id|uuid|guid|key|code|sku|slug|ref|reference|number|name"
    r"|username|login|e-?mail|address|phone|url|path|tag)s?)|.*[a-z](?:Id|ID|Name|Code|Key)"
)
_NO_VALUE = {"na", "nan", "null", "none", "nil"}


def first_line(head: list[Record], is_item: Callable[[str], bool]) -> int:
    """Give the line on which the items start."""
    rows = [[cell for cell in record.cells if cell] for record in head]
    if 2 * sum(len(row) > 1 for row in rows) > len(rows):
        widest = max(rows, key=len)
        raise Refused(
            f"each item is one value, but it has several columns: {listing(widest)}. "
            "Keep one column, or give the handler a model that names those to read."
        )
    if not head:
        return 1
    texts = [row[0] for row in rows]
    titled = (
        len(head) > 2
        and head[1].line > head[0].line + 1
        and _COMMON_NAME.fullmatch(texts[1])
        and (" " in texts[0] or not is_item(texts[0]))
    )
    if titled:
        return head[1].line + 1
    return head[0].line + 1 if _is_header(head[0].line, texts, is_item) else 1


def _is_header(line: int, texts: list[str], is_item: Callable[[str], bool]) -> bool:
    first = texts[0]
    label = _LABEL.fullmatch(first)
    if label is None or first.lower() in _NO_VALUE:
        return False
    if not is_item(first):
        # Among words, such as an enum's, one that is not valid may as well be a mistyped item.
        words = any(_LABEL.fullmatch(text) and is_item(text) for text in texts[1:])
        return bool(_COMMON_NAME.fullmatch(first)) or not (words or label["number"])
    if not any(map(is_item, ("value", "VALUE"))):
        return False  # The type takes only certain words, and this is one of them.
    if _COMMON_NAME.fullmatch(first):
        return True
    if label["number"] and all(text[-1].isdigit() for text in texts):
        return False
    raise Refused(
        f"line {line}, {quote(first)}, may be a header or the first item. "
        'Make the first line "value": in place of a header, or above the first item.'
    )
