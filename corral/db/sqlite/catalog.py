"""What SQLite's catalog says of tables and views."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterator

from sqlalchemy import Connection

from corral.db.catalog import Catalog, Facts, Trigger

# Corral's own temporary triggers only count or record changes.
_OBJECTS = """
    SELECT value, found.name, found.type, sql, temporary FROM json_each(?) JOIN (
        SELECT *, 0 AS temporary FROM sqlite_master
        UNION ALL SELECT *, 1 FROM sqlite_temp_master WHERE name NOT GLOB 'corral_*'
    ) AS found ON tbl_name = value COLLATE NOCASE
    WHERE found.type <> 'index'
"""
_UNIQUE = """
    SELECT name FROM pragma_table_xinfo(?1) AS own WHERE pk OR EXISTS (
        SELECT 1 FROM pragma_index_list(?1) AS i, pragma_index_info(i.name) AS part
        WHERE i."unique" AND (part.cid = own.cid OR i.partial OR part.cid = -2
              OR part.cid IN (SELECT cid FROM pragma_table_xinfo(?1) WHERE hidden))
    )
"""
_KEYS = """
    SELECT child.name, lower(k."table"), child.sql,
           NOT (on_delete IN ('NO ACTION', 'RESTRICT') AND on_update IN ('NO ACTION', 'RESTRICT'))
    FROM sqlite_master AS child, pragma_foreign_key_list(child.name) AS k
    WHERE child.type = 'table' AND ?1 COLLATE NOCASE IN (child.name, k."table")
"""
_KEY_COLUMNS = """
    SELECT own.name FROM pragma_table_xinfo(?1) AS own, pragma_foreign_key_list(?1) AS k
    WHERE k."from" = own.name COLLATE NOCASE OR EXISTS (
        SELECT 1 FROM pragma_table_xinfo(?1) WHERE hidden AND name = k."from" COLLATE NOCASE
    )
"""
_ACTING = re.compile(r"\bON\s+CONFLICT\b|^CREATE\s+VIRTUAL\b", re.IGNORECASE)
_DEFERRED = re.compile(r"\bDEFERRED\b", re.IGNORECASE)
_BODY = re.compile(r"\b(?:WHEN|BEGIN|AS)\b.*", re.IGNORECASE | re.DOTALL)


class SQLiteCatalog(Catalog):
    def version(self, connection: Connection) -> object:
        return connection.exec_driver_sql("PRAGMA schema_version").scalar()

    def read(self, connection: Connection, names: Collection[str]) -> Iterator[Facts]:
        ask = connection.exec_driver_sql
        for name, its_own, kind, sql, temporary in ask(_OBJECTS, (json.dumps(list(names)),)).all():
            if kind != "table":
                code, is_trigger = "".join(_BODY.findall(sql)), kind == "trigger"
                triggers = (Trigger(its_own, sql.removesuffix(code), code),) * is_trigger
                yield Facts(name, True, True, code=code, is_counted=is_trigger, triggers=triggers)
                continue
            keys, own = ask(_KEYS, (name,)).all(), name.lower()
            yield Facts(
                name,
                is_table=True,
                acts=bool(_ACTING.search(sql)),
                lasts=bool(temporary),
                is_counted=not (temporary or _ACTING.search(sql)),
                keys=frozenset(column.lower() for (column,) in ask(_KEY_COLUMNS, (name,))),
                defers=any(_DEFERRED.search(each[2]) for each in keys),
                unique=frozenset(column.lower() for (column,) in ask(_UNIQUE, (name,))),
                parents=frozenset(parent for child, parent, _, _ in keys if child.lower() == own),
                followers=frozenset(
                    child for child, parent, _, follows in keys if follows and parent == own
                ),
            )
