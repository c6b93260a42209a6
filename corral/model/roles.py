"""A connection's database roles, and the session settings under which a run was previewed."""

from __future__ import annotations

from dataclasses import dataclass, field

from corral.model.errors import CorralError


class Refused(CorralError):
    """The run may not go on, for a reason that is no single item's. So the whole run fails."""


@dataclass(frozen=True)
class Roles:
    """Both are None in a database that has no roles."""

    login: str | None = None
    """The role that logged in. No `SET ROLE` changes it."""
    role: str | None = None
    """The role whose rights apply."""


@dataclass(frozen=True)
class Previewed:
    """The role and settings under which a preview chose its rows. The run uses the same ones."""

    tables: list[str]
    """The ids of the statement's source and target."""
    role: str | None = None
    settings: dict[str, str | None] = field(default_factory=dict)
    """None stands for a custom setting that the session did not have."""
