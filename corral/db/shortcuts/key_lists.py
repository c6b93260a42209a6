"""A condition that finds many rows by their keys."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sqlalchemy import BigInteger, ColumnElement, Dialect, Integer, any_, bindparam, cast, tuple_
from sqlalchemy.types import ARRAY, NullType

from corral.db.shortcuts.set_based import array

_INTEGERS = any_(cast(bindparam("corral_keys", type_=NullType()), ARRAY(BigInteger)))


def among(
    dialect: Dialect, columns: Sequence[Any], keys: Sequence[tuple[Any, ...]]
) -> tuple[ColumnElement[bool], dict[str, Any]]:
    """The condition and its values. psycopg gets integers as one array's text, which is quicker."""
    listed: Any = bindparam("corral_keys", expanding=True)
    if len(columns) > 1:
        return tuple_(*columns).in_(listed), {"corral_keys": list(keys)}
    values = [value for (value,) in keys]
    if dialect.driver.startswith("psycopg") and isinstance(columns[0].type, Integer):
        return columns[0] == _INTEGERS, {"corral_keys": array(values)}
    return columns[0].in_(listed), {"corral_keys": values}
