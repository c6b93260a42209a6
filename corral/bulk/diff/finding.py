"""Finds a row's change by its key, or by what a person has typed."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from enum import Enum
from typing import Any

from corral.bulk.diff.present import Present
from corral.bulk.diff.reading import Diff
from corral.bulk.diff.writes import Write
from corral.db.rows.values import reader, search_form
from corral.store.row_index import digest_of

MOST_FOUND = 100


def with_key(diff: Diff, table: str | None, key: Any) -> list[Write]:
    """A part of the key may be given as text, such as "702"."""
    parts = key if isinstance(key, tuple | list) else [key]
    found = diff.with_keys([digest_of([_stored(each) for each in parts])])
    return [each for each in found if table in (None, each.table) and _has_key(each, parts)]


def _stored(part: Any) -> Any:
    """SQLAlchemy stores an Enum by its name."""
    return part.name if isinstance(part, Enum) else part


def _has_key(write: Write, parts: Sequence[Any]) -> bool:
    def is_it(name: str, own: Any, given: Any) -> bool:
        given = _stored(given)
        if isinstance(given, str):
            return given == str(own) or bool(reader(write.types[name])(given) == own)
        is_spelled_out = isinstance(own, str) and search_form(own) == search_form(given)
        return is_spelled_out or bool(own == given)

    own = write.typed_key()
    return len(own) == len(parts) and all(map(is_it, write.key_names, own, parts))


def search(diff: Diff, present: Present, table: str | None, text: str) -> list[Write]:
    """The changed rows that have `text` as their key, or as a unique value, now or in the diff.

    The parts of a key are separated by commas.
    """
    text = text.strip()
    found = with_key(diff, table, text)
    if "," in text:
        found += with_key(diff, table, [each.strip() for each in text.split(",")])
    keys = [(each.table_id, each.key) for each in _holding(diff, text)]
    keys += present.having(text, [id for name, id in diff.tables.items() if table in (None, name)])
    if keys := keys[:MOST_FOUND]:
        spelled = {(table_id, *map(search_form, key)) for table_id, key in keys}
        rows = diff.with_keys({digest_of(key) for _, key in keys})
        found += [w for w in rows if (w.table_id, *map(search_form, w.key)) in spelled]
    unique = {each.identity: each for each in found if table in (None, each.table)}
    return [each for each in unique.values() if each.change()]


def _holding(diff: Diff, text: str) -> Iterable[Write]:
    form = search_form(text)
    for write in diff.holding(digest_of([text])):
        values = (*(write.old or {}).values(), *(write.new or {}).values())
        if form in map(search_form, values):
            yield write
