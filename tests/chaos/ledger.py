"""The harness's own tables. No effect is under a unique constraint that could hide a double."""

from enum import StrEnum

from sqlalchemy import Double, Index, insert, text
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

OPENING_BALANCE = 10_000
BUSY_ACCOUNTS = 15_000
"""Transfers stay among this many accounts, so that they conflict now and then."""


class Kind(StrEnum):
    """The kinds of run. Each gets the same share of a trial's effects, except for the probe."""

    BULK = "Bulk items, each in a transaction"
    SHARED = "Bulk items, `database_only`"
    LISTED = "Bulk items in lists, with `batch`"
    STATEMENT = "Rows of statements"
    UNDO = "Items undone"
    CHAIN = "Chain steps"
    JOB = "Queue jobs"
    ACTION = "Lone actions"
    SHARED_STEP = "Chain steps, `database_only`"
    SHARED_JOB = "Queue jobs, `database_only`"
    SHARED_ACTION = "Lone actions, `database_only`"
    ASYNC = "Calls of async handlers"
    FLOW = "Flow actions"
    STARTED = "Calls in runs that flows started"
    COMPENSATION = "Compensations"
    PROBE = "Probe jobs"


SHARING_CALLS = (Kind.SHARED_STEP, Kind.SHARED_JOB, Kind.SHARED_ACTION)
"""The kinds whose calls may share a transaction with those of other runs."""


class Part(StrEnum):
    """The effects of a flow's started runs and compensations are booked to the flow."""

    OWN = "own"
    STARTED = "started"
    COMPENSATION = "compensation"


class Base(DeclarativeBase):
    pass


class Account(Base):
    __tablename__ = "account"
    id: Mapped[int] = mapped_column(primary_key=True)
    balance: Mapped[int]
    savings: Mapped[int]


class Cell(Base):
    """A row of a lot. Only one run at a time changes a lot, so its undo must be complete."""

    __tablename__ = "cell"
    lot: Mapped[str] = mapped_column(primary_key=True)
    position: Mapped[int] = mapped_column(primary_key=True)
    value: Mapped[int]


class Copy(Base):
    __tablename__ = "cell_copy"
    seq: Mapped[int] = mapped_column(primary_key=True)
    lot: Mapped[str]
    position: Mapped[int]
    value: Mapped[int]
    __table_args__ = ({"sqlite_autoincrement": True},)


class Intent(Base):
    """Commits with a start, and says what the run must do: the positions from 1 to `size`."""

    __tablename__ = "intent"
    seq: Mapped[int] = mapped_column(primary_key=True)
    run_id: Mapped[str] = mapped_column(index=True)
    tenant: Mapped[str]
    kind: Mapped[str]
    size: Mapped[int]
    reports: Mapped[bool] = mapped_column(default=False)
    """Its task has an `on_finish`."""
    memo: Mapped[str] = mapped_column(default="")
    """An argument that only the new release can read."""
    sent: Mapped[int] = mapped_column(default=0)
    """How many messages it has been sent."""
    parcels: Mapped[int] = mapped_column(default=0)
    """The positions that the runs which it starts must do."""
    compensates: Mapped[bool] = mapped_column(default=False)
    batch: Mapped[int | None]
    """The length of its lists, if they may never be cut."""
    lot: Mapped[str | None] = mapped_column(index=True)
    finds: Mapped[int | None]
    """The sum of the lot's values before the run."""
    leaves: Mapped[int | None]
    """That sum after the run."""
    at: Mapped[float | None] = mapped_column(Double)
    """When a probe was started."""
    effects_at_cancel: Mapped[int | None]
    """Counted as soon as `cancel()` had returned, and cleared by a retry."""


class Answer(Base):
    """The run that a start with a dedupe key was given."""

    __tablename__ = "answer"
    seq: Mapped[int] = mapped_column(primary_key=True)
    tenant: Mapped[str]
    dedupe_key: Mapped[str]
    run_id: Mapped[str]


class Pause(Base):
    """Commits with a tenant's pause of a line or of its queues, and is deleted with the resume."""

    __tablename__ = "pause"
    tenant: Mapped[str] = mapped_column(primary_key=True)
    line: Mapped[str] = mapped_column(primary_key=True)
    """Empty for all of the tenant's lines."""


class RolledBack(Base):
    """A start that the driver rolled back."""

    __tablename__ = "rolled_back"
    run_id: Mapped[str] = mapped_column(primary_key=True)


class Effect(Base):
    """One item, step, job or action, and the money that it moved."""

    __tablename__ = "effect"
    __table_args__ = (
        Index(
            "effect_line",
            "line",
            "seq",
            postgresql_where=text("line IS NOT NULL"),
            sqlite_where=text("line IS NOT NULL"),
        ),
    )
    seq: Mapped[int] = mapped_column(primary_key=True)
    run_id: Mapped[str] = mapped_column(index=True)
    part: Mapped[str] = mapped_column(default=Part.OWN, server_default=Part.OWN)
    position: Mapped[int]
    source: Mapped[int | None]
    target: Mapped[int | None]
    """None for the source's own savings."""
    cents: Mapped[int | None]
    tenant: Mapped[str | None]
    """The one that the handler found set. A trigger can't tell."""
    line: Mapped[str | None]
    """With the tenant, it names the effects that must come one at a time, in order."""
    previous: Mapped[int | None]
    """The line's latest effect that the handler could see. Two that overlap see the same one."""
    memo: Mapped[str | None]
    made_in: Mapped[str | None]
    """Names the transaction, if `move_money` made the effect."""
    call: Mapped[str | None]
    """The idempotency key of its list."""
    overflowed: Mapped[bool | None]
    """Whether a plain handler was called by an overflow, and not by the run's own workflow."""
    at: Mapped[float | None] = mapped_column(Double)
    """When a probe ran."""


class Ending(Base):
    """One call of `on_finish`."""

    __tablename__ = "ending"
    seq: Mapped[int] = mapped_column(primary_key=True)
    run_id: Mapped[str]
    tenant: Mapped[str]
    status: Mapped[str]
    done: Mapped[int]


class Reopening(Base):
    """Commits with a retry, and describes the ending that the retry undoes."""

    __tablename__ = "reopening"
    seq: Mapped[int] = mapped_column(primary_key=True)
    run_id: Mapped[str]
    status: Mapped[str]
    done: Mapped[int]
    """The run's own effects, and its compensations."""
    effects: Mapped[int]
    """Its own effects, and those of the runs that it started."""
    effects_at_cancel: Mapped[int | None]


class Storm(Base):
    """A time in which a healthy job may have to wait: a wave of faults, and the recovery."""

    __tablename__ = "storm"
    began: Mapped[float] = mapped_column(Double, primary_key=True)
    ended: Mapped[float] = mapped_column(Double)


_BOOK = """INSERT INTO effect (run_id, position) SELECT run_id, {row}.position FROM intent
           WHERE lot = {row}.lot ORDER BY seq DESC LIMIT 1"""
_TRIGGERS = {
    "sqlite": ["CREATE TRIGGER {name} AFTER {event} ON {table} BEGIN {book}; END"],
    "postgresql": [
        "CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql"
        " AS 'BEGIN {book}; RETURN NULL; END'",
        "CREATE TRIGGER {name} AFTER {event} ON {table} FOR EACH ROW EXECUTE FUNCTION {name}()",
    ],
}


def create(connection, accounts):
    """Makes the tables. Each write to a lot becomes an effect of the lot's latest run."""
    Base.metadata.create_all(connection)
    opening = {"balance": OPENING_BALANCE, "savings": 0}
    connection.execute(insert(Account), [{"id": n + 1, **opening} for n in range(accounts)])
    for table in (Cell.__tablename__, Copy.__tablename__):
        for event, row in (("insert", "NEW"), ("update", "NEW"), ("delete", "OLD")):
            parts = {"name": f"{table}_{event}", "table": table, "book": _BOOK.format(row=row)}
            for statement in _TRIGGERS[connection.dialect.name]:
                connection.exec_driver_sql(statement.format(event=event, **parts))
