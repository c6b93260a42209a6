"""PostgreSQL's catalog."""

from __future__ import annotations

import itertools
import json
from typing import Any

from sqlalchemy import Connection

from corral.db.rows.catalog import Action, Catalog, Column, ForeignKey, Table, quoted

TEXT = "CAST(\x00 AS text)"
"""Stands for a parameter in the SQL that is given to `run`."""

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


def _names(table: str, numbers: str) -> str:
    return f"""ARRAY(SELECT attname FROM unnest({numbers}) WITH ORDINALITY AS u(number, place)
                     JOIN pg_attribute ON attrelid = {table} AND attnum = number ORDER BY place)"""


def _full_name(table: str) -> str:
    return f"""(SELECT ARRAY[nspname, relname] FROM pg_class AS r
                JOIN pg_namespace AS s ON s.oid = relnamespace WHERE r.oid = {table})"""


_TABLE = f"""
    SELECT json_build_object(
      'schema', n.nspname, 'bare_name', c.relname, 'name', {NAME}, 'width', c.relnatts,
      'root', coalesce(pg_partition_root(c.oid)::oid, c.oid)::int8,
      'columns', ARRAY(
        SELECT json_build_array(
          attname, format_type(atttypid, -1), format_type(atttypid, atttypmod),
          pg_get_expr(adbin, adrelid), attgenerated <> '', atttypid IN (20, 21, 23))
        FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
        WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum),
      'indexes', ARRAY(
        SELECT json_build_object(
          'primary', indisprimary, 'by_row', indimmediate,
          'plain', indisunique AND indexprs IS NULL AND indpred IS NULL,
          'columns', {_names("c.oid", "(indkey::int2[])[0:indnkeyatts - 1]")},
          'others', ARRAY(SELECT attname FROM pg_depend
                          JOIN pg_attribute ON (attrelid, attnum) = (refobjid, refobjsubid)
                          WHERE classid = 'pg_class'::regclass AND objid = indexrelid))
        FROM pg_index WHERE indrelid = c.oid AND (indisunique OR indisexclusion)),
      'foreign_keys', ARRAY(
        SELECT json_build_array(
          {_full_name("conrelid")}, {_names("conrelid", "conkey")},
          {_full_name("confrelid")}, {_names("confrelid", "confkey")}, confdeltype, confupdtype)
        FROM pg_constraint
        WHERE contype = 'f' AND conparentid = 0 AND c.oid IN (conrelid, confrelid) ORDER BY oid),
      'triggers', EXISTS (
        SELECT FROM pg_trigger WHERE NOT tgisinternal AND tgenabled <> 'D'
          AND (tgrelid = c.oid OR tgrelid IN (SELECT relid FROM pg_partition_tree(c.oid))))
    )::text
    FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = c.relnamespace
    WHERE c.oid = to_regclass({TEXT}) AND c.relkind IN ('r', 'p') AND {APP_SCHEMAS}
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
        return self.get(id_of(schema, name) if schema else quoted(name))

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

    def root(self, table: Table) -> int:
        """The oid of the partitioned table to which `table` belongs, or else its own."""
        return int(self.cache["facts", table.id]["root"])

    def width(self, table: Table) -> int:
        """How many columns `table` had ever had when it was read, with those that were dropped."""
        return int(self.cache["facts", table.id]["width"])

    def names(self) -> list[str]:
        query = f"""SELECT {NAME} FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = relnamespace
                    WHERE relkind IN ('r', 'p') AND {APP_SCHEMAS} ORDER BY 1"""
        return list(run(self.connection, query).scalars())


def _table(facts: dict[str, Any]) -> Table:
    table_id = id_of(facts["schema"], facts["bare_name"])
    foreign_keys = [
        ForeignKey(
            id_of(*child),
            tuple(columns),
            id_of(*parent),
            tuple(referenced),
            _ACTIONS[on_delete],
            _ACTIONS[on_update],
        )
        for child, columns, parent, referenced, on_delete, on_update in facts["foreign_keys"]
    ]
    others = [each for each in facts["indexes"] if not each["primary"]]
    return Table(
        id=table_id,
        name=facts["name"],
        schema=facts["schema"],
        bare_name=facts["bare_name"],
        columns={each[0]: Column(*each) for each in facts["columns"]},
        key=next((tuple(each["columns"]) for each in facts["indexes"] if each["primary"]), ()),
        uniques=tuple(tuple(each["columns"]) for each in others if each["plain"]),
        checked_by_row=frozenset(
            name for each in others if each["by_row"] for name in each["columns"] + each["others"]
        ),
        parents=tuple(each for each in foreign_keys if each.child == table_id),
        children=tuple(each for each in foreign_keys if each.parent == table_id),
        has_triggers=facts["triggers"],
    )
