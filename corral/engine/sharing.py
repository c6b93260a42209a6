"""Says when calls that share a transaction are known to get what they would get alone.

The rules read the SQL that was really sent, and ask the catalog about the names in it. So they
hold for hooks, defaults and raw SQL as they do for the ORM. Whatever is in doubt counts as unsafe.
A cause is given in words that complete "because of".
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable

from sqlalchemy.orm import Session

from corral.db import sql_text
from corral.db.catalog import Facts, Schema, Trigger
from corral.db.internals import hooks
from corral.values import kinds

_AT_THE_END = frozenset(
    {"before_commit", "after_commit", "after_transaction_create", "after_transaction_end", "commit"}
)


def is_immutable(values: Iterable[object]) -> bool:
    return all(each is None or kinds.name_of(type(each)) for each in values)


def obstacle(session: Session, schema: Schema, opening: Collection[str]) -> str | None:
    """Why several calls may not share one BEGIN and one COMMIT.

    `opening` is the SQL that the app's listeners and `around` sent as the transaction began.
    """
    if hooks.is_customised(session):
        return "a session class that overrides SQLAlchemy's methods"
    events = [*hooks.listeners(session), *hooks.listeners(session.connection())]
    if event := next(filter(_AT_THE_END.__contains__, events), None):
        return f"a listener for `{event}`"
    if not is_immutable(session.info.values()):
        return "a mutable value in `session.info`"
    if any(map(sql_text.may_write, [*opening, *(each.code for each in reached(schema, opening))])):
        return "SQL that writes as each transaction begins"
    return None


def leftover(schema: Schema, sent: Collection[str]) -> str | None:
    """What in `sent` may leave state other than rows, such as a setting, for the next call."""
    return _first(_leftover, schema, sent)


def _leftover(schema: Schema, sql: str) -> str | None:
    if not sql_text.is_ordinary(sql) or sql_text.may_last(sql):
        return "SQL that may set or read the state of its transaction"
    for each in reached(schema, [sql]):
        if each.lasts or sql_text.may_last(each.code):
            what = "table" if each.is_table else "function"
            return f"the {what} `{each.name}`, which may set or read the state of its transaction"
    return None


def deferring(schema: Schema, sent: Collection[str]) -> str | None:
    """A table on which `sent` may have left a constraint or a trigger for the commit."""
    return _first(_deferring, schema, sent)


def _deferring(schema: Schema, sql: str) -> str | None:
    found = reached(schema, [sql])
    if not any(map(sql_text.may_write, [sql, *(e.code for e in found if not e.is_table)])):
        return None
    if (write := sql_text.write(sql)) and write.verb == "UPDATE":
        facts = _inert_table(schema, write.table) if _calls_nothing(schema, write.calls) else []
        if facts and not any(write.assigned & (each.keys | each.unique) for each in facts):
            return None
    return next((each.name for each in found if each.defers), None)


def defers_twice(schema: Schema, sent: Collection[str]) -> bool:
    """Whether a deferred trigger may fire another, which an early check would run too soon."""
    return _first(_deferred_twice, schema, sent) is not None


def _deferred_twice(schema: Schema, sql: str) -> str | None:
    codes = [each.code for each in deferred_triggers(schema, [sql])]
    return next((each.name for each in deferred_triggers(schema, codes)), None)


def deferred_triggers(schema: Schema, sent: Collection[str]) -> list[Trigger]:
    return [its for each in reached(schema, sent) for its in each.triggers if its.is_deferred]


def _first(
    judge: Callable[[Schema, str], str | None], schema: Schema, sent: Collection[str]
) -> str | None:
    """The first answer for any of `sent`. Each is remembered while the schema stays as it is."""
    for sql in sent:
        if (verdict := schema.verdicts.get((judge, sql))) is None:
            verdict = schema.verdicts[judge, sql] = judge(schema, sql) or ""
        if verdict:
            return str(verdict)
    return None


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


def reached(schema: Schema, sent: Iterable[str]) -> list[Facts]:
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
    behind = reached(schema, (each.code for each in functions))
    return not (
        any(map(sql_text.may_last, names))
        or any(each.acts or each.is_table for each in (*functions, *behind))
    )
