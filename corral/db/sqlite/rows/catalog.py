"""SQLite's catalog, in which names are case-insensitive."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from corral.db import sql_text
from corral.db.rows.catalog import Action, Catalog, Column, ForeignKey, Table, Trigger, quoted
from corral.db.sqlite import statement_text
from corral.db.sqlite.statement_text import changed_by, replaces, written_by

_ACTIONS: dict[str, Action] = {"CASCADE": "cascade", "SET NULL": "set", "SET DEFAULT": "set"}
_OF_THE_APP = "name NOT GLOB 'sqlite_*' AND name NOT GLOB 'corral_*'"


@dataclass(frozen=True)
class Schema:
    version: int
    tables: dict[str, tuple[str, bool, str]]
    """By lower-case name: the name, whether it is WITHOUT ROWID, and its CREATE statement."""
    unwatchable: dict[str, str]
    """The names of virtual tables and of those in attached files, by their lower case."""
    triggers: dict[str, list[Trigger]]
    """By the lower-case name of their table or view."""
    links: list[tuple[Any, ...]]
    enforces_foreign_keys: bool
    widest: int
    """The most columns that a table has, counting the rowid."""


class SQLiteCatalog(Catalog):
    def run(self, sql: str, *values: Any) -> Any:
        return self.connection.exec_driver_sql(sql, values)

    @property
    def schema(self) -> Schema:
        return self.cached("schema", self._schema)

    def version(self) -> int:
        return int(self.run("PRAGMA main.schema_version").scalar())

    def refresh(self) -> None:
        """Forgets what an earlier transaction read, if the schema has changed since."""
        if "schema" in self.cache and self.schema.version != self.version():
            self.cache.clear()

    def _schema(self) -> Schema:
        listed = self.run(
            f"""SELECT name, schema = 'main' AND type = 'table', wr FROM pragma_table_list
                WHERE schema <> 'temp' AND type <> 'view' AND {_OF_THE_APP}"""
        ).all()
        objects = self.run(
            """SELECT type, name, tbl_name, sql FROM main.sqlite_master UNION ALL
               SELECT type, name, tbl_name, sql FROM temp.sqlite_master
               WHERE type = 'trigger' AND name NOT GLOB 'corral_*'"""
        ).all()
        triggers: dict[str, list[Trigger]] = {}
        for name, on, sql in (each[1:] for each in objects if each.type == "trigger"):
            triggers.setdefault(on.lower(), []).append(statement_text.trigger(name, sql))
        sources = {name: sql for kind, name, _, sql in objects if kind == "table"}
        links = self.run(
            """SELECT m.name, k.id, k."table", k.on_delete, k.on_update, k."from", k."to"
               FROM main.sqlite_master AS m, pragma_foreign_key_list(m.name, 'main') AS k
               WHERE m.type = 'table' ORDER BY m.name, k.id, k.seq"""
        )
        widths = """SELECT count(*) FROM pragma_table_list AS t, pragma_table_xinfo(t.name, 'main')
                    WHERE t.schema = 'main' AND t.type = 'table' GROUP BY t.name"""
        return Schema(
            self.version(),
            {name.lower(): (name, wr, sources[name]) for name, plain, wr in listed if plain},
            {name.lower(): name for name, plain, _ in listed if not plain},
            triggers,
            [tuple(each) for each in links],
            bool(self.run("PRAGMA foreign_keys").scalar()),
            1 + max(self.run(widths).scalars()),
        )

    def source(self, table: Table) -> str:
        return self.schema.tables[table.name.lower()][2]

    def reach(self, written: frozenset[str]) -> tuple[set[str], list[Trigger]]:
        """The tables that a write to `written` may cascade to, and the triggers it may fire."""
        return self.cached(("reach", written), lambda: self._reach(set(written)))

    def _reach(self, todo: set[str]) -> tuple[set[str], list[Trigger]]:
        names, triggers = set(), []
        while todo:
            names.add(name := todo.pop())
            for each in self.schema.triggers.get(name, ()):
                triggers.append(each)
                todo |= written_by(each.source)
            if table := self.find(name):
                todo |= {self[each.child].name.lower() for each in table.children if each.cascades}
            todo -= names
        return names, triggers

    def written_by(self, trigger: Trigger) -> Iterator[tuple[str, Table]]:
        for table in filter(None, map(self.find, sorted(written_by(trigger.source)))):
            yield "INSERT" if self.is_only_added_to(table) else "UPDATE", table

    def is_only_added_to(self, table: Table) -> bool:
        """Whether no trigger can change or delete a row of `table`, as for an audit log."""
        sources = (each.source for its in self.schema.triggers.values() for each in its)
        changed = self.cached("changed", lambda: {n for sql in sources for n in changed_by(sql)})
        return not (table.name.lower() in changed or replaces(self.source(table)))

    def staged(self, keys: Sequence[tuple[Any, ...]]) -> tuple[str, list[str]]:
        """Puts `keys` in a temporary table. Gives its name and what to select from it."""
        places = [f"corral_{at}" for at in range(len(keys[0]))]
        staged = f"temp.corral_keys_{len(places)}"
        self.run(f"CREATE TABLE IF NOT EXISTS {staged} ({', '.join(places)})")
        self.run(f"DELETE FROM {staged}")
        insert = f"INSERT INTO {staged} VALUES ({', '.join('?' * len(places))})"
        self.connection.exec_driver_sql(insert, list(keys))
        return staged, [f"+{each}" for each in places]

    def names(self) -> list[str]:
        return sorted(name for name, _, _ in self.schema.tables.values())

    def get(self, table_id: str) -> Table | None:
        return self.find(sql_text.unquoted(table_id.removeprefix("main.")))

    def find(self, name: str, schema: str | None = None) -> Table | None:
        name = str.lower(name)  # A name that SQLAlchemy quotes would keep its case.
        if schema not in (None, "main") or name not in self.schema.tables:
            return None
        return self.cached(("table", name), lambda: self._table(*self.schema.tables[name][:2]))

    def _columns(self, name: str) -> tuple[list[Any], tuple[str, ...]]:
        query = "SELECT name, type, dflt_value, hidden, pk FROM pragma_table_xinfo(?, 'main')"
        found = self.run(query, name).all()
        return found, tuple(each.name for each in sorted(found, key=lambda c: c.pk) if each.pk)

    def _table(self, name: str, without_rowid: bool) -> Table:
        found, key = self._columns(name)
        indexes = self.run(
            """SELECT l.name, l.origin, l.partial, i.name, i.coll
               FROM pragma_index_list(?, 'main') AS l, pragma_index_xinfo(l.name, 'main') AS i
               WHERE l."unique" AND i.key ORDER BY l.name, i.seqno""",
            name,
        ).all()
        collations = {column: coll for _, origin, _, column, coll in indexes if origin == "pk"}
        key_is_rowid = bool(key) and not collations
        columns = {
            each: Column(each, kind, kind, default, bool(generated), bool(pk and key_is_rowid))
            for each, kind, default, generated, pk in found
        }
        if not (key_is_rowid or without_rowid or "rowid" in map(str.lower, columns)):
            columns["rowid"] = Column("rowid", "INTEGER", "INTEGER", hidden=True)
        uniques = [
            tuple(each[3] for each in parts)
            for (_, origin, partial), parts in itertools.groupby(indexes, lambda each: each[:3])
            if origin != "pk" and not partial
        ]
        foreign_keys = self._foreign_keys(name.lower())
        parents = tuple(each for each in foreign_keys if each.child == _id_of(name))
        return Table(
            id=_id_of(name),
            name=name,
            schema=None,
            bare_name=name,
            root=_id_of(name),
            columns=columns,
            key=key,
            key_collations=tuple(collations.get(each, "BINARY") for each in key),
            uniques=tuple(each for each in uniques if None not in each),
            parents=parents,
            children=tuple(each for each in foreign_keys if each.parent == _id_of(name)),
            triggers=tuple(self.schema.triggers.get(name.lower(), ())),
            # Another connection, with foreign keys off, may have left rows with no parent.
            unchecked=frozenset(
                name for key in parents for name in key.columns if self.schema.enforces_foreign_keys
            ),
        )

    def _foreign_keys(self, name: str) -> list[ForeignKey]:
        """The foreign keys from and to the table. One that is not enforced never cascades."""
        schema, found = self.schema, []
        actions = _ACTIONS if schema.enforces_foreign_keys else {}
        for head, parts in itertools.groupby(schema.links, lambda each: each[:5]):
            child, _, parent, on_delete, on_update = head
            ends = (child.lower(), parent.lower())
            if name not in ends or not schema.tables.keys() >= set(ends):
                continue
            columns, referenced = zip(*(each[5:] for each in parts), strict=True)
            theirs, key = self._columns(parent)
            spelled = {each.name.lower(): each.name for each in theirs}
            if None not in referenced:
                key = tuple(spelled[each.lower()] for each in referenced if each.lower() in spelled)
            if len(key) == len(columns):
                parent = _id_of(schema.tables[parent.lower()][0])
                rules = (actions.get(on_delete, "refuse"), actions.get(on_update, "refuse"))
                found.append(ForeignKey(_id_of(child), columns, parent, key, *rules))
        return found


def _id_of(name: str) -> str:
    return f"main.{quoted(name)}"
