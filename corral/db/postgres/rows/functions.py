"""Finds the functions and triggers that a statement may run. A plan does not show their work."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import Connection

from corral.db import sql_text
from corral.db.catalog import Schema
from corral.db.postgres.catalog import PostgresCatalog
from corral.db.postgres.rows.catalog import TEXT, run
from corral.db.rows.catalog import Write
from corral.db.rows.plans import Code, Effects, Plan

_RUN_SQL = frozenset(
    [f"{each}_to_xml" for each in ("query", "cursor", "table", "schema", "database")]
    + ["query_to_xml_and_xmlschema", "ts_stat", "ts_rewrite", "crosstab", "connectby"]
)
"""PostgreSQL's own functions that run the SQL, or read the table, that they are given."""
_OPERATOR = re.compile(r"[-+*/<>=~!@#%^&|`?]+")
_EVENT_BITS = {"INSERT": 4, "DELETE": 8, "UPDATE": 16}
_FOR_EACH_ROW = 1

_GIVEN = f"ARRAY(SELECT json_array_elements_text({TEXT}::json))"
_IS_THE_APPS = """p.pronamespace <> 'pg_catalog'::regnamespace AND NOT (p.provolatile = 'i'
    AND p.prolang IN (SELECT oid FROM pg_language WHERE lanname IN ('c', 'internal')))"""
_BY_NAME = f"""
    SELECT called.proname::text, p.proname::text, p.provolatile = 'v', {_IS_THE_APPS}
    FROM pg_proc AS called LEFT JOIN pg_aggregate ON aggfnoid = called.oid
    JOIN pg_proc AS p ON p.oid = ANY (ARRAY[called.oid, aggtransfn::oid, aggfinalfn::oid])
    WHERE called.proname = ANY ({_GIVEN}::name[])
"""
# The functions that implement an operator, a cast or a domain, each with the symbol that a plan
# shows for it. An implicit cast shows none. A symbol that is also built in does not prove a call.
_BY_SYMBOL = f"""
    SELECT symbol::text, p.proname::text, p.provolatile = 'v', is_distinct FROM (
      SELECT oprname AS symbol, oprcode::oid AS function, NOT EXISTS (
               SELECT FROM pg_operator WHERE oprname = o.oprname AND oid < 16384) AS is_distinct
        FROM pg_operator AS o WHERE oid >= 16384
      UNION ALL SELECT CASE WHEN castcontext = 'e' AND casttarget >= 16384
                            THEN (SELECT typname FROM pg_type WHERE oid = casttarget) ELSE '' END,
                       castfunc, castcontext = 'e' AND casttarget >= 16384
        FROM pg_cast WHERE oid >= 16384
      UNION ALL SELECT (SELECT typname FROM pg_type WHERE oid = contypid), refobjid, false
        FROM pg_constraint AS k JOIN pg_depend ON objid = k.oid
        WHERE contypid >= 16384 AND classid = 'pg_constraint'::regclass
          AND refclassid = 'pg_proc'::regclass
    ) AS symbols JOIN pg_proc AS p ON p.oid = function WHERE {_IS_THE_APPS}
"""
# The functions of the tables' policies and checks, which a plan leaves out.
_OF_TABLES = f"""
    SELECT p.proname::text FROM unnest({_GIVEN}::regclass[]) AS given, LATERAL (
      SELECT 'pg_policy'::regclass, oid FROM pg_policy
        WHERE polrelid = given AND row_security_active(polrelid)
      UNION ALL SELECT 'pg_constraint'::regclass, oid FROM pg_constraint
        WHERE conrelid = given AND contype = 'c'
      UNION ALL SELECT 'pg_constraint'::regclass, k.oid
        FROM pg_attribute JOIN pg_constraint AS k ON contypid = atttypid WHERE attrelid = given
    ) AS owner (class, oid)
    JOIN pg_depend ON classid = owner.class AND objid = owner.oid
    JOIN pg_proc AS p ON p.oid = CASE refclassid
      WHEN 'pg_proc'::regclass THEN refobjid
      WHEN 'pg_operator'::regclass THEN (SELECT oprcode FROM pg_operator WHERE oid = refobjid) END
    WHERE {_IS_THE_APPS}
"""
_TRIGGERS = f"""
    SELECT tgname::text, tgtype::int, tginitdeferred,
           substring(pg_get_triggerdef(oid) FROM ' FOR EACH (.*)')
    FROM pg_trigger WHERE tgrelid = ANY ({_GIVEN}::regclass[]) AND NOT tgisinternal
"""


class _Function(NamedTuple):
    name: str
    is_volatile: bool
    is_the_apps: bool


class Functions:
    """A name stands for all functions of that name, whatever their schema and arguments."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._named: dict[str, list[_Function]] = {}
        self._symbols: list[tuple[str, str, bool, bool]] | None = None
        self._schema = Schema(PostgresCatalog(), connection)

    def _by_name(self, sql: str) -> list[_Function]:
        names = sql_text.calls(sql)
        if new := [each for each in names if each not in self._named]:
            self._named.update({each: [] for each in new})
            for called, *facts in run(self._connection, _BY_NAME, json.dumps(new)):
                self._named[called].append(_Function(*facts))
        return [each for name in names for each in self._named[name]]

    def _by_symbol(self, sql: str) -> list[tuple[str, str, bool, bool]]:
        if self._symbols is None:
            self._symbols = [tuple(each) for each in run(self._connection, _BY_SYMBOL)]
        symbols = {"", *_OPERATOR.findall(sql), *sql_text.names(sql)} if self._symbols else ()
        return [each for each in self._symbols if each[0] in symbols]

    def called(self, sql: str) -> dict[str, bool]:
        """The app's functions that `sql` may call, each with whether it is volatile."""
        found = [(name, volatile) for _, name, volatile, _ in self._by_symbol(sql)]
        found += [f[:2] for f in self._by_name(sql) if f.is_the_apps or f.name in _RUN_SQL]
        return dict(sorted(found))

    def is_volatile(self, sql: str) -> bool:
        by_symbol = any(volatile and is_sure for *_, volatile, is_sure in self._by_symbol(sql))
        return by_symbol or any(each.is_volatile for each in self._by_name(sql))

    def is_random(self, sql: str) -> bool:
        return any(each.is_volatile and not each.is_the_apps for each in self._by_name(sql))

    def code(self, names: Collection[str]) -> Code:
        if not names:
            return Code()
        words, reached = set(names), self._schema.reached(names)
        sources = [each.code for each in reached if not each.is_table]
        if indirect := {each[1] for each in self._by_symbol(" ".join(sources))} - words:
            return self.code(words | indirect)
        for each in reached:
            words |= sql_text.names(each.code) | each.followers
        return Code(
            exists=True,
            words=frozenset(words),
            builds_sql=not words.isdisjoint({"execute", *_RUN_SQL}),
            may_write=any(map(sql_text.may_write, sources)),
            calls_volatile=any(map(self.is_volatile, sources)),
            uses_sequence=any("nextval" in sql_text.names(each) for each in sources),
        )

    def effects(
        self, plan: Plan, writes: Sequence[Write], stored: Mapping[str, Collection[str]]
    ) -> Effects:
        """`stored` gives the partitions and inheriting tables of each written table."""
        tables = json.dumps([each for ids in stored.values() for each in ids])
        functions = {*plan.functions, *run(self._connection, _OF_TABLES, tables).scalars()}
        names: set[str] = set()
        by_statement = is_deferred = False
        for write in (each for each in writes if each.fires):
            firing = {
                t.name: t for t in write.table.triggers if t.fires(write.event, write.columns)
            }
            rules = dict(firing)
            found = run(self._connection, _TRIGGERS, json.dumps([*stored[write.table.id]]))
            for name, bits, deferred, call in found:
                if name in firing and bits & _EVENT_BITS[write.event]:
                    rules.pop(name, None)
                    names |= sql_text.names(call) - {"execute"}
                    by_statement |= not bits & _FOR_EACH_ROW
                    is_deferred |= deferred
            for rule in rules.values():
                names |= sql_text.names(rule.source)
                by_statement = True
        return Effects(self.code(names), self.code(functions), by_statement, is_deferred)
