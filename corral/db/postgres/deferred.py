"""Checks deferred constraints before the commit, and then defers them again."""

from __future__ import annotations

from corral.db.link import DeferredCheck, Link
from corral.db.shortcuts.prepared import Query

# A constraint is set by its name, which those of several tables may share.
_IMMEDIATE = """
    SELECT to_json(string_agg(name, ', ') FILTER (WHERE can_be_named)),
           to_json(bool_and(can_be_named) IS NOT false)
    FROM (SELECT connamespace::regnamespace || '.' || quote_ident(conname) AS name,
                 bool_and(NOT condeferred
                          AND has_schema_privilege(connamespace, 'USAGE')) AS can_be_named
          FROM pg_catalog.pg_constraint
          WHERE condeferrable AND NOT pg_is_other_temp_schema(connamespace)
          GROUP BY 1 HAVING NOT bool_and(condeferred)) AS immediate"""


def as_at_first(link: Link) -> tuple[list[str], bool]:
    """Statements that put constraints as a transaction finds them, and whether they put all."""
    immediate, is_exact = link.send(Query(_IMMEDIATE))
    named = [f"SET CONSTRAINTS {immediate} IMMEDIATE"] * bool(immediate)
    return ["SET CONSTRAINTS ALL DEFERRED", *named], is_exact


def check(link: Link) -> DeferredCheck | None:
    deferring, is_exact = as_at_first(link)

    def now(*, then_defers: bool = True) -> None:
        with link.as_sqlalchemy():
            link.send("SET CONSTRAINTS ALL IMMEDIATE", *deferring * then_defers)

    return now if is_exact else None
