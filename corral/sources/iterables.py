"""An iterable or a file as a list: checked against the handler's item type, and cut into pages."""

from __future__ import annotations

import contextlib
import io
import itertools
import json
import os
import tempfile
import typing
from collections.abc import Iterable, Iterator, Mapping, Sized
from dataclasses import dataclass
from hashlib import blake2b
from typing import IO, Any

from pydantic import create_model
from sqlalchemy import Row, inspect
from sqlalchemy.orm import Mapper

from corral.model import limits
from corral.model.errors import InvalidInput
from corral.model.pages import Page
from corral.sources.files import File, streams
from corral.sources.originals import Original
from corral.store import pages
from corral.values import bounds, keys, kinds
from corral.values.codec import Codec
from corral.values.parts import comparable

_Entry = tuple[Any, int | None, str | None]  # the item, its line in the file, and what is bad in it


@dataclass(frozen=True)
class Paged:
    """A list that has been checked and cut into pages already, such as another run's."""

    pages: Iterable[Page]
    of_run: str | None = None
    """The run that has this list. If it came from a file, the new run gets that too."""


def paged(
    source: object, item_type: Any, task: str, original: Original | None = None
) -> Iterator[Page]:
    """If the list comes from a file, `original` has that file once the pages have ended."""
    if isinstance(source, Paged):
        if original:
            original.of_run = source.of_run
        return iter(source.pages)
    mapper = keys.mapper_of(item_type)
    entries = _entries(source, item_type, mapper, task, original)
    return _of_keys(entries, mapper, task) if mapper else _of_values(entries, item_type, task)


def _entries(
    source: Any, item_type: Any, mapper: Mapper[Any] | None, task: str, original: Original | None
) -> Iterator[_Entry]:
    if isinstance(source, os.PathLike | File):
        file = source if isinstance(source, File) else File(os.fspath(source))
        return _from_file(file, item_type, mapper, original)
    if isinstance(source, io.BufferedIOBase | io.RawIOBase | tempfile.SpooledTemporaryFile):
        raise InvalidInput(f'over for {task} is an open file. Pass File(stream, name="list.csv").')
    if isinstance(source, str | bytes | Mapping) or not isinstance(source, Iterable):
        raise InvalidInput(
            f"over for {task} must be a list or other iterable of items, or a file's Path, not a "
            f"{type(source).__name__}. A select, or a function, goes in the decorator."
        )
    if isinstance(source, Sized) and bounds.length(source) > limits.LIST_ITEMS:
        raise pages.too_long()
    if isinstance(source, set | frozenset):
        source = _sorted(source)
    # A record of asyncpg's serves as a tuple or a dictionary, but pydantic takes it for neither.
    form = tuple if mapper or tuple in (item_type, typing.get_origin(item_type)) else dict
    return ((form(item) if kinds.is_record(item) else item, None, None) for item in source)


def _sorted(members: Iterable[Any]) -> list[Any]:
    """A set's own order differs from process to process, and equal starts need equal lists."""
    try:
        return sorted(members)
    except TypeError:
        return sorted(members, key=repr)


def _from_file(
    file: File, item_type: Any, mapper: Mapper[Any] | None, original: Original | None
) -> Iterator[_Entry]:
    with streams.on_disk(file) as saved:
        row_type, rows = _rows(saved, item_type, mapper)
        first = list(itertools.islice(rows, 1))
        yield from itertools.chain(first, rows)
        if original:
            original.take(saved, row_type, first[0][1] or 0 if first else 0)


def _rows(file: File, item_type: Any, mapper: Mapper[Any] | None) -> tuple[Any, Iterator[_Entry]]:
    """The type as which the rows are read, and the rows."""
    from corral.sources.files.reader import read  # its libraries are slow to import

    if mapper is None:
        return item_type, ((row.item, row.line, row.error) for row in read(file, item_type))
    fields: Any = dict(zip(keys.attributes(mapper), keys.declared_types(mapper), strict=True))
    try:
        rows = read(file, key := create_model("Key", **fields))
        rows = itertools.chain(list(itertools.islice(rows, 1)), rows)
    except InvalidInput:
        if len(fields) > 1:
            raise
        return _rows(file, next(iter(fields.values())), None)  # bare keys, with no header
    return key, (
        (r.item if r.error else tuple(vars(r.item).values()), r.line, r.error) for r in rows
    )


def _of_values(entries: Iterator[_Entry], item_type: Any, task: str) -> Iterator[Page]:
    codec = Codec(item_type, "An item")
    page, size = Page([], lines=[]), 0
    for number, (item, line, error) in enumerate(entries, 1):
        if error is None:
            codec.what = f"Item {number} of {task}"
            try:
                stored = codec.write(item) if line else codec.store(item)
                item, size = json.loads(stored), size + len(stored)
            except InvalidInput as refusal:
                if line is None:
                    raise
                item, error = None, f"Line {line}: {refusal}"
        if error:
            page.errors[str(len(page.items))] = error
        if line and page.lines is not None:
            page.lines.append(line)
        page.items.append(item)
        if len(page.items) == pages.ITEMS or size > pages.BYTES:
            yield page
            page, size = Page([], lines=[]), 0
    if page.items:
        yield page


def _of_keys(entries: Iterator[_Entry], mapper: Mapper[Any], task: str) -> Iterator[Page]:
    name, types = mapper.class_.__name__, keys.declared_types(mapper)
    codec = Codec(tuple[*types], f"A primary key of {name} in the list of {task}")  # type: ignore[valid-type]

    def key(item: Any) -> Any:
        if not isinstance(item, mapper.class_):
            whole = len(types) > 1 or isinstance(item, tuple | Row)
            return codec.validate(item if whole else (item,))
        if (identity := inspect(item).identity) is None:
            raise InvalidInput(f"A {name} in the list of {task} has no row yet. Flush it first.")
        return identity

    while some := list(itertools.islice(entries, pages.ITEMS)):
        good = [key(item) for item, _, error in some if error is None]
        page = keys.page_of(mapper, good) if good else Page([], key_types=[])
        stored = iter(page.items)
        page.items = [item if error else next(stored) for item, _, error in some]
        page.errors = {str(index): error for index, (_, _, error) in enumerate(some) if error}
        page.lines = [line for _, line, _ in some if line]
        yield page


def _compared(contents: Iterable[str], item_type: Any) -> Iterator[object]:
    codec = None if keys.mapper_of(item_type) else Codec(item_type, "An item")
    for content in contents:
        page = Page(**json.loads(content))
        for index, item in enumerate(page.items):
            if codec and str(index) not in page.errors:
                with contextlib.suppress(InvalidInput):  # It was stored for an earlier item type.
                    item = comparable(codec.read(json.dumps(item)))
            yield item


class Spool:
    """A whole list in a temporary file, so that it is checked before anything is stored."""

    def __init__(self, file: IO[str], rows: Iterable[dict[str, Any]]) -> None:
        self._file = file
        self.total = 0
        summary = blake2b(digest_size=12)
        for row in rows:
            file.write(f"{row['first']} {row['size']} {row['content']}\n")
            summary.update(row["content"].encode())
            self.total += row["size"]
        self.digest = summary.hexdigest()

    @staticmethod
    def scratch() -> IO[str]:
        return tempfile.TemporaryFile("w+", encoding="ascii")

    def holds(self, contents: Iterable[str], item_type: Any) -> bool:
        """Whether the stored pages `contents` have items equal to these, however spelled."""
        ours = _compared((row["content"] for row in self.rows("")), item_type)
        pairs = itertools.zip_longest(ours, _compared(contents, item_type), fillvalue=object())
        return all(one == other for one, other in pairs)

    def rows(self, run_id: str) -> Iterator[dict[str, Any]]:
        self._file.seek(0)
        for line in self._file:
            first, size, content = line.rstrip().split(" ", 2)
            yield {"run_id": run_id, "first": int(first), "size": int(size), "content": content}
