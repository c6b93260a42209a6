"""Says when items' writes do the same in any order, so that one flush can serve them all."""

from __future__ import annotations

from collections.abc import Collection

from corral.db import sql_text
from corral.db.catalog import Schema
from corral.engine.sharing import calls_nothing, inert_table


def flushed_independently(schema: Schema, sent: Collection[str], missed: Collection[str]) -> bool:
    """Whether the statements of a flush would have done the same in any order.

    `missed` are the tables in which the load looked for a row in vain.
    """
    verbs: dict[str, set[str]] = {}
    parents: set[str] = set()
    for write in map(sql_text.write, sent):
        if write is None or not calls_nothing(schema, write.calls):
            return False
        facts = inert_table(schema, write.table)
        if not facts or any(each.unique & write.assigned for each in facts):
            return False  # one item may take the value that another gives up
        if write.verb == "DELETE" and any(each.followers for each in facts):
            return False
        verbs.setdefault(write.table.lower(), set()).add(write.verb)
        parents.update(*(each.parents for each in facts))
    lacking = {table.lower() for table in missed}
    return not any(
        {"INSERT", "DELETE"} <= done
        or (table in parents and done != {"UPDATE"})  # one item's row may point at another's
        or (table in lacking and "INSERT" in done)
        for table, done in verbs.items()
    )


def why_order_matters(schema: Schema, tables: Collection[str]) -> str:
    facts = [each for each in schema.named(sorted(tables)) if each.is_table]
    causes = [
        *(f"the triggers on `{each.name}`" for each in facts if each.triggers),
        *(f"a cascade from `{each.name}`" for each in facts if each.followers),
        *(f"row security on `{each.name}`" for each in facts if each.policies),
    ]
    return causes[0] if causes else "writes whose order may matter"
