"""The statement behind `corral modify`, `delete` and `copy`, made from names and pieces of SQL."""

from __future__ import annotations

import dataclasses
import difflib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import Integer, TableClause, column, delete, insert, select, table, text, update
from sqlalchemy.sql import quoted_name

from corral.bulk.statements import fragments
from corral.bulk.statements.parts import check_key, default_of, refusing
from corral.db.internals.models import model_of
from corral.db.rows.access import Rows
from corral.db.rows.catalog import Catalog, Table, quoted
from corral.model.errors import InvalidInput

Verb = Literal["modify", "delete", "copy"]


@dataclass(frozen=True)
class NoCode:
    verb: Verb
    table: str
    where: str | None = None
    """None stands for all rows."""
    set: tuple[str, ...] = ()
    into: str | None = None

    def statement(self, rows: Rows) -> Any:
        shape = table_named(rows.catalog, self.table)
        source = _clause(shape)
        where = [] if self.where is None else [fragments.expression(rows, self.where, "--where")]
        if self.verb == "delete":
            return delete(source).where(*where)
        if self.verb == "modify":
            new = self._values(rows, shape)
            for name in [name for name, value in new.items() if value is None]:
                has_keyword = rows.HAS_DEFAULT_KEYWORD
                new[name] = text("DEFAULT") if has_keyword else default_of(rows, shape, name)
            return update(source).where(*where).values(new)
        target = table_named(rows.catalog, self.into or "", " To make it, give --create.")
        values = {name: source.c[each] for name, each in _shared_columns(shape, target).items()}
        values |= self._values(rows, target)
        given = {name: value for name, value in values.items() if value is not None}
        if not given:
            raise InvalidInput(f"{shape.name} and {target.name} have no column of the same name.")
        query = select(*given.values()).select_from(source).where(*where)
        return insert(_clause(target)).from_select(list(given), rows.overriding(query))

    def raising_version(self, rows: Rows) -> NoCode:
        """Adds an increment of the model's version column, so that stale saves still conflict."""
        shape = table_named(rows.catalog, self.table)
        version = model_of(rows.catalog, shape).version
        if version is None or not isinstance(version.type, Integer):
            return self
        if not self.set or version.name in self._values(rows, shape):
            return self
        name = quoted(version.name)
        return dataclasses.replace(self, set=(*self.set, f"{name} = coalesce({name}, 0) + 1"))

    def create_target(self, rows: Rows) -> None:
        source, name = table_named(rows.catalog, self.table), self.into or ""
        if _found(rows.catalog, name):
            raise InvalidInput(f"The table {name} exists already. Leave out --create.")
        check_key(source)
        with refusing():
            rows.create_like(source, *fragments.table_name(name))

    def _values(self, rows: Rows, shape: Table) -> dict[str, Any]:
        """The new value of each column in --set. None stands for DEFAULT."""
        values = {}
        pairs = (pair for sql in self.set for pair in fragments.assignments(rows, sql))
        for written, value in pairs:
            if (name := _spelled(written, _visible(shape))) is None:
                hint = _hint(written, _visible(shape), "Its columns")
                raise InvalidInput(f"The table {shape.name} has no column {written}. {hint}")
            if name in values:
                raise InvalidInput(f"--set gives the column {name} twice.")
            values[name] = value
        return values


def table_named(catalog: Catalog, name: str, otherwise: str = "") -> Table:
    found = _found(catalog, name) or catalog.named(_spelled(name, catalog.names()) or name)
    if found is None:
        hint = _hint(name, catalog.names(), "Its tables")
        raise InvalidInput(f"The database has no table {name}. {hint}{otherwise}")
    return found


def _found(catalog: Catalog, name: str) -> Table | None:
    is_quoted = not {'"', "`"}.isdisjoint(name)
    return catalog.named(name) or (catalog.find(*fragments.table_name(name)) if is_quoted else None)


def _shared_columns(source: Table, target: Table) -> dict[str, str]:
    """For each column of `target` that a copy fills, the column of `source` with its name."""
    fillable = (name for name in _visible(target) if not target.columns[name].generated)
    return {name: match for name in fillable if (match := _spelled(name, _visible(source)))}


def left_out(source: Table, target: Table) -> list[str]:
    """The columns of `source` that a copy into `target` loses."""
    return [name for name in _visible(source) if not _spelled(name, _visible(target))]


def _visible(shape: Table) -> list[str]:
    return [name for name, each in shape.columns.items() if not each.hidden]


def _clause(shape: Table) -> TableClause:
    columns: list[Any] = [column(quoted_name(name, True)) for name in _visible(shape)]
    schema = None if shape.name == shape.bare_name else shape.schema
    return table(quoted_name(shape.bare_name, True), *columns, schema=schema)


def _spelled(written: str, names: Iterable[str]) -> str | None:
    """The name that equals `written`, or else the only one that differs just in case."""
    alike = [name for name in names if name.lower() == written.lower()]
    return written if written in alike else alike[0] if len(alike) == 1 else None


def _hint(written: str, names: list[str], all_of_them: str) -> str:
    if close := difflib.get_close_matches(written, names, 1):
        return f"Did you mean {close[0]}?"
    return f"{all_of_them} are: {', '.join(names[:30]) or 'none'}{', …' * (len(names) > 30)}."
