"""Says when calls that share a transaction are known to get what they would get alone.

The rules read the SQL that was really sent, and ask the catalog about the names in it. So they
hold for hooks, defaults and raw SQL as they do for the ORM. Whatever is in doubt counts as unsafe.
A cause is given in words that complete "because of".
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable
from typing import TypeVar

from sqlalchemy.orm import Session

from corral.db import sql_text
from corral.db.catalog import Facts, Schema
from corral.db.internals import hooks
from corral.values import kinds

T = TypeVar("T")

_RUNS = re.compile(r'(?<!INSERT INTO )\bcorral_(runs|data"?\."?runs)\b(?!\.)', re.IGNORECASE)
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
    if session.identity_map:
        return "objects that are loaded as each transaction begins"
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


def reads_runs(schema: Schema, sent: Collection[str]) -> bool:
    """Whether `sent` could see that earlier jobs have no receipts yet. A start only inserts."""
    return _first(_reading_runs, schema, sent) is not None


def _reading_runs(schema: Schema, sql: str) -> str | None:
    codes = [sql, *(each.code for each in reached(schema, [sql]))]
    return next(filter(_RUNS.search, codes), None)


def read_by(schema: Schema, sent: Collection[str]) -> set[str]:
    """The tables, in lower case, that `sent` may read."""
    return {name for sql in sent for name in _remembered(_read_by, schema, sql)}


def _read_by(schema: Schema, sql: str) -> frozenset[str]:
    codes = with_its_calls(schema, sql)
    return frozenset(each.name.lower() for code in codes for each in _tables_in(schema, code))


def written_by(schema: Schema, sent: Collection[str]) -> set[str]:
    """The tables, in lower case, that `sent` may write, through triggers and cascades too."""
    return {name for sql in sent for name in _remembered(_written_by, schema, sql)}


def _written_by(schema: Schema, sql: str) -> frozenset[str]:
    found: set[Facts] = set()
    todo = [sql]
    while todo:
        for code in filter(sql_text.may_write, with_its_calls(schema, todo.pop())):
            write = sql_text.write(code)
            tables = schema.named([write.table]) if write else _tables_in(schema, code)
            for each in set(tables) - found:
                found.add(each)
                todo += [each.code, *(f'DELETE FROM "{name}" ' for name in each.followers)]
    return frozenset(each.name.lower() for each in found)


def _tables_in(schema: Schema, sql: str) -> list[Facts]:
    names = {name for code in sql_text.readings(sql) for name in sql_text.names(code.with_names)}
    return [each for each in schema.named(names) if each.is_table]


def deferring(schema: Schema, sent: Collection[str]) -> str | None:
    """A table on which `sent` may have left a constraint or a trigger for the commit."""
    return _first(_deferring, schema, sent)


def _deferring(schema: Schema, sql: str) -> str | None:
    if not any(map(sql_text.may_write, with_its_calls(schema, sql))):
        return None
    if (write := sql_text.write(sql)) and write.verb == "UPDATE":
        facts = inert_table(schema, write.table) if calls_nothing(schema, write.calls) else []
        if facts and not any(write.assigned & (each.keys | each.unique) for each in facts):
            return None
    return next((each.name for each in reached(schema, [sql]) if each.defers), None)


def defers_twice(schema: Schema, sent: Collection[str]) -> bool:
    """Whether a deferred trigger may defer a further check, which an early one makes too soon."""
    return _first(_deferred_twice, schema, sent) is not None


def _deferred_twice(schema: Schema, sql: str) -> str | None:
    triggers = (its for each in reached(schema, [sql]) for its in each.triggers)
    return deferring(schema, [each.code for each in triggers if each.is_deferred])


def _first(
    judge: Callable[[Schema, str], str | None], schema: Schema, sent: Collection[str]
) -> str | None:
    for sql in sent:
        if verdict := _remembered(judge, schema, sql):
            return verdict
    return None


def _remembered(judge: Callable[[Schema, str], T], schema: Schema, sql: str) -> T:
    """What `judge` says of `sql`, which holds while the schema stays as it is."""
    if (judge, sql) not in schema.verdicts:
        schema.verdicts[judge, sql] = judge(schema, sql)
    verdict: T = schema.verdicts[judge, sql]
    return verdict


def reached(schema: Schema, sent: Iterable[str]) -> list[Facts]:
    return schema.reached({name for sql in sent for name in sql_text.names(sql)})


def with_its_calls(schema: Schema, sql: str) -> list[str]:
    """`sql`, and the functions, views and policies that it may run without writing a row."""
    found, seen = [sql], set[str]()
    for code in found:
        new = sql_text.names(code) - seen
        seen |= new
        found += [each.when_read for each in schema.named(new)]
    return found


def inert_table(schema: Schema, name: str) -> list[Facts]:
    """A table's facts, if using one of its rows involves no other row. Otherwise, none."""
    facts = [each for each in schema.named([name]) if each.is_table]
    codes = [each.code for each in facts]
    inert = not any(each.acts for each in facts) and all(
        not sql_text.selects(code) and calls_nothing(schema, sql_text.calls(code)) for code in codes
    )
    return facts if inert else []


def calls_nothing(schema: Schema, names: Collection[str]) -> bool:
    """Whether the functions of these names are sure to look only at their arguments."""
    functions = [each for each in schema.named(names) if not each.is_table]
    behind = reached(schema, (each.code for each in functions))
    return not (
        any(map(sql_text.may_last, names))
        or any(each.acts or each.is_table for each in (*functions, *behind))
    )
