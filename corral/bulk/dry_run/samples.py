"""A few changed rows of each table, each from its first value to its last."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import Connection, column, inspect, select, table
from sqlalchemy.orm import Mapper, Session
from sqlalchemy.sql import quoted_name

from corral.db.rows.access import Rows, as_keys
from corral.db.rows.writes import VERBS, Counts
from corral.engine.transaction import Transaction
from corral.store import changes

_SHOWN = "corral samples"

Values = dict[str, Any]


def show(transaction: Transaction, samples: dict[str, list[dict[str, Any]]]) -> None:
    """Adds to the dry run's report some changes that do not pass through the ORM's flush."""
    transaction.session.info[_SHOWN] = samples


@dataclass(frozen=True)
class Sample:
    change: str
    key: tuple[Any, ...]
    before: Values
    after: Values
    mapper: Mapper[Any] | None = None
    """The mapper whose attributes the values are. Without one, they are the table's columns."""

    def then(self, later: Sample) -> Sample | None:
        """Both changes of the row as one. None if it was inserted and then deleted."""
        if later.change == "inserted":
            is_back = self.change == "deleted"
            return replace(later, change="changed", before=self.before) if is_back else later
        if self.change == "inserted" and later.change == "deleted":
            return None
        before = {} if self.change == "inserted" else later.before | self.before
        if later.change == "deleted":
            return replace(later, before=before)
        return replace(self, before=before, after=self.after | later.after)


Place = tuple[str, str]
"""A table's name, and the text of a key."""


class Samples:
    def __init__(self, earlier: Samples | None = None) -> None:
        self._tables: dict[str, dict[str, Sample]] = (
            {name: dict(its) for name, its in earlier._tables.items()} if earlier else {}
        )

    def note_flush(self, session: Session, _: object) -> None:
        groups = {"inserted": session.new, "changed": session.dirty, "deleted": session.deleted}
        for change, rows in groups.items():
            for row in rows:
                state = inspect(row)
                mapper, name = state.mapper, state.mapper.local_table.name
                key = tuple(state.identity or mapper.primary_key_from_instance(row))
                if self._has_room(name, key) and any(sides := _sides(state, change)):
                    self._add(name, Sample(change, key, *sides, mapper))

    def note_shown(self, session: Session) -> None:
        for name, rows in session.info.pop(_SHOWN, {}).items():
            for row in rows:
                if self._has_room(name, key := tuple(row["key"])):
                    self._add(name, Sample(row["change"], key, row["before"], row["after"]))

    def _has_room(self, name: str, key: tuple[Any, ...]) -> bool:
        kept = self._tables.setdefault(name, {})
        return len(kept) < changes.SAMPLE or repr(key) in kept

    def _add(self, name: str, sample: Sample) -> None:
        kept, key = self._tables[name], repr(sample.key)
        if both := kept[key].then(sample) if key in kept else sample:
            kept[key] = both
        else:
            del kept[key]

    def __bool__(self) -> bool:
        return any(self._tables.values())

    def read(self, connection: Connection, rows: Rows) -> dict[Place, Values | None]:
        """What the database holds now, or None where it has no such row.

        `connection` is the app's. A row that can't be looked up by its key is left out.
        """
        found: dict[Place, Values | None] = {}
        for name, kept in self._tables.items():
            for key, sample in kept.items():
                names = list(sample.before | sample.after)
                if sample.mapper and not _moves(sample, sample.mapper):
                    found[name, key] = _read_mapped(connection, sample.mapper, sample.key, names)
                elif not sample.mapper and sample.change == "changed":
                    found[name, key] = _read_columns(rows, name, sample.key, names)
        return found

    def confirm(
        self, first: dict[Place, Values | None], last: dict[Place, Values | None], counts: Counts
    ) -> None:
        """Replaces the samples' values with those read before and after, as triggers left them."""
        for name, key in first.keys() & last.keys():
            kept, before, after = self._tables[name], first[name, key], last[name, key]
            sample, (inserted, _, deleted) = kept[key], counts.get(name, (0, 0, 0))
            if before is not None and after is not None:
                kept[key] = replace(sample, change="changed", before=before, after=after)
                if before == after and sample.mapper:  # It was rolled back, or changed back.
                    del kept[key]
            elif after is not None and inserted:
                kept[key] = replace(sample, change="inserted", before={}, after=after)
            elif before is not None and deleted:
                kept[key] = replace(sample, change="deleted", before=before, after={})
            elif before is None and after is None and sample.change == "inserted":
                del kept[key]

    def report(self, counts: Counts) -> dict[str, dict[str, Any]]:
        return {
            name: {
                **dict(zip(VERBS, its, strict=True)),
                "sample": [
                    changes.plain_sample(vars(each)) for each in self._tables.get(name, {}).values()
                ],
            }
            for name, its in counts.items()
            if any(its)
        }


def _sides(state: Any, change: str) -> tuple[Values, Values]:
    before, after = {}, {}
    for name in state.mapper.column_attrs.keys():  # noqa: SIM118 (it iterates over values)
        added, unchanged, deleted = state.attrs[name].history
        former = [*deleted, *unchanged] if change == "deleted" else deleted
        if former:
            before[name] = former[0]
        if added and change != "deleted":
            after[name] = added[0]
    plain = changes.plain_sample({"change": change, "key": (), "before": before, "after": after})
    return plain["before"], plain["after"]


def _moves(sample: Sample, mapper: Mapper[Any]) -> bool:
    """Whether the row's primary key has changed."""
    key = {mapper.get_property_by_column(each).key for each in mapper.primary_key}
    return sample.change == "changed" and not sample.before.keys().isdisjoint(key)


def _read_mapped(
    connection: Connection, mapper: Mapper[Any], key: tuple[Any, ...], names: list[str]
) -> Values | None:
    columns = (mapper.column_attrs[name].columns[0] for name in names)
    query = select(*columns).select_from(mapper.persist_selectable)
    is_it = (each == value for each, value in zip(mapper.primary_key, key, strict=True))
    row = connection.execute(query.where(*is_it)).first()
    return None if row is None else dict(zip(names, row, strict=True))


def _read_columns(rows: Rows, name: str, key: tuple[Any, ...], names: list[str]) -> Values | None:
    if (shape := rows.catalog.named(name)) is None:
        return None
    columns: list[Any] = [column(quoted_name(each, True)) for each in shape.columns]
    clause = table(quoted_name(shape.bare_name, True), *columns, schema=shape.schema)
    keys = as_keys(shape, [key if len(key) > 1 else key[0]])
    query = select(
        *(rows.listed(clause.c[each], shape.columns[each]).label(None) for each in names)
    )
    is_it = rows.among(shape, [clause.c[each] for each in shape.key], keys)
    row = rows.connection.execute(query.where(is_it)).first()
    return None if row is None else dict(zip(names, row, strict=True))
