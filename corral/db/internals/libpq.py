"""Sends SQL on a psycopg connection without a cursor, which saves a tenth of a small job's time."""

from __future__ import annotations

import json
from typing import Any

from psycopg import errors
from psycopg.generators import execute


def send(raw: Any, script: str, encoding: str, needed: int | None = None) -> list[Any]:
    """Gives the first row of the last statement that has rows, with each value read as JSON.

    If a statement fails after the first `needed` have succeeded, the row is empty.
    """
    with raw.lock:
        raw.pgconn.send_query(script.encode(encoding))
        results = raw.wait(execute(raw.pgconn))
    row: list[Any] = []
    for place, result in enumerate(results):
        if result.error_message:
            if place == needed:
                return []
            raise errors.error_from_result(result)
        if result.ntuples:
            values = (result.get_value(0, column) for column in range(result.nfields))
            row = [json.loads(each.decode(encoding)) if each else None for each in values]
    return row
