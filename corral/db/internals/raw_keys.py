"""Reads the keys of an ORM select's rows without building their objects, which takes longer."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from sqlalchemy import ChunkedIteratorResult, CursorResult, Result
from sqlalchemy.exc import InvalidRequestError
from sqlalchemy.orm import Mapper


def raw_keys(
    result: Result[Any], mapper: Mapper[Any], size: int
) -> Iterator[list[tuple[Any, ...]]] | None:
    """The identities of the objects that `result` would give, `size` rows at a time.

    None unless its SQL, as the app's hooks have left it, selects the plain class of `mapper`.
    """
    raw = result.raw if isinstance(result, ChunkedIteratorResult) else None
    if not isinstance(raw, CursorResult) or raw._soft_closed:  # Its rows have been read already.
        return None
    if mapper.polymorphic_on is not None or mapper.inherits or mapper.with_polymorphic:
        return None
    state: Any = getattr(raw.context.compiled, "compile_state", None)
    if not type(state).__name__.endswith("ORMSelectCompileState"):
        return None
    entities = [(type(each).__name__, each.entity_zero) for each in state._entities]
    if entities != [("_MapperEntity", mapper)]:
        return None
    if state.compound_eager_adapter or state._from_obj_alias:  # The columns are a subquery's.
        return None
    try:
        rows = raw.columns(*mapper.primary_key)
    except InvalidRequestError:
        return None
    is_missing = set.issubset if not mapper.allow_partial_pks else set.issuperset
    return (
        [key for key in map(tuple, some) if None not in key or not is_missing({None}, key)]
        for some in rows.partitions(size)
    )
