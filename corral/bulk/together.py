"""Says when items' writes do the same in any order, so that one flush can serve them all."""

from __future__ import annotations

from collections.abc import Collection

from corral.db import sql_text
from corral.db.catalog import Schema
from corral.engine.sharing import calls_nothing, inert_table


def why_order_matters(schema: Schema, sent: Collection[str], missed: Collection[str]) -> str | None:
    """Why the statements of a flush might have done something else in another order.

    `missed` are the tables in which the load looked for a row in vain.
    """
    verbs: dict[str, set[str]] = {}
    parents: set[str] = set()
    for write in map(sql_text.write, sent):
        if write is None or not calls_nothing(schema, write.calls):
            return "a flush that reads other rows"
        if not (facts := inert_table(schema, write.table)):
            return why_not_inert(schema, write.table)
        if any(each.unique & write.assigned for each in facts):  # One may free another's value.
            return f"a change to a unique column of `{write.table}`"
        if write.verb == "DELETE" and any(each.followers for each in facts):
            return f"a cascade from `{write.table}`"
        verbs.setdefault(write.table.lower(), set()).add(write.verb)
        parents.update(*(each.parents for each in facts))
    lacking = {table.lower() for table in missed}
    for table, done in verbs.items():
        if (
            {"INSERT", "DELETE"} <= done
            or (table in parents and done != {"UPDATE"})
            or (table in lacking and "INSERT" in done)
        ):
            return f"rows of `{table}` that one item adds or deletes and another may need"
    return None


def why_not_inert(schema: Schema, table: str) -> str:
    facts = schema.named([table])
    if any(each.triggers for each in facts):
        return f"the triggers on `{table}`"
    what = "row security" if any(each.policies for each in facts) else "a rule, default or check"
    return f"{what} on `{table}`"
