"""PostgreSQL's catalog."""

from __future__ import annotations

import dataclasses
import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

from sqlalchemy import Connection

from corral.db import sql_text
from corral.db.rows.catalog import Action, Catalog, Column, ForeignKey, Table, Trigger, quoted

TEXT = "CAST(\x00 AS text)"
"""The placeholder for a text parameter in SQL that is given to `run`."""

NAME = """CASE WHEN pg_table_is_visible(c.oid) THEN c.relname::text
               ELSE n.nspname || '.' || c.relname END"""
APP_SCHEMAS = "n.nspname NOT IN ('corral_data', 'information_schema') AND n.nspname !~ '^pg_'"

_ACTIONS: dict[str, Action] = {
    "c": "cascade",
    "n": "set",
    "d": "set",
    "a": "refuse",
    "r": "refuse",
}
_TRIGGER_EVENTS = {4: "INSERT", 8: "DELETE", 16: "UPDATE"}  # by their bits in tgtype
_RULE_EVENTS = {"2": "UPDATE", "3": "INSERT", "4": "DELETE"}
# A check that reads the time, or calls a function of the app's, may refuse what it once allowed.
_MAY_TURN_FALSE = """(pg_get_constraintdef(k.oid) ~* 'now[(]|current_|localtime|_timestamp[(]'
    OR EXISTS (SELECT FROM pg_depend WHERE (classid, objid) = ('pg_constraint'::regclass, k.oid)
                                       AND refclassid = 'pg_proc'::regclass))"""
# Only PostgreSQL 18 and later have conenforced. The first test spares most rows the conversion.
_IS_ENFORCED = "(convalidated OR to_jsonb(k.*) ->> 'conenforced' IS DISTINCT FROM 'false')"
_NAME = r'(?:[^\W\d]\w*|"[^"]+")'
_WRITTEN = re.compile(
    rf"\b(INSERT\s+INTO|UPDATE|DELETE\s+FROM)\s+(?:ONLY\s+)?((?:{_NAME}\.)?{_NAME})",
    re.IGNORECASE,
)
_ENABLED = """IN ('A', CASE current_setting('session_replication_role')
                     WHEN 'replica' THEN 'R' ELSE 'O' END::"char")"""


def _names(table: str, numbers: str) -> str:
    return f"""ARRAY(SELECT attname FROM unnest({numbers}) WITH ORDINALITY AS u(number, place)
                     JOIN pg_attribute ON attrelid = {table} AND attnum = number ORDER BY place)"""


def _full_name(table: str) -> str:
    return f"""(SELECT ARRAY[nspname, relname] FROM pg_class AS r
                JOIN pg_namespace AS s ON s.oid = relnamespace WHERE r.oid = {table})"""


def oid_of(name: str) -> str:
    """As to_regclass, but with no error for a schema that only a trigger's owner may use."""
    return f"""(
      SELECT CASE cardinality(parts) WHEN 1 THEN to_regclass(quote_ident(parts[1]))::oid ELSE (
        SELECT r.oid FROM pg_class AS r JOIN pg_namespace AS s ON s.oid = relnamespace
        WHERE nspname = parts[1]::name AND relname = parts[2]::name) END
      FROM parse_ident({name}) AS parts)"""


def _lineage(start: str, step: str) -> str:
    """The oids of the tables above or below the table `c`, each with its distance."""
    return f"""(WITH RECURSIVE found (oid, depth) AS (
                  SELECT c.oid, 0
                  UNION SELECT {step}, depth + 1 FROM found JOIN pg_inherits ON {start} = found.oid
                ) SELECT * FROM found WHERE depth > 0)"""


_ABOVE, _BELOW = _lineage("inhrelid", "inhparent"), _lineage("inhparent", "inhrelid")

# `reached` has the tables in which a write to this one may end up, and `tree` all the partitions of
# its root. A partition's own constraints are copies, with conparentid set, of those in the tree.
_TABLE = f"""
    SELECT json_build_object(
      'schema', n.nspname, 'bare_name', c.relname, 'name', {NAME}, 'width', c.relnatts,
      'root', {_full_name("root")},
      'descendants', ARRAY(SELECT to_json({_full_name("below.oid")}) FROM {_BELOW} AS below
                     WHERE c.relkind = 'r' GROUP BY oid ORDER BY oid),
      'relatives', ARRAY(SELECT to_json({_full_name("other")}) FROM unnest(above || tree) AS other
                         WHERE other <> c.oid GROUP BY other ORDER BY other),
      'columns', ARRAY(
        SELECT json_build_array(
          attname, format_type(atttypid, -1), format_type(atttypid, atttypmod),
          pg_get_expr(adbin, adrelid), attgenerated <> '', atttypid IN (20, 21, 23))
        FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
        WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum),
      'key', (SELECT {_names("indrelid", "(indkey::int2[])[0:indnkeyatts - 1]")} FROM pg_index
              WHERE indisprimary AND indrelid = ANY (c.oid || above)
              ORDER BY array_position(c.oid || above, indrelid) LIMIT 1),
      'indexes', ARRAY(
        SELECT json_build_object(
          'by_row', indimmediate, 'plain', indisunique AND indexprs IS NULL AND indpred IS NULL,
          'columns', {_names("c.oid", "(indkey::int2[])[0:indnkeyatts - 1]")},
          'others', ARRAY(SELECT attname FROM pg_depend
                          JOIN pg_attribute ON (attrelid, attnum) = (refobjid, refobjsubid)
                          WHERE classid = 'pg_class'::regclass AND objid = indexrelid))
        FROM pg_index
        WHERE indrelid = c.oid AND (indisunique OR indisexclusion) AND NOT indisprimary),
      'foreign_keys', ARRAY(
        SELECT json_build_array(
          {_full_name("conrelid")}, {_names("conrelid", "conkey")}, conrelid = ANY (tree),
          {_full_name("confrelid")}, {_names("confrelid", "confkey")}, confrelid = ANY (tree),
          confdeltype, confupdtype)
        FROM pg_constraint AS k
        WHERE contype = 'f' AND conparentid = 0 AND {_IS_ENFORCED}
          AND (conrelid = ANY (tree) OR confrelid = ANY (tree)) ORDER BY oid),
      'triggers', ARRAY(
        SELECT json_build_array(
          tgname, tgtype, {_names("tgrelid", "tgattr::int2[]")},
          concat(prosrc, ' ', encode(tgargs, 'escape')))
        FROM pg_trigger JOIN pg_proc AS p ON p.oid = tgfoid
        WHERE tgrelid = ANY (reached) AND NOT tgisinternal AND tgenabled {_ENABLED}),
      'rules', ARRAY(
        SELECT json_build_array(
          rulename, ev_type, substring(pg_get_ruledef(oid) FROM '[[:space:]]DO[[:space:]](.*)'))
        FROM pg_rewrite WHERE ev_class = c.oid AND ev_enabled {_ENABLED}),
      'policies', c.relrowsecurity,
      'unchecked', EXISTS (
        SELECT FROM pg_constraint AS k
        WHERE (conrelid = ANY (reached)
               OR contypid IN (SELECT atttypid FROM pg_attribute WHERE attrelid = c.oid))
          AND (NOT convalidated OR contype = 'c' AND {_MAY_TURN_FALSE}) AND {_IS_ENFORCED})
    )::text
    FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = c.relnamespace,
      coalesce(pg_partition_root(c.oid)::oid, c.oid) AS root,
      LATERAL (SELECT ARRAY(SELECT oid FROM {_ABOVE} AS above ORDER BY depth) AS above,
                      c.oid || ARRAY(SELECT oid FROM {_BELOW} AS below) AS reached,
                      c.oid || ARRAY(SELECT relid::oid FROM pg_partition_tree(root)) AS tree
               OFFSET 0) AS family
    WHERE c.oid = {oid_of(TEXT)} AND c.relkind IN ('r', 'p') AND {APP_SCHEMAS}
"""


def run(connection: Connection, sql: str, *values: str) -> Any:
    """Runs `sql` on any of the drivers, with one of `values` for each `TEXT` in it."""
    if connection.dialect.paramstyle == "numeric_dollar":
        first, *rest = sql.split("\x00")
        sql = first + "".join(f"${n}{part}" for n, part in zip(itertools.count(1), rest))
    else:
        sql = sql.replace("%", "%%").replace("\x00", "%s")
    return connection.exec_driver_sql(sql, values)


def id_of(schema: str, name: str) -> str:
    return f"{quoted(schema)}.{quoted(name)}"


class PostgresCatalog(Catalog):
    def find(self, name: str, schema: str | None = None) -> Table | None:
        return self.get(id_of(schema, name) if schema else quoted(name)) if name else None

    def get(self, table_id: str) -> Table | None:
        if table_id not in self.cache:
            found = run(self.connection, _TABLE, table_id).scalar()
            if found is None:
                return None
            facts = json.loads(found)
            table = _table(facts)
            self.cache[table_id] = self.cache.setdefault(table.id, table)
            self.cache["facts", table.id] = facts
        known: Table = self.cache[table_id]
        return known

    def width(self, table: Table) -> int:
        """The number of columns, dropped ones included, that `table` had when it was read."""
        return int(self.cache["facts", table.id]["width"])

    def written_by(self, trigger: Trigger) -> Iterator[tuple[str, Table]]:
        for event, name in _WRITTEN.findall(sql_text.without_comments(trigger.source)):
            if table := self.get(name):
                yield event[:6].upper(), table

    def names(self) -> list[str]:
        query = f"""SELECT {NAME} FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = relnamespace
                    WHERE relkind IN ('r', 'p') AND {APP_SCHEMAS} ORDER BY 1"""
        return list(run(self.connection, query).scalars())


def _table(facts: dict[str, Any]) -> Table:
    table_id, indexes = id_of(facts["schema"], facts["bare_name"]), facts["indexes"]
    parents: dict[ForeignKey, None] = {}
    children: dict[ForeignKey, None] = {}
    for child, columns, is_child, parent, referenced, is_parent, *actions in facts["foreign_keys"]:
        on_delete, on_update = (_ACTIONS[each] for each in actions)
        key = ForeignKey(
            id_of(*child), tuple(columns), id_of(*parent), tuple(referenced), on_delete, on_update
        )
        if is_child:
            parents[dataclasses.replace(key, child=table_id)] = None
        if is_parent:
            children[dataclasses.replace(key, parent=table_id)] = None
    return Table(
        id=table_id,
        name=facts["name"],
        schema=facts["schema"],
        bare_name=facts["bare_name"],
        root=id_of(*facts["root"]),
        columns={each[0]: Column(*each) for each in facts["columns"]},
        key=tuple(facts["key"] or ()),
        uniques=tuple(tuple(each["columns"]) for each in indexes if each["plain"]),
        checked_by_row=frozenset(
            name for each in indexes if each["by_row"] for name in each["columns"] + each["others"]
        ),
        parents=tuple(parents),
        children=tuple(children),
        descendants=tuple(id_of(*each) for each in facts["descendants"]),
        relatives=tuple(id_of(*each) for each in facts["relatives"]),
        triggers=tuple(dict.fromkeys(_triggers(facts))),
        has_rules=bool(facts["rules"]),
        has_policies=facts["policies"],
        unchecked=frozenset(each[0] for each in facts["columns"] if facts["unchecked"]),
    )


def _triggers(facts: dict[str, Any]) -> Iterator[Trigger]:
    for name, bits, columns, source in facts["triggers"]:
        if events := frozenset(event for bit, event in _TRIGGER_EVENTS.items() if bits & bit):
            yield Trigger(name, events, frozenset(map(str.lower, columns)), source)
    for name, kind, source in facts["rules"]:
        yield Trigger(name, frozenset([_RULE_EVENTS[kind]]), frozenset(), source)
