"""Captures the role and settings of a statement's preview, and applies them to its run.

PostgreSQL does not list custom settings. So their names are looked for in the SQL that may read
them, and the session is asked for each one's value.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Sequence

from sqlalchemy import text
from sqlalchemy.exc import DBAPIError

from corral.db import sql_text
from corral.db.catalog import Schema
from corral.db.postgres.link import PostgresLink
from corral.model.roles import Previewed, Refused

# Each of these changes what some SQL means, or which triggers it fires.
_BUILT_IN = (
    *("search_path", "row_security", "session_replication_role"),
    *("TimeZone", "timezone_abbreviations", "DateStyle", "IntervalStyle"),
    *("lc_monetary", "lc_numeric", "lc_time", "default_text_search_config", "xmloption"),
    *("standard_conforming_strings", "transform_null_equals", "array_nulls"),
    *("extra_float_digits", "bytea_output"),
)
_CUSTOM = r"[^\W\d][\w$]*(?:\.[^\W\d][\w$]*)+"
_NAMED = re.compile(rf"current_setting\s*\(\s*'+({_CUSTOM})'", re.IGNORECASE)
_READS = re.compile(r"\bcurrent_setting\b", re.IGNORECASE)

# The transaction holds a lock on each table and view that it has read, through functions too.
_POLICIES_AND_VIEWS = text("""
    WITH used (oid) AS (
        SELECT relation FROM pg_catalog.pg_locks WHERE pid = pg_backend_pid() AND relation >= 16384
        UNION SELECT to_regclass(value) FROM json_array_elements_text(CAST(:tables AS text)::json)
    )
    SELECT concat(pg_get_expr(polqual, polrelid), ' ', pg_get_expr(polwithcheck, polrelid))
    FROM pg_catalog.pg_policy WHERE polrelid IN (SELECT oid FROM used)
      AND (row_security_active(polrelid)
           OR EXISTS (SELECT FROM used JOIN pg_catalog.pg_class USING (oid) WHERE relkind = 'v'))
    UNION ALL SELECT pg_get_viewdef(oid) FROM used JOIN pg_catalog.pg_class USING (oid)
    WHERE relkind = 'v'""")
_DEFAULTS = text("SELECT unnest(setconfig) FROM pg_catalog.pg_db_role_setting")
_VALUES = text("""
    SELECT value, current_setting(value, true)
    FROM json_array_elements_text(CAST(:names AS text)::json)""")
_DIFFERENCES = text("""
    SELECT key, CASE WHEN value IS NULL THEN current_setting(key, true)
                     ELSE set_config(key, value, true) END
    FROM json_each_text(CAST(:settings AS text)::json)
    WHERE current_setting(key, true) IS DISTINCT FROM value
    UNION ALL SELECT 'role', current_user::text""")


def read(link: PostgresLink, schema: Schema, sql: str, tables: Sequence[str]) -> Previewed:
    """Call it after the preview's queries. `sql` is all that the person wrote."""
    own = link.own
    code = [sql, *own.scalars(_POLICIES_AND_VIEWS, {"tables": json.dumps(tables)})]
    code = _with_functions(schema, code)
    names = [name for each in code for name in _NAMED.findall(each)]
    if sum(len(_READS.findall(each)) for each in code) > len(names):  # A name is computed.
        options = [str(own.engine.url.query), os.environ.get("PGOPTIONS", "")]
        setting = [*code, *_with_functions(schema, [*link.sent]), *own.scalars(_DEFAULTS), *options]
        guessed = _values(link, re.findall(_CUSTOM, " ".join(setting)))
        names += [name for name, value in guessed.items() if value]
    role = own.scalar(text("SELECT current_user::text"))
    return Previewed(list(tables), role, _values(link, [*_BUILT_IN, *map(str.lower, names)]))


def _with_functions(schema: Schema, code: list[str]) -> list[str]:
    """`code`, and the bodies of the functions that it may call, however indirectly."""
    seen = set[str]()
    while new := {name for each in code for name in sql_text.calls(each)} - seen:
        seen |= new
        code = [*code, *(each.code for each in schema.named(new) if not each.is_table)]
    return code


def _values(link: PostgresLink, names: Sequence[str]) -> dict[str, str | None]:
    found = link.own.execute(_VALUES, {"names": json.dumps(list(dict.fromkeys(names)))})
    return {name: value for name, value in found}  # noqa: C416 (a result is no mapping)


def restore(link: PostgresLink, previewed: Previewed) -> bool:
    """Applies them to this transaction. False means that only a new connection can match them.

    A custom setting can't be unset: it reads as '' once any transaction has set it.
    """
    try:
        given = {"settings": json.dumps(previewed.settings)}
        found = {name: value for name, value in link.own.execute(_DIFFERENCES, given)}  # noqa: C416
        if found.pop("role") != previewed.role and previewed.role:
            link.take_role(previewed.role)
    except DBAPIError as error:
        if link.trouble:
            raise
        raise Refused(
            f"The worker can't take the role {previewed.role} with the settings of the preview: "
            f"{str(error.orig).strip()}"
        ) from None
    for name, value in found.items():
        # Behind a pooler, NULL or '' depends on the server connection, for the app too.
        if previewed.settings[name] is not None or (link.is_pooled and not value):
            continue
        if not value and link.generation:
            return False
        raise Refused(
            f"The preview ran without the setting {name}, which decides the rows, and the worker's "
            "session has it. Give the command the workers' app with --app, and its --context."
        )
    return True
