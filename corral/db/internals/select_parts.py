"""Reads and replaces the parts of a select for which SQLAlchemy has no public name."""

from __future__ import annotations

import copy
import operator
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

from sqlalchemy import ChunkedIteratorResult, ClauseElement, Result, Select, select
from sqlalchemy.orm import LoaderCriteriaOption, UserDefinedOption
from sqlalchemy.sql import visitors

S = TypeVar("S", bound=ClauseElement)

_SIMPLE = {
    *("_raw_columns", "_label_style", "_propagate_attrs", "_params", "dialect_options"),
    *("_where_criteria", "_order_by_clauses", "_for_update_arg"),
    *("_limit_clause", "_offset_clause", "_fetch_clause", "_fetch_clause_options"),
}


def is_simple(query: Select[Any]) -> bool:
    """Whether it has only columns, a WHERE, an order, limits and locks.

    A part that a later SQLAlchemy adds makes a select not simple.
    """
    others, blank = (name for name, _ in query._traverse_internals if name not in _SIMPLE), select()
    pairs = ((getattr(query, name), getattr(blank, name)) for name in others)
    return all(ours is theirs or (isinstance(ours, tuple) and not ours) for ours, theirs in pairs)


def gained_only_criteria(query: Select[Any], result: Result[Any]) -> bool:
    """Whether `result` is that of `query`, to which hooks have at most added conditions."""
    sent: Any = getattr(
        getattr(getattr(result, "raw", None), "context", None), "invoked_statement", None
    )
    if type(sent) is not type(query):
        return False
    for name, _ in query._traverse_internals:
        ours, theirs = getattr(query, name), getattr(sent, name)
        if name in ("_where_criteria", "_with_options"):
            if len(theirs) < len(ours) or not all(map(operator.is_, ours, theirs)):
                return False
        elif ours is not theirs and not (name == "dialect_options" and ours == theirs):
            return False
    added = sent._with_options[len(query._with_options) :]
    return all(isinstance(each, LoaderCriteriaOption | UserDefinedOption) for each in added)


def is_limited(query: Select[Any]) -> bool:
    return query._has_row_limiting_clause


def order(query: Select[Any]) -> Sequence[Any]:
    return query._order_by_clauses


def groups(query: Select[Any]) -> Sequence[Any] | None:
    """The GROUP BY's terms, or None if the select has neither that nor a HAVING."""
    return query._group_by_clauses if query._group_by_clauses or query._having_criteria else None


def suffixes(query: Select[Any]) -> list[str]:
    return [str(suffix) for suffix, _ in query._suffixes]


def needs_its_select(option: Any) -> bool:
    """Whether a loader option reads from the select's joins, as `contains_eager` does."""
    return any(
        "eager_from_alias" in load.local_opts or ("query_expression", True) in (load.strategy or ())
        for load in getattr(option, "context", ())
    )


def _replaced(query: Select[Any], **parts: Any) -> Select[Any]:
    query = query._generate()
    vars(query).update(parts)
    return query


def without_groups(query: Select[Any]) -> Select[Any]:
    return _replaced(query, _group_by_clauses=(), _having_criteria=())


def without_limits(query: Select[Any]) -> Select[Any]:
    return _replaced(query.limit(None).offset(None), _suffixes=())


def without_locks(query: S) -> S:
    """`query` with no FOR UPDATE or FOR SHARE, in its subqueries either."""
    locking = [each for each in visitors.iterate(query) if _lock(each) is not None]
    if not locking:
        return query
    if isinstance(query, Select) and len(locking) == 1 and locking[0] is query:
        return _replaced(query, _for_update_arg=None)  # type: ignore[return-value]

    def unlock(each: Any) -> None:
        each._for_update_arg = None

    kept = {"stop_on": getattr(query, "_with_options", ())}
    return visitors.cloned_traverse(query, kept, {"select": unlock, "compound_select": unlock})


def with_lock_of(query: Select[Any], source: Select[Any], of: Any = None) -> Select[Any]:
    """`query` with the FOR UPDATE or FOR SHARE of `source`, but without SKIP LOCKED."""
    if (lock := _lock(source)) is None:
        return query
    if of is not None:
        return query.with_for_update(
            nowait=lock.nowait, read=lock.read, key_share=lock.key_share, of=of
        )
    lock = copy.copy(lock)
    lock.skip_locked = False
    return _replaced(query, _for_update_arg=lock)


def _lock(element: Any) -> Any:
    return vars(element).get("_for_update_arg") if hasattr(element, "__dict__") else None


def bound_values(query: Select[Any]) -> dict[str, Any]:
    """What `params()` was given. Before SQLAlchemy 2.1, that is put into the clauses instead."""
    return dict(getattr(query, "_params", {}))


def objects(result: Result[Any], size: int) -> Iterator[Sequence[Any]]:
    """The objects of an ORM result, `size` rows at a time, though it has joined eager loads.

    SQLAlchemy refuses to stream those, because their collections come out incomplete.
    """
    if not isinstance(result, ChunkedIteratorResult):  # a hook has made a result of its own
        return result.unique().scalars().partitions(size)
    chunks: Iterator[Sequence[Any]] = result.chunks(size)
    if result._source_supports_scalars:
        return chunks
    return ([row[0] for row in chunk] for chunk in chunks)
