"""Finds a table's header, and the item type's columns in it."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from corral.sources.files.records import Record, Refused, listing, quote
from corral.sources.files.shape import Shape

_SPACING = re.compile(r"[\s_.\-\u200b]+")


def fold(name: str) -> str:
    """Reduce "User ID", "userId" and "user_id" to the same text."""
    return _SPACING.sub("", unicodedata.normalize("NFKC", name).casefold())


def likeness(record: Record, shape: Shape) -> int:
    """Count the item type's columns that this record names."""
    cells = {fold(cell) for cell in record.cells if cell}
    return sum(any(fold(name) in cells for name in column.names) for column in shape.columns)


def match(names: Sequence[str], shape: Shape) -> dict[int, str]:
    """Give the column's key for each place in `names` that the item type asks for."""
    exact = {name for column in shape.columns for name in column.names}
    # A header that spells one column exactly can't stand loosely for another.
    folded = [None if name in exact else fold(name) for name in names]
    keys: dict[int, str] = {}
    for column in shape.columns:
        for wanted in column.names:
            loosely = fold(wanted)
            places = [place for place, name in enumerate(names) if name == wanted]
            places = places or [place for place, name in enumerate(folded) if name == loosely]
            if len(places) > 1:
                raise Refused(f"it has two columns named {quote(wanted)}. Rename or remove one.")
            if places:
                keys[places[0]] = column.key
                break
    return keys


def find(head: list[Record], shape: Shape) -> tuple[Record, dict[int, str]]:
    """Give the header, and the key for each of its places that is read."""
    if not head:
        raise Refused("it is empty. It needs at least a header that names the columns.")
    header = max(head, key=lambda record: likeness(record, shape))
    if not likeness(header, shape):
        header = _below_title(head)
    if header.error:
        raise Refused(f"its header, on line {header.line}, can't be read: {header.error}.")
    keys = match(header.cells, shape)

    missing = [c.key for c in shape.columns if c.required and c.key not in keys.values()]
    if missing or (not keys and shape.extra != "allow"):
        raise Refused(
            f"it has no column {listing(missing or [c.key for c in shape.columns])}. "
            f"Line {header.line} has {listing(header.cells)}. Add or rename the column."
        )
    others = {place: name for place, name in enumerate(header.cells) if name and place not in keys}
    if others and shape.extra == "forbid":
        raise Refused(f"the item type forbids the column {listing(others.values())}. Remove it.")
    if shape.extra == "allow":
        keys = dict(sorted((keys | others).items()))
        for name, count in Counter(keys.values()).items():
            if count > 1:
                raise Refused(f"it has two columns named {quote(name)}. Rename or remove one.")
    return header, keys


def _below_title(head: list[Record]) -> Record:
    """Find the header by layout alone: a title is narrower than the table below it."""
    width = max(map(_filled, head))
    first = 0
    for place, (record, following) in enumerate(pairwise(head)):
        if _filled(record) == width or _filled(record) > 2:
            break
        set_apart = following.line > record.line + 1 and _filled(following) > _filled(record)
        if set_apart or (place == first and _filled(record) == 1 and width > 2):
            first = place + 1
    return head[first]


def _filled(record: Record) -> int:
    return sum(map(bool, record.cells))
