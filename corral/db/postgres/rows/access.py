"""The app's rows on PostgreSQL."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from sqlalchemy import (
    ClauseElement,
    ColumnElement,
    Connection,
    Text,
    and_,
    any_,
    cast,
    func,
    literal,
    literal_column,
    select,
    tuple_,
)
from sqlalchemy.types import UserDefinedType

from corral.db.postgres.rows import counter, images
from corral.db.postgres.rows.catalog import TEXT, PostgresCatalog, id_of, run
from corral.db.rows.access import Explain, Key, Plan, Rows, untyped
from corral.db.rows.catalog import Column, Table, quoted
from corral.db.rows.writes import WriteCounter

_FUNCTIONS = f"""
    SELECT provolatile = 'v', coalesce(pg_get_function_sqlbody(p.oid), prosrc), lanname::text
    FROM pg_proc AS p JOIN pg_language AS l ON l.oid = prolang
    WHERE proname = ANY (ARRAY(SELECT json_array_elements_text({TEXT}::json))::name[])
"""
_TRIGGER_SOURCES = f"""
    SELECT prosrc FROM pg_trigger JOIN pg_proc AS p ON p.oid = tgfoid
    WHERE tgrelid = to_regclass({TEXT}) AND NOT tgisinternal AND tgenabled <> 'D'
"""
_WRITTEN = re.compile(
    r'\b(?:INSERT\s+INTO|UPDATE|DELETE\s+FROM)\s+((?:(?:\w+|"[^"]+")\.)?(?:\w+|"[^"]+"))',
    re.IGNORECASE,
)
_ROOT = f"""
    SELECT nspname::text, relname::text FROM to_regclass({TEXT}) AS scanned
    JOIN pg_class AS c ON c.oid = coalesce(pg_partition_root(scanned), scanned)
    JOIN pg_namespace AS n ON n.oid = relnamespace
"""


class _Named(UserDefinedType[Any]):
    cache_ok = True

    def __init__(self, name: str) -> None:
        self.name = name

    def get_col_spec(self, **_: Any) -> str:
        return self.name


def _as(value: object, type_name: str) -> ColumnElement[Any]:
    return cast(cast(literal(str(value), Text), Text), _Named(type_name))


class PostgresRows(Rows):
    catalog: PostgresCatalog

    QUOTING = re.compile(
        r"""(?<![\w$])[eE]'(?:[^'\\]|\\.|''|'\s*\n\s*')*+' | '[^']*' | "[^"]*"
          | (?<![\w$])(\$(?:[^\W\d]\w*)?\$).*?\1 | --[^\n\r]* | /\*(?:(?!/\*).)*?\*/""",
        re.VERBOSE | re.DOTALL,
    )

    def __init__(self, connection: Connection, cache: dict[Any, Any] | None = None) -> None:
        super().__init__(PostgresCatalog(connection, cache))

    def plan(self, query: ClauseElement, options: Mapping[str, Any]) -> Plan:
        explain = Explain("EXPLAIN (VERBOSE, FORMAT JSON)", query)
        found = self.connection.scalar(explain, execution_options=options)
        document = json.loads(found) if isinstance(found, str) else found
        scans: Counter[str] = Counter()
        for scanned, times in Counter(_scanned(document)).items():
            root = id_of(*run(self.connection, _ROOT, scanned).one())
            scans[root] = max(scans[root], times)  # one read visits each partition once
        called = json.dumps(re.findall(r'(\w+)(?:\\")?\(', json.dumps(document)))
        functions = run(self.connection, _FUNCTIONS, called).all()
        for _, source, language in functions:
            if language not in ("internal", "c"):  # a plan does not look inside these
                scans.update(self._mentioned(source))
        return Plan(scans, any(volatile for volatile, _, _ in functions))

    def _mentioned(self, source: str) -> Iterator[str]:
        words = set(re.findall(r"\w+", source.lower()))
        for name in self.catalog.names():
            if name.rpartition(".")[2].lower() in words and (table := self.catalog.named(name)):
                yield table.id

    def strict_name(self, token: str) -> str:
        return token

    def listed(self, expression: ColumnElement[Any], column: Column) -> ColumnElement[Any]:
        return cast(expression, _Named(column.type if column.integer else "text"))

    def assigned(self, expression: ColumnElement[Any], column: Column) -> ColumnElement[Any]:
        return untyped(cast(expression, _Named(column.declared_type)))

    def among(
        self, table: Table, columns: Sequence[ColumnElement[Any]], keys: Sequence[Key]
    ) -> ColumnElement[bool]:
        # The bounds keep the planner from reading the whole table for each range.
        types = [table.columns[name].type for name in table.key]
        first, last = (tuple_(*map(_as, key, types)) for key in (keys[0], keys[-1]))
        bounds = and_(tuple_(*columns).op(">=")(first), tuple_(*columns).op("<=")(last))
        if table.has_integer_key and keys[-1][0] - keys[0][0] + 1 == len(keys):
            return bounds
        if table.has_integer_key:
            array = "{" + ",".join([str(key) for (key,) in keys]) + "}"
            return and_(bounds, columns[0].op("=")(any_(_as(array, "int8[]"))))
        elements = func.jsonb_array_elements(_as(images.encoded(keys), "jsonb")).alias("given")
        given: Any = select(*map(literal_column, images.typed(table, table.key)))
        return and_(bounds, tuple_(*columns).in_(given.select_from(elements)))

    def create_like(self, source: Table, name: str) -> None:
        target = ".".join(map(quoted, name.split(".", 1)))
        key = ", ".join(map(quoted, source.key))
        run(self.connection, f"CREATE TABLE {target} (LIKE {source.id}, PRIMARY KEY ({key}))")

    def counter(self) -> WriteCounter:
        return counter.PostgresCounter(self.connection)

    def _discount(self) -> Callable[[], None]:
        return counter.discount(self.connection)

    def unrecordable_writes(self, table: Table) -> list[Table]:
        sources = " ".join(run(self.connection, _TRIGGER_SOURCES, table.id).scalars())
        found = map(self.catalog.get, dict.fromkeys(_WRITTEN.findall(sources)))
        return list(filter(None, found))


def _scanned(node: Any) -> Iterator[str]:
    if isinstance(node, dict) and "Relation Name" in node:
        yield id_of(node["Schema"], node["Relation Name"])
    if isinstance(node, dict | list):
        for each in node.values() if isinstance(node, dict) else node:
            yield from _scanned(each)
