"""A schedule as a worker knows it: what it starts, and with what."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from corral.model.schedules import Declaration
from corral.tasks.definition import Definition


@dataclass(frozen=True, eq=False)
class Scheduled:
    declaration: Declaration
    definition: Definition
    options: Mapping[str, Any]
    """The task's options from `using`."""
    arguments: tuple[str, str | None]
    """The arguments as JSON, and a job's key."""
