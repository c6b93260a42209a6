"""An action names the state that it was shown for, and is refused if that state has gone.

A page puts a token of its subject's state in the form. The action's transaction first locks the
subject, and raises `Gone` unless the token still holds. Each action records an event in that
transaction, which outdates the token, so of two requests with one token only the first passes.

subjects.py has the subjects, and web/shown.py shows how a view and its template use them.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Connection

from corral.db.database import Database
from corral.model.errors import WrongState
from corral.ops.words import when
from corral.store import events
from corral.store.events import Event

MOST_TOLD = 5
"""How many events a refusal lists."""


@dataclass(frozen=True)
class State:
    facts: str
    """What the action depends on, apart from what people have done. It leaves out mere progress."""
    words: str
    """The same as a sentence, for a refusal."""


class Subject(ABC):
    """What an action is on. Its methods get the database as the visitor's tenant sees it."""

    looks_alike = False
    """Whether the form looks the same after the action. A browser then keeps the token that it
    first showed, through live updates and Back, where the person would not notice a new one."""

    @property
    @abstractmethod
    def name(self) -> str:
        """The name of its lock, and unless it says otherwise, the target of its events."""

    @abstractmethod
    def state(self, db: Database, connection: Connection) -> State: ...

    def lock(self, db: Database, connection: Connection) -> None:
        lock(db, connection, self.name)

    def mark(self, db: Database, connection: Connection) -> int:
        """The number of an event, such that `since` gives none for it now."""
        return events.last_seq(db, connection, self.name)

    def first_mark(self, db: Database, connection: Connection) -> int:
        """The mark in the token of a page that follows no refusal."""
        return self.mark(db, connection)

    def since(self, db: Database, connection: Connection, mark: int) -> list[Event]:
        """What people have done to it after the event `mark`, newest first."""
        return events.since(db, connection, mark, self.name, MOST_TOLD)

    def has_gone(self, then: str, now: str, happened: Sequence[Event]) -> bool:
        """`then` and `now` are the facts of two states."""
        return then != now or bool(happened)


class Gone(WrongState):
    """The state that a page showed has gone, so nothing was done."""

    def __init__(self, words: str, happened: Sequence[Event], token: str) -> None:
        told = (f"{e.who} {e.action} {e.detail}".strip() + f" ({when(e.at)})." for e in happened)
        super().__init__(" ".join(["Nothing was done.", words, *told]))
        self.words, self.happened = words, happened
        self.token = token
        """That of the present state, with which the person may knowingly go on."""


def lock(db: Database, connection: Connection, name: str) -> None:
    db.lock_name(connection, f"action on {name}")


def token(db: Database, connection: Connection, subject: Subject) -> str:
    return f"{subject.first_mark(db, connection)}:{subject.state(db, connection).facts}"


def gone(db: Database, connection: Connection, subject: Subject, shown: str) -> Gone | None:
    """The refusal that the token `shown` would meet now, if any."""
    mark, _, facts = shown.partition(":")
    latest, state = subject.mark(db, connection), subject.state(db, connection)
    present = f"{latest}:{state.facts}"
    if not (mark.isdecimal() and len(mark) < 19):
        return Gone("The form does not say which state it was shown for.", [], present)
    happened = subject.since(db, connection, int(mark))
    if subject.has_gone(facts, state.facts, happened):
        return Gone(state.words, happened, present)
    return None


def check(db: Database, connection: Connection, subject: Subject, shown: str) -> None:
    """Call it first in the action's transaction, as `audit.recording` does."""
    subject.lock(db, connection)
    if refusal := gone(db, connection, subject, shown):
        raise refusal
