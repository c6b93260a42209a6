"""A `select(Model)` as a list: its keys when the run takes it, and each row in its turn."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import (
    BigInteger,
    Integer,
    Select,
    any_,
    bindparam,
    cast,
    func,
    inspect,
    select,
    tuple_,
)
from sqlalchemy.orm import Session, aliased
from sqlalchemy.types import ARRAY, NullType

from corral.db.shortcuts.set_based import array
from corral.model.errors import InvalidInput
from corral.store import pages
from corral.values import keys

_EAGER = ("joined", "selectin", "subquery", "immediate", False)


class Rows:
    def __init__(self, query: object) -> None:
        described = query.column_descriptions if isinstance(query, Select) else []
        if len(described) != 1 or described[0]["expr"] is not described[0].get("entity"):
            raise InvalidInput(
                "over needs a select of one whole mapped class, as in select(Account).where(...). "
                "It may have joins, an order and a limit. For a union or for columns, write "
                "select(Account).where(Account.id.in_(...)), or give an iterable."
            )
        assert isinstance(query, Select)
        self._query: Select[Any] = query
        self._entity = described[0]["entity"]
        self.mapper = inspect(self._entity).mapper
        self._key = [getattr(self._entity, name) for name in keys.attributes(self.mapper)]
        self.loads_others = bool(query._with_options) or any(
            relationship.lazy in _EAGER
            for mapper in self.mapper.self_and_descendants
            for relationship in mapper.relationships
        )

    def pages(self, session: Session) -> Iterator[pages.Page]:
        found = session.execute(self._keys(), execution_options={"yield_per": 10 * pages.ITEMS})
        for part in found.partitions(pages.ITEMS):
            yield keys.page_of(self.mapper, part)

    def _keys(self) -> Select[Any]:
        """Each key once, in the select's order. Ties go by key, so that a limit is repeatable."""
        query = self._query.order_by(*self._key)
        if query.get_final_froms() == [self.mapper.local_table] and not query._distinct:
            return query.with_only_columns(*self._key)
        if query._limit_clause is None:
            query = query.limit(2**31 - 1)  # or the database may drop a subquery's order
        rows = aliased(self._entity, query.subquery())
        key = [getattr(rows, name) for name in keys.attributes(self.mapper)]
        labelled = (column.label(f"k{place}") for place, column in enumerate(key))
        *key, place = select(*labelled, func.row_number().over().label("place")).subquery().c
        return select(*key).group_by(*key).order_by(func.min(place))

    def loader(self, recheck: bool, postgres: bool) -> Loader:
        if recheck:
            query = self._query.limit(None).offset(None).order_by(None)
        else:
            query = select(self._entity).options(*self._query._with_options)
        return Loader(query, self._key, postgres)


class Loader:
    """Statements that are built once, since building one costs more than running it."""

    def __init__(self, query: Select[Any], key: Sequence[Any], postgres: bool) -> None:
        self._one = query.where(*(each == bindparam(f"corral_{at}") for at, each in enumerate(key)))
        self._composite = len(key) > 1
        self._as_array = postgres and not self._composite and isinstance(key[0].type, Integer)
        if self._as_array:
            wanted = cast(bindparam("corral_keys", type_=NullType()), ARRAY(BigInteger))
            self._many = query.where(key[0] == any_(wanted))
        else:
            column = tuple_(*key) if self._composite else key[0]
            self._many = query.where(column.in_(bindparam("corral_keys", expanding=True)))

    def one(self, session: Session, key: tuple[Any, ...]) -> Any:
        values = {f"corral_{at}": value for at, value in enumerate(key)}
        found = session.execute(self._one, values).unique().all()
        return found[0][0] if found else None

    def many(self, session: Session, wanted: Sequence[tuple[Any, ...]]) -> Sequence[Any]:
        values: Any = wanted if self._composite else [key for (key,) in wanted]
        values = array(values) if self._as_array else values
        return session.scalars(self._many, {"corral_keys": values}).unique().all()
