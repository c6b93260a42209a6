"""Reads SQLite's bytecode, which has the programs of triggers and foreign keys as well."""

from __future__ import annotations

import functools
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sqlalchemy import ClauseElement
from sqlalchemy.exc import OperationalError

from corral.db import sql_text
from corral.db.rows.catalog import Table, Write, quoted
from corral.db.rows.plans import Effects, Explain, Plan, Planner, Resolution, Term, Unique
from corral.db.sqlite.rows.catalog import SQLiteCatalog
from corral.db.sqlite.statement_text import index_parts

_READS = {"OpenRead", "ReopenIdx", "VOpen"}
_WRITES = {"OpenWrite", "Clear", "VUpdate"}
_BEGIN_TO_READ = {"Once", "BeginSubrtn", "Rewind", "Last", "SeekRowid", "SeekGE", "SeekGT"}
_STORES = {"Insert", "IdxInsert", "Delete"}
_CALLS = {"Function", "PureFunc", "AggStep", "AggStep1"}
_OF_THE_CONNECTION = {"changes", "total_changes", "last_insert_rowid"}
"""These keep one value for a whole statement, and have another in the next."""
_VOLATILE = {"random", "randomblob", *_OF_THE_CONNECTION}
_NOT_DETERMINISTIC = """SELECT name FROM pragma_function_list
                        WHERE NOT builtin AND type = 's' AND NOT flags & 0x800"""
_UNIQUES = """
    SELECT l.name, l.partial, m.sql, i.name, i.coll
    FROM pragma_index_list(?, 'main') AS l, pragma_index_xinfo(l.name, 'main') AS i
    LEFT JOIN main.sqlite_master AS m ON m.type = 'index' AND m.name = l.name
    WHERE l."unique" AND i.key ORDER BY l.name, i.seqno
"""
_INDEXED = """SELECT i.name FROM main.sqlite_master AS m, pragma_index_xinfo(m.name, 'main') AS i
              WHERE rootpage = ? AND i.cid <> -1"""
_STORED = "SELECT name FROM pragma_table_xinfo(?, 'main') WHERE hidden <> 2"
_RESOLVES = re.compile(r"\bON\s+CONFLICT\s+(IGNORE|REPLACE)\b", re.IGNORECASE)
_KEYWORDS = {"null", "true", "false", "current_date", "current_time", "current_timestamp"}


class SQLitePlanner(Planner):
    shows_foreign_keys = True

    def __init__(self, catalog: SQLiteCatalog) -> None:
        self._catalog, self._run = catalog, catalog.run

    @functools.cached_property
    def _roots(self) -> dict[int, str]:
        return dict(self._run("SELECT rootpage, tbl_name FROM main.sqlite_master").all())

    @functools.cached_property
    def _volatile(self) -> set[str]:
        return {*_VOLATILE, *self._run(_NOT_DETERMINISTIC).scalars()}

    @functools.cached_property
    def _contents(self) -> dict[str, list[str]]:
        """The tables that each virtual table may read, as a search index does its content."""
        found, sources = {}, dict(self._run("SELECT name, sql FROM main.sqlite_master").all())
        for name, sql in sources.items():
            if (sql or "").upper().startswith("CREATE VIRTUAL"):
                named = sql_text.names(sql)
                while (
                    views := sql_text.names(" ".join(sources.get(n) or "" for n in named)) - named
                ):
                    named |= views
                try:
                    program = self._run(f"{self._explain} SELECT 1 FROM main.{quoted(name)}").all()
                except OperationalError:  # Its module is not loaded, so no statement can use it.
                    continue
                tables = [table.id for table in map(self._catalog.find, named) if table]
                found.update({op.p4: tables for op in program if op.opcode == "VOpen"})
        return found

    @property
    def _explain(self) -> str:
        # The driver keeps a compiled EXPLAIN by its text, even past a change of the schema.
        return f"EXPLAIN /* {self._catalog.version()} */"

    def _opened(self, program: Sequence[Any], opcodes: set[str]) -> Iterator[str]:
        """The ids of the tables that `opcodes` open. Any but the app's gets a made-up id."""
        for op in (each for each in program if each.opcode in opcodes):
            if op.opcode.startswith("V"):
                yield op.p4
                yield from self._contents.get(op.p4, ()) if op.opcode == "VOpen" else ()
                continue
            root, database = (op.p1, op.p2) if op.opcode == "Clear" else (op.p2, op.p3)
            name = self._roots.get(root, "") if database == 0 else ""
            if not name.startswith("sqlite_"):
                table = self._catalog.find(name)
                yield table.id if table else f"{database} {root}"

    def plan(self, query: ClauseElement, options: Mapping[str, Any]) -> Plan:
        connection = self._catalog.connection
        listing = connection.execute(Explain(self._explain, query), execution_options=options).all()
        starts = [at for at, op in enumerate(listing) if op.addr == 0]
        main, *others = (listing[a:b] for a, b in itertools.pairwise([*starts, len(listing)]))
        # The program of a foreign key's action has no name, and Corral's own triggers only log.
        named = (each for each in others if re.match("-- TRIGGER (?!corral_)", each[0].p4 or ""))
        triggers = list(itertools.chain.from_iterable(named))
        calls = [(op.addr, op.p4.rpartition("(")[0].lower()) for op in main if op.opcode in _CALLS]
        volatile = [(at, name) for at, name in calls if name in self._volatile]
        once = [range(op.addr, op.p2) for op in main if op.opcode == "Once"]
        shared = [*once, *_joined_subqueries(main)]
        return Plan(
            reads=self._reads(main),
            writes=frozenset(self._opened(listing, _WRITES)),
            volatile=bool(volatile),
            once=any(
                name in _OF_THE_CONNECTION or any(at in each for each in shared)
                for at, name in volatile
            ),
            random=any(name in _VOLATILE for _, name in volatile),
            rereads=frozenset(self._rereads(main, once)),
            trigger_reads=frozenset(self._opened(triggers, _READS)),
            trigger_writes=frozenset(self._opened(triggers, _WRITES)),
        )

    def _reads(self, main: Sequence[Any]) -> Counter[str]:
        """A write begins by opening its table, with or without indexes, and that is one read."""
        if not any(op.opcode == "OpenWrite" for op in main):
            return Counter(self._opened(main, _READS))
        start = next((op.addr for op in main if op.opcode in _BEGIN_TO_READ), len(main))
        first = set(self._opened(main[:start], {*_READS, "OpenWrite"}))
        return Counter([*first, *self._opened(main[start:], _READS)])

    def _rereads(self, main: Sequence[Any], once: list[range]) -> Iterator[tuple[str, str | None]]:
        """Before 3.42, an UPDATE may run a subquery of its WHERE in the loop that writes."""
        cursors = {op.p1 for op in main if op.opcode == "OpenWrite"}
        writes = [op.addr for op in main if op.opcode in _STORES and op.p1 in cursors]
        loops = (range(op.p2, op.addr) for op in main if op.opcode in ("Next", "Prev"))
        repeated = {at for loop in loops if any(each in loop for each in writes) for at in loop}
        for op in (main[at] for at in repeated.difference(*once)):
            if op.opcode not in ("OpenRead", "ReopenIdx") or op.p3 != 0:
                continue
            places = {each.p2 for each in main if each.opcode == "Column" and each.p1 == op.p1}
            names = self._run(_INDEXED, op.p2).scalars().all()
            if not names:
                stored = self._run(_STORED, self._roots.get(op.p2, "")).scalars()
                names = [name for at, name in enumerate(stored) if at in places]
            yield from itertools.product(self._opened([op], _READS), names)

    def effects(self, plan: Plan, writes: Sequence[Write]) -> Effects:
        written = {each.table.id for each in writes}
        used = plan.trigger_reads | plan.trigger_writes
        feeds_back = plan.trigger_writes & {*plan.reads, *plan.trigger_reads}
        return Effects(needs_trial=bool(used & written or feeds_back))

    def uniques(self, table: Table) -> list[Unique]:
        found = [Unique((Term(quoted(table.key[0])),))] if table.has_integer_key else []
        indexes = itertools.groupby(self._run(_UNIQUES, table.bare_name), lambda each: each[:3])
        for (_, partial, sql), parts in indexes:
            written, where = index_parts(sql) if sql else ([], "")
            terms = (
                Term(written[at] if name is None else quoted(name), quoted(collation))
                for at, (*_, name, collation) in enumerate(parts)
            )
            found.append(Unique(tuple(terms), where if partial else None))
        return found

    def resolution(self, table: Table) -> Resolution | None:
        found = {each.lower() for each in _RESOLVES.findall(self._catalog.source(table))}
        return "replace" if "replace" in found else "ignore" if found else None

    def default(self, table: Table, name: str) -> str:
        """After DEFAULT, SQLite takes a name for a string."""
        sql = table.columns[name].default or "NULL"
        if re.fullmatch(r'"(?:[^"]|"")*"', sql):
            sql = sql_text.unquoted(sql)
        elif sql.lower() in _KEYWORDS or not sql.isidentifier():
            return sql
        return "'" + sql.replace("'", "''") + "'"


def _joined_subqueries(main: Sequence[Any]) -> list[range]:
    """The co-routines of a query. In a write, one may be the select that gives all of its rows."""
    if any(op.opcode in _WRITES for op in main):
        return []
    return [range(op.p3, op.p2) for op in main if op.opcode == "InitCoroutine"]
