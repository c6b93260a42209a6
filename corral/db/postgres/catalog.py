"""What PostgreSQL's catalog says of tables, views and functions."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator
from typing import Any

from sqlalchemy import Connection, text

from corral.db.catalog import Catalog, Facts, Trigger

# A function that is replaced keeps its oid, but its row gets a new xmin. Languages up to 13 are C.
VERSION = """json_build_array(
    (SELECT max(oid) FROM pg_trigger), (SELECT max(oid) FROM pg_rewrite),
    (SELECT max(oid) FROM pg_policy), (SELECT max(oid) FROM pg_constraint),
    (SELECT max(oid) FROM pg_attrdef), (SELECT max(indexrelid) FROM pg_index),
    (SELECT sum(xmin::text::int8)::text FROM pg_proc WHERE oid >= 16384 AND prolang > 13))"""

IMPLICIT = "operators and casts"
"""Stands for the functions that SQL can call without naming them."""
_IMPLICIT = """
    SELECT string_agg(quote_ident(proname), ' ') FROM pg_proc WHERE prolang > 13 AND oid IN (
        SELECT oprcode::oid FROM pg_operator WHERE oid >= 16384
        UNION ALL SELECT castfunc FROM pg_cast WHERE oid >= 16384
        UNION ALL SELECT unnest(ARRAY[aggtransfn, aggfinalfn])::oid FROM pg_aggregate
                  WHERE aggfnoid::oid >= 16384)"""

# A partition or an inheriting table is reported under its parent's name as well. A trigger's code
# is the quoted name of its function, and its condition.
_TABLES = """
    WITH RECURSIVE family (name, oid) AS (
        SELECT relname, oid FROM pg_class
        WHERE relname = ANY (CAST(:names AS text[])::name[])
          AND relkind IN ('r', 'p', 'v', 'm', 'f')
        UNION SELECT name, inhrelid FROM family JOIN pg_inherits ON inhparent = family.oid
    )
    SELECT name::text,
      relkind IN ('v', 'f') OR (relhasrules AND relkind <> 'm') AS is_rewritten,
      relkind = 'f' AS is_foreign, relpersistence = 't' AS is_temporary,
      EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND tginitdeferred) AS defers,
      (SELECT json_agg(json_build_array(
                tgname,
                substring(pg_get_triggerdef(oid) FROM ' TRIGGER (.*?) ON '),
                replace(substring(pg_get_triggerdef(oid) FROM ' FOR EACH (.*)'), ' EXECUTE ', ' '),
                tginitdeferred) ORDER BY tgname)
       FROM pg_trigger WHERE tgrelid = c.oid AND NOT tgisinternal) AS triggers,
      array_to_string(ARRAY(
        SELECT concat(pg_get_expr(polqual, c.oid), ' ', pg_get_expr(polwithcheck, c.oid))
        FROM pg_policy WHERE polrelid = c.oid
      ), ' ') AS policies,
      array_to_string(ARRAY(
        SELECT substring(pg_get_ruledef(oid) FROM '[[:space:]]DO[[:space:]](.*)')
          FROM pg_rewrite WHERE ev_class = c.oid AND relkind <> 'm'
        UNION ALL SELECT pg_get_expr(adbin, c.oid) FROM pg_attrdef WHERE adrelid = c.oid
        UNION ALL SELECT pg_get_constraintdef(oid) FROM pg_constraint
          WHERE conrelid = c.oid AND contype = 'c'
        UNION ALL SELECT pg_get_constraintdef(k.oid)
          FROM pg_attribute JOIN pg_constraint AS k ON contypid = atttypid
          WHERE attrelid = c.oid AND NOT attisdropped
      ), ' ') AS other_code,
      ARRAY(SELECT attname::text FROM pg_attribute JOIN pg_constraint ON conrelid = attrelid
            WHERE attrelid = c.oid AND contype = 'f'
              AND (attnum = ANY (conkey)
                   OR EXISTS (SELECT FROM pg_attribute AS g WHERE g.attrelid = c.oid
                              AND g.attgenerated <> '' AND g.attnum = ANY (conkey)))
      ) AS key_columns,
      ARRAY(SELECT attname::text FROM pg_attribute JOIN pg_index ON indrelid = attrelid
            WHERE attrelid = c.oid AND (indisunique OR indisexclusion)
              AND (attnum = ANY (indkey) OR indexprs IS NOT NULL OR indpred IS NOT NULL
                   OR EXISTS (SELECT FROM pg_attribute AS g WHERE g.attrelid = c.oid
                              AND g.attgenerated <> '' AND g.attnum = ANY (indkey)))) AS uniques,
      ARRAY(SELECT (SELECT relname::text FROM pg_class WHERE oid = confrelid)
            FROM pg_constraint WHERE conrelid = c.oid AND contype = 'f') AS parents,
      ARRAY(SELECT (SELECT relname::text FROM pg_class WHERE oid = conrelid)
            FROM pg_trigger JOIN pg_constraint AS k ON k.oid = tgconstraint
            WHERE tgrelid = c.oid AND confrelid = c.oid
              AND NOT (confdeltype IN ('a', 'r') AND confupdtype IN ('a', 'r'))) AS followers
    FROM family JOIN pg_class AS c USING (oid)
"""

# What a volatile function in another language does can't be read, so it may do anything. The ones
# that are left out come with PostgreSQL, and only make a UUID or stamp a row with the time.
_FUNCTIONS = """
    SELECT proname::text, provolatile <> 'i',
           provolatile = 'v' AND lanname NOT IN ('sql', 'plpgsql'),
           CASE WHEN lanname NOT IN ('sql', 'plpgsql') THEN ''
                WHEN prosrc <> '' THEN prosrc
                ELSE substring(pg_get_functiondef(p.oid) FROM ' LANGUAGE (.*)') END
    FROM pg_proc AS p JOIN pg_language AS l ON l.oid = prolang
    WHERE proname = ANY (CAST(:names AS text[])::name[]) AND prokind <> 'a'
      AND pronamespace <> 'pg_catalog'::regnamespace
      AND NOT (lanname = 'c' AND proname ~ '^(uuid_generate_|gen_random_|moddatetime$)')
"""
_LONGEST_NAME = 63
# The planner overestimates these queries' cost, and would spend seconds on JIT compilation. A
# statement_timeout that a handler has set is not meant for them.
_NO_JIT_OR_TIMEOUT = ("SET LOCAL jit = off", "SET LOCAL statement_timeout = 0")
SEND = "corral send"
"""In a connection's `info`, its link's `send`. After a cursor's rollback, psycopg prepares anew."""


@contextlib.contextmanager
def aside(connection: Connection, *settings: str) -> Iterator[None]:
    """`settings`, and the locks and any error of the block's SQL, end with the block."""
    send = connection.info.get(SEND) or (lambda *sql: [*map(connection.exec_driver_sql, sql)])
    send("SAVEPOINT corral_aside", *settings)
    try:
        yield
    finally:
        send("ROLLBACK TO corral_aside", "RELEASE corral_aside")


class PostgresCatalog(Catalog):
    def version(self, connection: Connection) -> object:
        return tuple(connection.exec_driver_sql(f"SELECT {VERSION}").scalar_one())

    def read(self, connection: Connection, names: Collection[str]) -> list[Facts]:
        with aside(connection, *_NO_JIT_OR_TIMEOUT):
            return list(self._read(connection, names))

    def _read(self, connection: Connection, names: Collection[str]) -> Iterator[Facts]:
        given = {"names": [name for name in names if len(name.encode()) <= _LONGEST_NAME]}
        yield from map(_table, connection.execute(text(_TABLES), given))
        for name, acts, lasts, code in connection.execute(text(_FUNCTIONS), given):
            yield Facts(name, False, acts, lasts, code)
        if IMPLICIT in names:
            yield Facts(IMPLICIT, False, code=connection.scalar(text(_IMPLICIT)) or "")


def _table(row: Any) -> Facts:
    triggers = tuple(Trigger(*each) for each in row.triggers or ())
    return Facts(
        row.name,
        is_table=True,
        acts=row.is_rewritten or bool(triggers),
        lasts=row.is_foreign or row.is_temporary,
        code=" ".join([*(each.code for each in triggers), row.policies, row.other_code]),
        unique=frozenset(map(str.lower, row.uniques)),
        parents=frozenset(map(str.lower, row.parents)),
        followers=frozenset(row.followers),
        is_temporary=row.is_temporary,
        is_counted=not (row.is_rewritten or row.is_temporary),
        keys=frozenset(map(str.lower, row.key_columns)),
        defers=row.defers,
        policies=row.policies,
        triggers=triggers,
    )
