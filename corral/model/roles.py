"""As whom a run acts: a connection's roles, and the session in which a command previewed it."""

from __future__ import annotations

from dataclasses import dataclass, field

from corral.model.errors import CorralError


class Refused(CorralError):
    """The run may not go on, and no one item is at fault. So the whole run fails."""


@dataclass(frozen=True)
class Roles:
    """Both are None in a database that has no roles."""

    login: str | None = None
    """The role that logged in. No `SET ROLE` changes it."""
    role: str | None = None
    """The role whose rights apply."""


@dataclass(frozen=True)
class Previewed:
    """What decided the rows that a command showed. Each of its run's transactions gets the same."""

    tables: list[str]
    """The ids of the statement's source and target."""
    role: str | None = None
    settings: dict[str, str | None] = field(default_factory=dict)
    """None stands for a custom setting that the session did not have."""
