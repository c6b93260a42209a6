"""A select of columns as a list. Its rows are copied, and take the form of the item's type."""

from __future__ import annotations

import collections
import dataclasses
import functools
import itertools
import typing
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from pydantic import BaseModel
from sqlalchemy import Executable, Row, RowMapping
from sqlalchemy.orm import Session

from corral.model.errors import InvalidInput
from corral.model.pages import Page
from corral.sources import iterables
from corral.store.pages import ITEMS
from corral.values import keys
from corral.values.kinds import TYPES, common_name

_UNTYPED = (Any, object, Row, RowMapping, tuple, dict, dict[str, Any], Mapping, Mapping[str, Any])


def pages(query: Executable, session: Session, item_type: Any, task: str) -> Iterator[Page]:
    result = session.execute(query, execution_options={"yield_per": ITEMS})
    names = list(result.keys())
    for name, count in collections.Counter(names).items():
        if count > 1:
            raise InvalidInput(f"The select of {task} has {count} columns {name}. Label them.")
    if item_type in _UNTYPED or typing.get_origin(item_type) is Row:
        for rows in result.partitions():
            yield from _with_their_types(rows, names, task)
    else:
        yield from iterables.paged(map(_shaper(item_type, names), result), item_type, task)


def _with_their_types(rows: Sequence[Any], names: list[str], task: str) -> Iterator[Page]:
    """No annotation says what the values are, so each page names its columns' types."""
    columns = {}
    for name, values in zip(names, zip(*rows, strict=True), strict=True):
        kinds = set(map(type, values)) - {type(None)}
        if common := common_name(kinds):
            columns[name] = common
        elif kinds == {list} and (common := _name_of_members(values)):
            columns[name] = f"{common}[]"
        elif odd := kinds - {dict, list, str, int, float, bool}:
            raise InvalidInput(
                f"The column {name} in the list of {task} has values of type {odd.pop().__name__}."
                " Annotate the item with a pydantic model or a dataclass that has the columns."
            )
        else:
            columns[name] = "json"
    for page in iterables.paged(map(tuple, rows), stored_type(columns), task):
        page.columns = columns
        yield page


def _name_of_members(arrays: Sequence[list[Any] | None]) -> str | None:
    members = itertools.chain.from_iterable(filter(None, arrays))
    return common_name(set(map(type, members)) - {type(None)})


def stored_type(columns: Mapping[str, str]) -> Any:
    """The type of the items of a page that has `columns`."""
    return tuple[*map(_column_type, columns.values())]  # type: ignore[misc]


def _column_type(name: str) -> Any:
    if name.endswith("[]"):
        return list[_column_type(name.removesuffix("[]"))] | None  # type: ignore[misc]
    return TYPES[name] | None if name in TYPES else Any


def as_item(item_type: Any, names: Sequence[str]) -> Callable[[Sequence[Any]], Any]:
    """A function that turns the stored values of one row into the handler's item."""
    kind = typing.get_origin(item_type) or item_type
    if len(names) == 1 and kind in (Any, object):
        return lambda values: values[0]
    if kind in (dict, Mapping, RowMapping):
        return lambda values: dict(zip(names, values, strict=True))
    return _row_type(tuple(names))._make  # type: ignore[no-any-return]


@functools.lru_cache(maxsize=256)
def _row_type(names: tuple[str, ...]) -> Any:
    return collections.namedtuple("Row", names, rename=True)


def _shaper(item_type: Any, names: list[str]) -> Callable[[Sequence[Any]], Any]:
    """A function that turns a row into a value that `item_type` validates."""
    if typing.get_origin(item_type) is typing.Annotated:
        item_type = typing.get_args(item_type)[0]
    kind = typing.get_origin(item_type) or item_type
    if kind is tuple or keys.mapper_of(kind):
        return tuple
    if len(names) == 1 and names[0] not in _fields(kind):
        return lambda row: row[0]
    return list if kind is list else lambda row: dict(zip(names, row, strict=True))


def _fields(kind: Any) -> set[str | None]:
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        aliases = (field.alias for field in kind.model_fields.values())
        return set(itertools.chain(kind.model_fields, aliases))
    if dataclasses.is_dataclass(kind):
        return {field.name for field in dataclasses.fields(kind)}
    return set(getattr(kind, "__annotations__", ()))
