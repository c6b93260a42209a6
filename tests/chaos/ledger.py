"""The harness's own tables. None has a unique constraint that could hide a double."""

from sqlalchemy import Index, text
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

OPENING_BALANCE = 10_000
BUSY_ACCOUNTS = 500
"""Transfers stay among this many accounts, so that they conflict now and then."""


class Base(DeclarativeBase):
    pass


class Account(Base):
    __tablename__ = "account"
    id: Mapped[int] = mapped_column(primary_key=True)
    balance: Mapped[int]
    savings: Mapped[int]


class Intent(Base):
    """Commits with a start, and says what the run must do: the positions from 1 to `size`."""

    __tablename__ = "intent"
    seq: Mapped[int] = mapped_column(primary_key=True)
    run_id: Mapped[str] = mapped_column(index=True)
    size: Mapped[int]
    reports: Mapped[bool]
    """Its task has an `on_finish`."""
    sent: Mapped[int] = mapped_column(default=0)
    """How many messages it has been sent."""


class Undone(Base):
    """A start that the driver rolled back."""

    __tablename__ = "undone"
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
    position: Mapped[int]
    source: Mapped[int]
    target: Mapped[int | None]
    """None for the source's own savings."""
    cents: Mapped[int]
    line: Mapped[str | None]
    """Names the effects that must come one at a time, in order."""
    previous: Mapped[int | None]
    """The line's latest effect that the handler could see. Two that overlap see the same one."""


class Ending(Base):
    """One call of `on_finish`."""

    __tablename__ = "ending"
    seq: Mapped[int] = mapped_column(primary_key=True)
    run_id: Mapped[str]
    status: Mapped[str]
    done: Mapped[int]


class Reopening(Base):
    """Commits with a retry, and describes the ending that the retry undoes."""

    __tablename__ = "reopening"
    seq: Mapped[int] = mapped_column(primary_key=True)
    run_id: Mapped[str]
    status: Mapped[str]
    effects: Mapped[int]
    effects_at_cancel: Mapped[int | None]
    """Counted as soon as `cancel()` had returned."""
