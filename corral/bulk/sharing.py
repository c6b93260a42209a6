"""Says when items that share a transaction are known to get what they would get alone.

The rules read the SQL that was really sent, and ask the catalog about the names in it. So they
hold for hooks, defaults and raw SQL as they do for the ORM. Whatever is in doubt counts as unsafe.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable

from sqlalchemy.orm import Session

from corral.db import sql_text
from corral.db.catalog import Facts, Schema
from corral.db.internals import hooks
from corral.values import kinds

_AT_THE_END = frozenset(
    {"before_commit", "after_commit", "after_transaction_create", "after_transaction_end"}
)


def is_immutable(values: Iterable[object]) -> bool:
    return all(each is None or kinds.name_of(type(each)) for each in values)


def may_share(session: Session, schema: Schema, opening: Collection[str]) -> bool:
    """Whether several items may share one BEGIN and one COMMIT.

    `opening` is the SQL that the app's listeners and `around` sent as the transaction began.
    """
    code = [*opening, *(each.code for each in _reached(schema, opening))]
    return (
        not hooks.is_customised(session)
        and _AT_THE_END.isdisjoint(hooks.listeners(session))
        and "commit" not in hooks.listeners(session.connection())
        and is_immutable(session.info.values())
        and not any(map(sql_text.may_write, code))
    )


def leaves_something(schema: Schema, sent: Collection[str], *, defers: bool = True) -> bool:
    """Whether `sent` may leave state other than rows, such as a setting, for the next item.

    Without `defers`, the caller has had the deferred constraints checked.
    """
    return (
        not all(map(sql_text.is_ordinary, sent))
        or any(map(sql_text.may_last, sent))
        or any(
            (each.lasts and (defers or not each.is_table)) or sql_text.may_last(each.code)
            for each in _reached(schema, sent)
        )
    )


def may_load_ahead(session: Session, schema: Schema, tables: Iterable[str]) -> bool:
    """Whether items may be loaded from `tables` at once, and be in one session together."""
    return hooks.listeners(session).keys() <= {"after_begin"} and all(
        _inert_table(schema, table) for table in tables
    )


def loaded_independently(schema: Schema, sent: Collection[str]) -> bool:
    """Whether the one statement of a load looked at nothing but each row's own columns."""
    sql, *others = sent
    return not others and sql_text.selects(sql) == 1 and _calls_nothing(schema, sql_text.calls(sql))


def may_flush_together(session: Session) -> bool:
    return not any(map(hooks.has_flush_listeners, hooks.pending_mappers(session)))


def flushed_independently(schema: Schema, sent: Collection[str], missed: Collection[str]) -> bool:
    """Whether the statements of a flush would have done the same in any order.

    `missed` are the tables in which the load looked for a row in vain.
    """
    verbs: dict[str, set[str]] = {}
    parents: set[str] = set()
    for write in map(sql_text.write, sent):
        if write is None or not _calls_nothing(schema, write.calls):
            return False
        facts = _inert_table(schema, write.table)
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


def _reached(schema: Schema, sent: Iterable[str]) -> list[Facts]:
    return schema.reached({name for sql in sent for name in sql_text.names(sql)})


def _inert_table(schema: Schema, name: str) -> list[Facts]:
    """A table's facts, if using one of its rows involves no other row. Otherwise, none."""
    facts = [each for each in schema.named([name]) if each.is_table]
    codes = [each.code for each in facts]
    inert = not any(each.acts for each in facts) and all(
        not sql_text.selects(code) and _calls_nothing(schema, sql_text.calls(code))
        for code in codes
    )
    return facts if inert else []


def _calls_nothing(schema: Schema, names: Collection[str]) -> bool:
    """Whether the functions of these names are sure to look only at their arguments."""
    functions = [each for each in schema.named(names) if not each.is_table]
    behind = _reached(schema, (each.code for each in functions))
    return not (
        any(map(sql_text.may_last, names))
        or any(each.acts or each.is_table for each in (*functions, *behind))
    )
