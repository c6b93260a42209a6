"""A select as a list: the keys of its mapped rows, or copies of its columns."""

from __future__ import annotations

import contextlib
import itertools
import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from sqlalchemy import Select, event, false, inspect, select
from sqlalchemy.orm import Mapper, ORMExecuteState, Session
from sqlalchemy.orm.attributes import instance_state

from corral.db.internals import hooks
from corral.db.internals import select_parts as parts
from corral.db.internals.raw_keys import raw_keys
from corral.db.shortcuts.key_lists import among
from corral.model.errors import InvalidInput
from corral.model.pages import Page
from corral.sources import columns
from corral.sources import select_shape as shape
from corral.sources.loader import Key, Loader
from corral.store.pages import ITEMS
from corral.values import keys, zones


def check(query: object) -> type | None:
    """Refuses a statement that can't be a list. Gives its mapped class, if it selects one."""
    entity = shape.entity_of(query)
    return None if entity is None else inspect(entity).mapper.class_


def pages(query: Any, session: Session, item_type: Any, task: str, recheck: bool) -> Iterator[Page]:
    """What `session` gets from `query`, taken without its locks. A mapped row comes only once."""
    entity, query = shape.entity_of(query), parts.without_locks(query)
    if entity is None:
        yield from columns.pages(query, session, item_type, task)
        return
    mapper = inspect(entity).mapper
    if _keys_suffice(query, entity, session):
        found, loader = _keys_only(query, mapper, session), None
    else:
        identities = _identities(query, mapper, session)
        if not keys.always_found(mapper, session.connection().dialect):
            identities = _with_merged_rows(identities, Loader(query, entity, True), session)
        found, loader = _once_each(identities), Loader(query, entity, recheck)
    for some in found:
        page = keys.page_of(mapper, some)
        if not keys.always_found(mapper, session.connection().dialect):
            page.errors = _lost_keys(session, mapper, page, some)
        if loader and "0" not in page.errors and loader.one(session, tuple(some[0])) is None:
            raise InvalidInput(
                f"The select of {task} gives the row with the key {keys.shown(some[0])}, but not "
                "when it is asked for that row alone, so rows would be skipped wrongly. "
                "Set recheck=False, or select the rows' keys."
            )
        yield page


def _keys_suffice(query: Select[Any], entity: Any, session: Session) -> bool:
    """Whether a select of the keys alone is known to find the same rows."""
    mapper = inspect(entity).mapper
    return (
        shape.is_plain(query, entity)
        and shape.has_plain_order(query, mapper)
        and not (mapper.inherits or mapper.with_polymorphic or parts.is_limited(query))
        and not hooks.may_change_selects(session)
    )


def _keys_only(query: Select[Any], mapper: Mapper[Any], session: Session) -> Iterator[list[Any]]:
    key = keys.columns(mapper.class_)
    statement = query.with_only_columns(*key).order_by(*key)
    # The session and its row objects would take most of the time, and add nothing here.
    session.flush()
    found = session.connection().execute(statement, execution_options={"yield_per": 10 * ITEMS})
    chunks: Iterator[Sequence[Any]] = (
        found.partitions(ITEMS)
        if len(key) > 1
        else (list(zip(values)) for values in found.scalars().partitions(ITEMS))
    )
    # Python calls some keys equal that the database tells apart, such as times in a repeated hour.
    if parts.order(query) or not keys.always_found(mapper, session.connection().dialect):
        yield from _once_each(chunks)
        return
    last: Any = None  # a mapped view may repeat a key, and in this order the repeats are neighbours
    for part in chunks:
        distinct = dict.fromkeys(part)
        distinct.pop(last, None)
        last = part[-1]
        if distinct:
            yield list(distinct)


def _identities(query: Select[Any], mapper: Mapper[Any], session: Session) -> Iterator[list[Key]]:
    def skip_eager_load(state: ORMExecuteState) -> None:
        if reading and state.is_relationship_load and state.lazy_loaded_from is None:
            state.statement = state.statement.where(false())  # type: ignore[attr-defined]

    result = session.execute(query, execution_options={"stream_results": True})
    is_exact = keys.always_found(mapper, session.connection().dialect)
    if is_exact and (stored := raw_keys(result, mapper, ITEMS)) is not None:
        yield from stored
        return
    chunks, reading = parts.objects(result, ITEMS), False
    kind = mapper.identity_key_from_primary_key(())[0]
    event.listen(session, "do_orm_execute", skip_eager_load)
    while True:
        reading = True  # subqueryload would otherwise read the whole list's related rows at once
        rows = next(chunks, None)
        reading = False
        if rows is None:
            return
        found: list[Any] = [instance_state(row).key for row in rows if row is not None]
        if any(each[0] is not kind for each in found):
            raise InvalidInput(
                f"The subclasses of {mapper.class_.__name__} have concrete tables, so a key does "
                "not name one row. Run over each subclass by itself."
            )
        yield [each[1] for each in found]


def _with_merged_rows(
    found: Iterable[list[Key]], loader: Loader, session: Session
) -> Iterator[list[Key]]:
    """Adds rows that the session merged, as their keys are equal times in a repeated DST hour.

    The session then gives one object twice. So does a join, and only the database can tell which.
    """
    seen: set[Key] = set()
    for some in found:
        whole = []
        for key in some:
            _, *others = itertools.product(*map(zones.readings, key))
            whole.append(key)
            if others and key in seen:
                whole += (each for each in others if loader.one(session, each) is not None)
            elif others:
                seen.add(key)
        yield whole


def _once_each(found: Iterable[Sequence[Any]]) -> Iterator[list[Any]]:
    """Full pages of keys with no repeats. A temporary file holds those already seen."""
    page: list[Any] = []
    with contextlib.closing(sqlite3.connect("")) as seen:
        seen.execute("CREATE TABLE seen (key PRIMARY KEY) WITHOUT ROWID")
        add = "INSERT OR IGNORE INTO seen SELECT value FROM json_each(?) RETURNING key"
        for some in found:
            named = {key[0] if _is_number(key) else keys.name(key): key for key in some}
            new = {name for (name,) in seen.execute(add, [json.dumps(list(named))])}
            page += (key for name, key in named.items() if name in new)
            while len(page) >= ITEMS:
                yield page[:ITEMS]
                del page[:ITEMS]
    if page:
        yield page


def _is_number(key: Sequence[Any]) -> bool:
    """Whether SQLite can hold it as an integer, which is quicker than its name."""
    return len(key) == 1 and type(key[0]) is int and key[0].bit_length() < 64


def _lost_keys(
    session: Session, mapper: Mapper[Any], page: Page, listed: Sequence[Any]
) -> dict[str, str]:
    """An error for each key that does not find its row, which would later look like a gone one."""
    connection, key = session.connection(), mapper.primary_key
    condition, values = among(connection.dialect, key, keys.keys_of(mapper, page, page.items))
    found = {keys.name(row) for row in connection.execute(select(*key).where(condition), values)}
    return {
        str(index): f"The {mapper.class_.__name__} with the key {keys.shown(each)} exists, but "
        "that key does not find it: it is stored in another form than its column's type writes, "
        "as SQLite's CURRENT_TIMESTAMP is. Mend the type or the stored keys, and start a new run."
        for index, each in enumerate(listed)
        if keys.name(each) not in found
    }
