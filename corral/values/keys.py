"""Primary keys of mapped rows, as JSON and back."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from pydantic import ConfigDict, TypeAdapter
from sqlalchemy import Dialect, Enum, Integer, String, TypeDecorator, Uuid, inspect
from sqlalchemy.orm import Mapper

from corral.model.errors import InvalidInput
from corral.model.pages import Page
from corral.values.kinds import TYPES, common_name


def mapper_of(annotation: object) -> Mapper[Any] | None:
    found = inspect(annotation, raiseerr=False) if isinstance(annotation, type) else None
    return found if isinstance(found, Mapper) else None


def attributes(mapper: Mapper[Any]) -> list[str]:
    return [mapper.get_property_by_column(column).key for column in mapper.primary_key]


def columns(entity: Any) -> list[Any]:
    """The key's attributes on a mapped class, or on an alias of one."""
    return [getattr(entity, name) for name in attributes(inspect(entity).mapper)]


def always_found(mapper: Mapper[Any], dialect: Dialect) -> bool:
    """Whether a key that was read from a row is sure to equal it when it is sent back."""
    return all(
        (isinstance(kind, Integer | String) and not isinstance(kind, Enum))
        or (isinstance(kind, Uuid) and kind.native_uuid and dialect.supports_native_uuid)
        for kind in (column.type.dialect_impl(dialect) for column in mapper.primary_key)
    )


def name(key: Sequence[Any]) -> str:
    """Text that is the same for two readings of one row's key, and for no other row's."""
    return ascii(tuple(key))


def shown(key: Sequence[Any]) -> str:
    return str(key[0]) if len(key) == 1 else f"({', '.join(map(str, key))})"


def declared_types(mapper: Mapper[Any]) -> list[Any]:
    """A custom column type does not say which Python type it gives, so that is `Any`."""

    def declared(kind: Any) -> Any:
        try:
            return Any if isinstance(kind, TypeDecorator) else kind.python_type
        except NotImplementedError:
            return Any

    found = (declared(column.type) for column in mapper.primary_key)
    return [Any if each is object else each for each in found]


@functools.cache
def _adapter(kind: Any) -> TypeAdapter[list[Any]]:
    config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")
    return TypeAdapter(list[kind], config=config)


def page_of(mapper: Mapper[Any], keys: Sequence[Sequence[Any]]) -> Page:
    """Each column's type is taken from its values, and stored with them."""
    names, columns = [], []
    for values, declared in zip(zip(*keys, strict=True), declared_types(mapper), strict=True):
        kinds = set(map(type, values))
        name = common_name(kinds) or "declared"
        if name not in TYPES and kinds != {declared}:
            found = " and ".join(sorted(each.__name__ for each in kinds))
            raise InvalidInput(
                f"The primary key of {mapper.class_.__name__} has values of type {found}, which "
                "can't be listed. Run over plain values, and load each row in the handler."
            )
        names.append(name)
        kind, plain = TYPES.get(name, declared), name in ("int", "str")
        columns.append(
            list(values) if plain else _adapter(kind).dump_python(list(values), mode="json")
        )
    items = columns[0] if len(columns) == 1 else [list(key) for key in zip(*columns, strict=True)]
    return Page(items, key_types=names)


def keys_of(mapper: Mapper[Any], page: Page, items: Sequence[Any]) -> list[tuple[Any, ...]]:
    """The primary keys that some `items` of `page` stand for."""
    assert page.key_types is not None
    columns = [items] if len(page.key_types) == 1 else list(zip(*items, strict=True))
    typed = [
        values
        if name in ("int", "str")
        else _adapter(TYPES.get(name, declared)).validate_json(
            _adapter(Any).dump_json(list(values))
        )
        for values, name, declared in zip(
            columns, page.key_types, declared_types(mapper), strict=True
        )
    ]
    return list(zip(*typed, strict=True))
