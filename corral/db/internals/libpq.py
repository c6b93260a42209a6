"""Sends SQL on a psycopg connection without a cursor, which saves a tenth of a small job's time."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from psycopg import Cursor, Pipeline, errors, generators, pq
from psycopg._queries import PostgresQuery
from psycopg.adapt import Transformer

from corral.db.shortcuts.prepared import Call

_FAILED = pq.ExecStatus.FATAL_ERROR


def has_pipelines(raw: Any) -> bool:
    return Pipeline.is_supported() and raw.cursor_factory is Cursor


def send(raw: Any, script: str | Sequence[str], encoding: str, needed: int = -1) -> list[Any]:
    """Gives the first row of the last statement that has rows, with each value read as JSON.

    The server skips whatever follows a statement that fails. If that comes after the first
    `needed`, the row is empty. Otherwise the error is raised, and has the statement's `place`.
    """
    with raw.lock:
        if isinstance(script, str):
            raw.pgconn.send_query(script.encode(encoding))
            results = raw.wait(generators.execute(raw.pgconn))
        else:
            results = raw.wait(_pipeline(raw.pgconn, script, encoding))
    found = None
    for place, result in enumerate(results):
        if result.status == _FAILED:
            if place == needed:
                return []
            error: Any = errors.error_from_result(result, encoding)
            error.place = place
            raise error
        if result.ntuples:
            found = result
    if (cursor := getattr(script[-1], "cursor", None)) is not None:
        cursor._set_results([results[len(script) - 1]])
        return []
    values = [found.get_value(0, at) or b"null" for at in range(found.nfields)] if found else []
    row: list[Any] = json.loads(f"[{b','.join(values).decode(encoding)}]")
    return row


def _pipeline(pgconn: Any, script: Sequence[str], encoding: str) -> Any:
    texts = [each.encode(encoding) for each in script]
    pgconn.enter_pipeline_mode()
    for each, text in zip(script, texts, strict=True):
        if isinstance(each, Call):
            pgconn.send_query_prepared(text, each.values, each.formats)
        else:
            pgconn.send_query_params(text, None)
    return (yield from _end_pipeline(pgconn, len(script)))


def _end_pipeline(pgconn: Any, commands: int) -> Any:
    results = []
    pgconn.pipeline_sync()
    yield from generators.send(pgconn)
    for _ in range(commands + 1):  # The end of the pipeline has a result too.
        results += yield from generators.fetch_many(pgconn)
    pgconn.exit_pipeline_mode()
    return results


def as_call(raw: Any, sql: str, values: Any, transformer: Any = None) -> Call | None:
    """Converts the values as a cursor would. None unless psycopg keeps `sql` prepared for them."""
    query = PostgresQuery(transformer or Transformer(raw))
    query.convert(sql, values)
    name = raw._prepared._names.get(raw._prepared.key(query))
    return Call.of(name.decode(), query.params, query.formats) if name else None


def as_call_for(cursor: Any, sql: str, values: Any) -> Call | None:
    """As `as_call`. Once it is sent as the last of a script, `cursor` has its rows."""
    if cursor.closed or cursor.format != pq.Format.TEXT:
        return None
    cursor._reset()
    cursor._last_query, cursor._tx = None, Transformer(cursor)
    if call := as_call(cursor.connection, sql, values, cursor._tx):
        call.cursor = cursor
    return call


class Writes:
    """Statements that return no rows, with their values converted as a cursor would."""

    def __init__(self, raw: Any, cursor: Any = None) -> None:
        self._raw, self._transformer = raw, Transformer(cursor or raw)
        self._queries: dict[str, PostgresQuery] = {}
        self._waiting: list[tuple[Any, ...]] = []

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def add(self, sql: str, values: Any) -> None:
        if query := self._queries.get(sql):
            query.dump(values)
        else:
            query = PostgresQuery(self._transformer)
            query.convert(sql, values)
            self._queries[sql] = query
        self._waiting.append(((query.query, query.types), query.params, query.formats))

    def send(self) -> list[int]:
        """Gives each statement's count of rows, or raises the first error."""
        raw, waiting, self._waiting = self._raw, self._waiting, []
        with raw.lock:
            results = raw.wait(_pipeline_of_writes(raw.pgconn, waiting))
        for result in results:
            if result.status == _FAILED:
                raise errors.error_from_result(result, raw.info.encoding)
        return [count for result in results if (count := result.command_tuples) is not None]


def _pipeline_of_writes(pgconn: Any, writes: Sequence[tuple[Any, ...]]) -> Any:
    """It prepares only the unnamed statement, which leaves nothing on a pooler's connection."""
    commands, prepared = len(writes), None
    pgconn.enter_pipeline_mode()
    for statement, values, formats in writes:
        if statement != prepared:
            pgconn.send_prepare(b"", statement[0], param_types=statement[1])
            commands, prepared = commands + 1, statement
        pgconn.send_query_prepared(b"", values, formats)
    return (yield from _end_pipeline(pgconn, commands))


def set_rowcount(cursor: Any, count: int) -> None:
    cursor._reset()
    cursor._rowcount = count
