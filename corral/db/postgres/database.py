"""PostgreSQL. Only transaction-level locks and settings are used, so that PgBouncer works."""

from __future__ import annotations

import functools
import json
import os
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, Insert, Table, Update, text

from corral.db.database import Checks, Database
from corral.db.link import MARK, Link, NoRow, Trouble
from corral.db.shortcuts.prepared import Prepared, must_find_a_row
from corral.db.shortcuts.set_based import SetBased
from corral.model.tables import Tables
from corral.model.text import digest

CHANNEL = "corral_wakes"

_DEALLOCATING = ("ROLLBACK", "DROP", "ALTER", "DISCARD", "DEALLOCATE")
_HOLDERS = """
    FROM pg_locks AS l JOIN pg_stat_activity AS a USING (pid)
    WHERE l.locktype = 'advisory' AND l.objsubid = 1 AND l.pid <> pg_backend_pid()
      AND a.datname = current_database()
      AND (l.classid::bigint << 32 | l.objid::bigint) = ANY (:keys)
      AND (pg_has_role(a.usesysid, 'USAGE') OR pg_has_role('pg_signal_backend', 'USAGE')
           AND NOT (SELECT rolsuper FROM pg_roles WHERE oid = a.usesysid))
"""


@functools.lru_cache(maxsize=1024)
def lock_key(name: str) -> int:
    return int(digest(f"corral {name}")[:15], 16)


class PostgresLink(Link):
    def __init__(self, raw: Any, like: Engine) -> None:
        super().__init__(raw, like)
        self._errors = like.dialect.loaded_dbapi.errors
        self._set_based = SetBased(raw)
        self.encoding = raw.info.encoding
        self.prepared = Prepared(self)
        self.pooled = self.send("SELECT pg_backend_pid()") != [raw.info.backend_pid]
        if self.pooled:
            raw.prepare_threshold = None

    def send(self, *statements: str) -> list[Any]:
        """In one round trip, and without a cursor's cost. Values are read as JSON."""
        with self.raw.lock:
            pgconn = self.raw.pgconn
            pgconn.send_query(";".join(statements).encode(self.encoding))
            results = self.raw.wait(_results(pgconn))
        row: list[Any] = []
        for result in results:
            if result.error_message:
                raise self._errors.error_from_result(result)
            if result.ntuples:
                values = (result.get_value(0, column) for column in range(result.nfields))
                row = [json.loads(each.decode(self.encoding)) if each else None for each in values]
        return row

    def before_commit(self, update: Update, values: Mapping[str, Any]) -> None:
        """It goes in the commit's round trip."""
        sql, names = must_find_a_row(update, tuple(values))
        self._last = sql, [values[name] for name in names]

    def _send_commit(self) -> None:
        try:
            self.control(*([self.prepared.call(*self._last)] if self._last else []), "COMMIT")
        except self._errors.DivisionByZero as error:
            if error.diag.context:  # in a deferred trigger
                raise
            raise NoRow from None

    def executed(self, cursor: Any) -> None:
        if (cursor.statusmessage or "").startswith(_DEALLOCATING):
            self.prepared.names.clear()

    def execute_many(self, cursor: Any, sql: str, rows: Any, **options: Any) -> None:
        if options or not self._set_based.execute(cursor, sql, rows):
            cursor.executemany(sql, rows, **options)

    def in_transaction(self) -> bool:
        return bool(self.raw.pgconn.transaction_status)

    def classify(self, error: BaseException) -> Trouble | None:
        state = getattr(error, "sqlstate", None) or ""
        if self.raw.closed or state.startswith(("08", "53", "57P")) or state == "25006":
            return "outage"
        if state == "26000":  # a prepared statement is gone
            return "outage"
        if state == "0A000" and "cached plan" in str(error):  # a table changed under the connection
            return "outage"
        return "conflict" if state in ("40001", "40P01") else None


def _results(pgconn: Any) -> Any:
    from psycopg.generators import execute  # an extra, which SQLite's users do not have

    return execute(pgconn)


@functools.cache
def _entering(checks: str, values: int, locks: int) -> str:
    passes = (f"pg_try_advisory_xact_lock_shared(${values + 1 + n}::int8)" for n in range(locks))
    patience = f"set_config('idle_in_transaction_session_timeout', ${values + locks + 1}, true)"
    return f"SELECT ({' AND '.join(passes)})::int, length({patience}), {checks}"


class Postgres(Database):
    # Not "corral": a role of that name would have it first on its search path.
    tables = Tables(schema="corral_data", prefix="")
    one_writer = False
    BEGIN_READ = ("BEGIN ISOLATION LEVEL REPEATABLE READ",)
    # The timeout frees the locks of a frozen worker's bookkeeping.
    BEGIN_WRITE = (
        "BEGIN ISOLATION LEVEL READ COMMITTED",
        "SET LOCAL idle_in_transaction_session_timeout = '10s'",
    )
    BEGIN_NOTE = (*BEGIN_WRITE, "SET LOCAL synchronous_commit = off")

    @staticmethod
    def own_url(url: URL) -> URL:
        query = {"connect_timeout": "10", **url.query}
        if "ssl" in query:  # asyncpg's spelling
            query["sslmode"] = query.pop("ssl")
        return url.set(drivername="postgresql+psycopg", query=query)

    def _link(self, raw: Any) -> Link:
        raw.commit()  # whatever the app's own connect hooks began
        return PostgresLink(raw, self.engine)

    def insert(self, table: Table, *, unless: Iterable[str]) -> Insert:
        from sqlalchemy.dialects.postgresql import insert  # 50 ms that SQLite's users are spared

        return insert(table).on_conflict_do_nothing(index_elements=list(unless))

    def enter(
        self, isolation: str, timeout: float, tag: str, gates: Iterable[str], checks: Checks
    ) -> tuple[Link, bool, list[Any]]:
        sql, values = checks
        keys = [lock_key(name) for name in (tag, *gates)]
        query = _entering(sql, len(values), len(keys))
        given = [*values, *keys, f"{int(timeout + 10)}s"]

        def statements(link: Any) -> Sequence[str]:
            return f"BEGIN ISOLATION LEVEL {isolation}", link.prepared.call(query, given), MARK

        link, (passed, _, *row) = self.begin(statements)
        return link, bool(passed), row

    def note_at_once(self, sql: str, values: Sequence[object]) -> list[Any]:
        """A `note` of one statement, in one round trip. Gives its row, or none if it met a twin."""

        def statements(link: Any) -> Sequence[str]:
            return *self.BEGIN_NOTE, link.prepared.call(sql, values), "COMMIT"

        try:
            link, row = self.begin(statements)
        except self.engine.dialect.loaded_dbapi.errors.UniqueViolation:
            return []
        self.release(link)
        return row

    def hold_gates(self, gates: dict[str, bool], patience: float) -> Link | None:
        """A link that holds each gate, alone where its value is true. None if that took too long.

        A handler's own transaction can't wait for a gate: its snapshot would date from before.
        """
        opening = (
            "BEGIN ISOLATION LEVEL READ COMMITTED",
            f"SET LOCAL lock_timeout = {int(patience * 1000)}",
            "SET LOCAL idle_in_transaction_session_timeout = '60s'",
        )
        link, _ = self.begin(opening)
        try:
            link.control(
                *(
                    f"SELECT pg_advisory_xact_lock{'' if alone else '_shared'}({lock_key(name)})"
                    for name, alone in gates.items()
                )
            )
        except self.engine.dialect.loaded_dbapi.Error:
            self.release(link)
            return None
        return link

    def kill(self, link: Link, tag: str) -> None:
        link.dead = True
        link.let_go()
        with self.write() as connection:
            self.evict(connection, [tag])

    def evict(self, connection: Connection, tags: Iterable[str]) -> None:
        keys = {"keys": [lock_key(tag) for tag in tags]}
        ended = list(
            connection.execute(text(f"SELECT pid, pg_terminate_backend(pid) {_HOLDERS}"), keys)
        )
        alive = text("SELECT count(*) FROM pg_locks WHERE pid = ANY (:pids)")
        deadline = time.monotonic() + 5
        while ended and time.monotonic() < deadline:
            if not connection.scalar(alive, {"pids": [row.pid for row in ended]}):
                return
            time.sleep(0.005)

    def is_busy(self, connection: Connection, tag: str) -> bool:
        return not connection.scalar(text(f"SELECT pg_try_advisory_xact_lock({lock_key(tag)})"))

    def place(self, connection: Connection) -> str:
        query = "SELECT oid || datname FROM pg_database WHERE datname = current_database()"
        cluster = None  # every cluster gives its first database the same oid
        if connection.scalar(
            text("SELECT has_function_privilege('pg_control_system()', 'EXECUTE')")
        ):
            cluster = connection.scalar(text("SELECT system_identifier FROM pg_control_system()"))
        return f"{cluster} {connection.scalar(text(query))}"

    def folder(self, identity: str) -> Path:
        state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
        return Path(state) / "corral" / identity
