"""Fills the tables before a run, sees its last commit, and checks what it stored."""

import csv
import time

from sqlalchemy import Connection, text

from benchmarks.load import Load
from benchmarks.work import CSV_FILE, Base, engine

POLL_SECONDS = 0.02
POSTGRES = engine.dialect.name == "postgresql"

IDS = (
    "SELECT generate_series(CAST(:first AS integer), CAST(:last AS integer))"
    if POSTGRES
    else "SELECT :first UNION ALL SELECT id + 1 FROM ids WHERE id < :last"
)
FILL = f"""
    WITH RECURSIVE ids (id) AS ({IDS})
    INSERT INTO accounts SELECT id, 'Account ' || id, 0, 0, 0 FROM ids
"""
PRODUCTION = """
    ALTER TABLE accounts ADD IF NOT EXISTS updated_at timestamptz,
                         ADD IF NOT EXISTS deleted_at timestamptz
"""
TRIGGERS = """
    CREATE OR REPLACE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN {stamp}; RETURN NEW; END $$;
    CREATE OR REPLACE FUNCTION log_change() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        INSERT INTO changes (account_id, balance) VALUES (NEW.id, NEW.balance);
        RETURN NULL;
    END $$;
    CREATE TRIGGER stamp BEFORE UPDATE ON accounts FOR EACH ROW EXECUTE FUNCTION stamp();
    CREATE TRIGGER audit AFTER UPDATE ON accounts FOR EACH ROW EXECUTE FUNCTION log_change()
"""


def create() -> None:
    Base.metadata.create_all(engine)
    if not POSTGRES:
        with _connect() as connection:
            connection.execute(text("PRAGMA journal_mode=WAL"))


def empty() -> None:
    """Leave nothing for autovacuum to do while another system is measured."""
    with _connect() as connection:
        if POSTGRES:
            connection.execute(text("TRUNCATE accounts, copies, changes"))
            connection.execute(text("DROP TRIGGER IF EXISTS stamp ON accounts"))
            connection.execute(text("DROP TRIGGER IF EXISTS audit ON accounts"))
        else:
            connection.execute(text("DELETE FROM accounts"))
            connection.execute(text("DELETE FROM copies"))


def fill(load: Load) -> None:
    create()
    with _connect() as connection:
        connection.execute(text(FILL), {"first": load.ids[0], "last": load.ids[-1]})
        if load.has_triggers:
            connection.execute(text(PRODUCTION))
            connection.execute(text(TRIGGERS.format(stamp="NEW.updated_at = now()")))
        if load.audited:
            connection.execute(text(TRIGGERS.format(stamp="NEW.touches = OLD.touches + 1")))
    settle()
    if load.kind == "file":
        with CSV_FILE.open("w", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(("id", "name", "balance"))
            writer.writerows((number, f"Account {number}", 0) for number in load.ids)


def settle() -> None:
    """So that no run pays for the writes that came before it."""
    if POSTGRES:
        with _connect() as connection:
            connection.execute(text("VACUUM ANALYZE accounts"))
            connection.execute(text("CHECKPOINT"))


def wait_for_last_commit(load: Load) -> float:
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
            time.sleep(POLL_SECONDS)


def check(load: Load, *, writes: int = 0, undone: bool = False) -> None:
    """Raise unless each item was applied once and in its order, and no client's write was lost."""
    rows = len(load.ids)
    copied = load.kind in ("copy", "file")
    balance = 0 if copied or undone else load.per_account
    left = 0 if load.kind == "delete" and not undone else rows
    changes = rows * (1 + undone) if load.audited else 0
    touches = writes + changes + rows * (load.kind == "hooks")
    changes += (rows + writes) * load.has_triggers
    copies = rows if copied else 0
    expected = {
        "count(*) FROM accounts": left,
        f"count(*) FROM accounts WHERE balance <> {balance} OR out_of_order > 0": 0,
        "coalesce(sum(touches), 0) FROM accounts": touches,
        "count(*) FROM changes": changes,
        "count(*) FROM copies": copies,
        "count(*) FROM copies JOIN accounts USING (id, name, balance)": copies,
    }
    if load.has_triggers:
        expected["count(updated_at) FROM accounts"] = rows
    with _connect() as connection:
        for query, count in expected.items():
            found = connection.scalar(text(f"SELECT {query}"))
            if found != count:
                raise RuntimeError(f"The result is wrong: {query} is {found}, not {count}.")


def done_so_far(load: Load) -> int:
    """How many jobs have committed. Raise if one did so twice or out of its order."""
    look = text("""
        SELECT sum(balance), max(balance), sum(out_of_order) FROM accounts
        WHERE id BETWEEN :first AND :last
    """)
    with _connect() as connection:
        ids = {"first": load.ids[0], "last": load.ids[-1]}
        done, most, out_of_order = connection.execute(look, ids).one()
    if most > load.per_account or out_of_order:
        raise RuntimeError("The result is wrong: a job was applied twice or out of its order.")
    return done


def _connect() -> Connection:
    return engine.connect().execution_options(isolation_level="AUTOCOMMIT")
