"""Statements that are built once, since building one costs more than running it."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

from sqlalchemy import Table, Update, bindparam


@functools.cache
def _update(table: Table, returning: bool, *key: str) -> Update:
    matched = table.update().where(*(table.c[name] == bindparam(f"its_{name}") for name in key))
    return matched.returning(table) if returning else matched


def update(
    table: Table, columns: Mapping[str, Any], match: Mapping[str, Any], *, returning: bool = False
) -> tuple[Update, dict[str, Any]]:
    """What to execute to set `columns` in the rows that have the values of `match`."""
    given = {f"its_{name}": value for name, value in match.items()}
    return _update(table, returning, *match), {**columns, **given}
