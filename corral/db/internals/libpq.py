"""Sends SQL on a psycopg connection without a cursor, which saves a tenth of a small job's time."""

from __future__ import annotations

import json
from typing import Any

from psycopg import errors, pq
from psycopg.generators import execute

_FAILED = pq.ExecStatus.FATAL_ERROR


def send(raw: Any, script: str, encoding: str, needed: int | None = None) -> list[Any]:
    """Gives the first row of the last statement that has rows, with each value read as JSON.

    If a statement fails after the first `needed` have succeeded, the row is empty.
    """
    with raw.lock:
        raw.pgconn.send_query(script.encode(encoding))
        results = raw.wait(execute(raw.pgconn))
    found = None
    for place, result in enumerate(results):
        if result.status == _FAILED:
            if place == needed:
                return []
            raise errors.error_from_result(result)
        if result.ntuples:
            found = result
    values = [found.get_value(0, at) or b"null" for at in range(found.nfields)] if found else []
    row: list[Any] = json.loads(f"[{b','.join(values).decode(encoding)}]")
    return row
