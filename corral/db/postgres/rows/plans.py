"""Reads PostgreSQL's plans. Only the node types that are listed here count as understood."""

from __future__ import annotations

import contextlib
import json
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from sqlalchemy import ClauseElement

from corral.db import sql_text
from corral.db.postgres.rows import functions
from corral.db.postgres.rows.catalog import TEXT, PostgresCatalog, id_of, run
from corral.db.rows.catalog import Table, Write, quoted
from corral.db.rows.plans import Code, Effects, Explain, Plan, Planner, Term, Unique

_UNDERSTOOD = {
    *("Seq Scan", "Index Scan", "Index Only Scan", "Tid Scan", "Tid Range Scan", "Sample Scan"),
    *("Bitmap Heap Scan", "Bitmap Index Scan", "BitmapAnd", "BitmapOr"),
    *("Subquery Scan", "Function Scan", "Table Function Scan", "Values Scan"),
    *("CTE Scan", "WorkTable Scan", "Recursive Union"),
    *("Nested Loop", "Merge Join", "Hash Join", "Hash", "Materialize", "Memoize"),
    *("Result", "ProjectSet", "Append", "Merge Append", "Gather", "Gather Merge"),
    *("Sort", "Incremental Sort", "Group", "Aggregate", "WindowAgg", "Unique", "SetOp", "Limit"),
    *("LockRows", "ModifyTable"),
}
_KEEP_THEIR_ROWS = {"Materialize", "Memoize", "Hash", "Function Scan"}
_HASHED = re.compile(r"hashed (SubPlan \w+)")

# With pruning on, a subquery's scan of one partition could be taken for the statement's own.
_NO_PRUNING = """SELECT set_config('enable_partition_pruning', 'off', true),
                        set_config('constraint_exclusion', 'off', true)"""
_PARTITIONS = f"""
    SELECT nspname::text, relname::text FROM pg_partition_tree(to_regclass({TEXT}))
    JOIN pg_class AS c ON c.oid = relid JOIN pg_namespace AS n ON n.oid = relnamespace
"""
# A key WITHOUT OVERLAPS is both unique and an exclusion, and values that differ may conflict in it.
_UNIQUES = f"""
    SELECT DISTINCT json_build_array(
      ARRAY(SELECT json_build_array(
              coalesce('"' || replace(attname, '"', '""') || '"',
                       pg_get_indexdef(indexrelid, place::int, false)),
              (SELECT oid::regcollation::text FROM pg_collation
               WHERE oid = indcollation[place - 1] AND NOT collisdeterministic))
            FROM unnest(indkey::int2[]) WITH ORDINALITY AS term (number, place)
            LEFT JOIN pg_attribute ON attrelid = indrelid AND attnum = number
            WHERE place <= indnkeyatts AND NOT indisexclusion ORDER BY place),
      pg_get_expr(indpred, indrelid), pg_get_indexdef(indexrelid) !~ 'NULLS NOT DISTINCT')::text
    FROM to_regclass({TEXT}) AS given JOIN pg_index ON indisunique OR indisexclusion
    WHERE indrelid = ANY (given || ARRAY(SELECT relid FROM pg_partition_tree(given)))
"""
_IMPLIED_DEFAULT = f"""
    SELECT CASE WHEN attidentity = '' THEN pg_get_expr(typdefaultbin, 0)
           ELSE format('nextval(%L)', pg_get_serial_sequence(attrelid::regclass::text, attname)) END
    FROM pg_attribute JOIN pg_type AS t ON t.oid = atttypid
    WHERE attrelid = to_regclass({TEXT}) AND attname = {TEXT}
"""


class PostgresPlanner(Planner):
    shows_foreign_keys = False

    def __init__(self, catalog: PostgresCatalog) -> None:
        self._connection = catalog.connection
        self._functions = functions.Functions(self._connection)

    @contextlib.contextmanager
    def planning(self) -> Iterator[None]:
        """The rollback also releases the locks, from which `Observer.queried` infers reads."""
        savepoint = self._connection.begin_nested()
        try:
            run(self._connection, _NO_PRUNING)
            yield
        finally:
            savepoint.rollback()

    def plan(self, query: ClauseElement, options: Mapping[str, Any]) -> Plan:
        explain = Explain("EXPLAIN (VERBOSE, FORMAT JSON)", query)
        result = self._connection.execute(explain, execution_options=options)
        sql, found = result.context.statement, result.scalar_one()
        document = json.loads(found) if isinstance(found, str) else found
        hashed = set(_HASHED.findall(json.dumps(document)))
        tops = (each["Plan"] for each in document if isinstance(each, dict) and "Plan" in each)
        steps = [step for top in tops for step in _steps(top, hashed, False)]
        texts = [_expressions(node) for node, _ in steps]
        # A plan has an immutable function's value in place of its call, so the SQL counts too.
        called = self._functions.called(" ".join([sql, *texts]))
        volatile = [
            once or node["Node Type"] == "Sample Scan"
            for (node, once), text in zip(steps, texts, strict=True)
            if node["Node Type"] == "Sample Scan" or self._functions.is_volatile(text)
        ]
        tables = [
            (id_of(node["Schema"], node["Relation Name"]), node["Node Type"] == "ModifyTable")
            for node, _ in steps
            if "Relation Name" in node
        ]
        return Plan(
            reads=Counter(table for table, is_written in tables if not is_written),
            writes=frozenset(table for table, is_written in tables if is_written),
            volatile=bool(volatile),
            once=any(volatile),
            random=any(map(self._functions.is_random, texts)),
            unknown=next((node["Node Type"] for node, _ in steps if not _is_known(node)), None),
            functions=called,
        )

    def effects(self, plan: Plan, writes: Sequence[Write]) -> Effects:
        stored = {each.table.id: self.stored(each.table) for each in writes}
        return self._functions.effects(plan, writes, stored)

    def code(self, functions: Collection[str]) -> Code:
        return self._functions.code(functions)

    def stored(self, table: Table) -> frozenset[str]:
        partitions = run(self._connection, _PARTITIONS, table.id) if table.relatives else ()
        return frozenset([table.id, *table.descendants, *(id_of(*each) for each in partitions)])

    def repeats_keys(self, table: Table) -> bool:
        """A table that inherits may use its parent's key, which no index of its own enforces."""
        inherits = table.relatives and table.root == table.id and len(self.stored(table)) == 1
        key = Unique(tuple(Term(quoted(name)) for name in table.key))
        return bool(table.descendants or (inherits and key not in self.uniques(table)))

    def uniques(self, table: Table) -> list[Unique]:
        found = map(json.loads, run(self._connection, _UNIQUES, table.id).scalars())
        return [Unique(tuple(Term(*each) for each in terms), *rest) for terms, *rest in found]

    def default(self, table: Table, name: str) -> str:
        implied = run(self._connection, _IMPLIED_DEFAULT, table.id, name).scalar()
        return table.columns[name].default or implied or "NULL"


def _steps(node: dict[str, Any], hashed: set[str], once: bool) -> Iterator[tuple[Any, bool]]:
    """Each plan node, with whether its result may be computed once and reused for many rows."""
    once = (
        once
        or node.get("Parent Relationship") == "InitPlan"
        or node.get("Subplan Name") in hashed
        or node["Node Type"] in _KEEP_THEIR_ROWS
    )
    yield node, once
    for each in node.get("Plans", ()):
        yield from _steps(each, hashed, once)


def _expressions(node: dict[str, Any]) -> str:
    values = (value for name, value in node.items() if name != "Plans")
    parts = (each for value in values for each in (value if isinstance(value, list) else [value]))
    return " ; ".join(sql_text.code(str(each)).with_names for each in parts)


def _is_known(node: dict[str, Any]) -> bool:
    """An extension's node is understood if it only passes on the rows of the nodes below it."""
    return node["Node Type"] in _UNDERSTOOD or (
        node["Node Type"] == "Custom Scan" and "Plans" in node and "Relation Name" not in node
    )
