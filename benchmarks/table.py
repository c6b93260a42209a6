"""Fills the tables before a run, sees its last commit, and checks what it stored."""

import csv
import time
from collections.abc import Callable

from sqlalchemy import Connection, text

from benchmarks.scenarios import Load
from benchmarks.work import CSV_FILE, Base, engine

POLL_SECONDS = 0.02
POSTGRES = engine.dialect.name == "postgresql"

FILL = """
    WITH RECURSIVE ids (id) AS (
        SELECT CAST(:first AS integer) UNION ALL SELECT id + 1 FROM ids WHERE id < :last
    )
    INSERT INTO accounts SELECT id, 'Account ' || id, 0, 0 FROM ids
"""


def fill(load: Load) -> None:
    Base.metadata.create_all(engine)
    with _connect() as connection:
        if POSTGRES:
            connection.execute(text("TRUNCATE accounts, copies"))
        else:
            connection.execute(text("PRAGMA journal_mode=WAL"))
            connection.execute(text("DELETE FROM accounts"))
            connection.execute(text("DELETE FROM copies"))
        connection.execute(text(FILL), {"first": load.ids[0], "last": load.ids[-1]})
        if POSTGRES:
            # So that no run pays for the writes that came before it.
            connection.execute(text("VACUUM ANALYZE accounts"))
            connection.execute(text("CHECKPOINT"))
    if load.kind == "file":
        with CSV_FILE.open("w", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(("id", "name", "balance"))
            writer.writerows((number, f"Account {number}", 0) for number in load.ids)


def wait_for_last_commit(load: Load, keep_waiting: Callable[[], None]) -> float:
    """Return the `perf_counter` of the first look that found no account left to do.

    Each look goes down the primary key from the last account that was found undone, so nearly
    all of them read one row, and together they read the table once.
    """
    undone = {
        "copy": "(SELECT id FROM copies WHERE copies.id = accounts.id) IS NULL",
        "file": "(SELECT id FROM copies WHERE copies.id = accounts.id) IS NULL",
        "delete": "true",
    }.get(load.kind, f"balance < {load.per_account}")
    look = text(f"SELECT id FROM accounts WHERE id <= :id AND {undone} ORDER BY id DESC LIMIT 1")
    highest = load.ids[-1]
    with _connect() as connection:
        connection.detach()  # its settings must not go back to the pool
        if POSTGRES:
            for setting in ("enable_seqscan", "enable_bitmapscan", "enable_sort", "jit"):
                connection.execute(text(f"SET {setting} = off"))
        while True:
            now = time.perf_counter()
            highest = connection.scalar(look, {"id": highest})
            if highest is None:
                return now
            keep_waiting()
            time.sleep(POLL_SECONDS)


def check(load: Load) -> None:
    """Raise unless every item was applied once, and in order where there is one."""
    rows = len(load.ids)
    copied = load.kind in ("copy", "file")
    left = 0 if load.kind == "delete" else rows
    expected = {
        "accounts": left,
        f"accounts WHERE balance = {0 if copied else load.per_account}": left,
        "accounts WHERE out_of_order > 0": 0,
        "copies": rows if copied else 0,
        "copies JOIN accounts USING (id, name, balance)": rows if copied else 0,
    }
    with _connect() as connection:
        for source, count in expected.items():
            found = connection.scalar(text(f"SELECT count(*) FROM {source}"))
            if found != count:
                raise RuntimeError(f"wrong result: {found} rows in {source}, not {count}")


def _connect() -> Connection:
    return engine.connect().execution_options(isolation_level="AUTOCOMMIT")
