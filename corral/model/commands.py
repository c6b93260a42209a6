"""What a flow's code asks for, and the journal entries that answer it."""

from __future__ import annotations

import itertools
import json
from dataclasses import dataclass, field
from typing import Literal


@dataclass
class Command:
    kind: Literal["open", "look", "commit", "outcome", "finish", "fail", "stall"] = "look"
    """`open` fetches the arguments and `look` the journal. `outcome` ends a sleep or a wait."""
    position: int = 0
    """In the journal. A command for a position that is already written does nothing."""
    actions: list[str] = field(default_factory=list)
    arguments: list[str] = field(default_factory=list)
    iteration: int = 1
    """The place of the batch's first action in the flow."""
    point: str = ""
    """What the flow did here, as in "call" or "wait_for approved"."""
    seconds: float | None = None
    """Of the sleep or wait."""
    message: str | None = None
    schema: str | None = None
    patches: list[str] = field(default_factory=list)
    value: str | None = None
    """The flow's result, or a message that it refuses for `error`."""
    error: str | None = None
    traceback: str | None = None
    worker: str | None = None
    """The worker whose code has stalled."""
    forget: bool = False
    """The last entry is the failure that ended the flow, so a retry must make it anew."""

    def shape(self) -> list[tuple[str, int]]:
        return [(name, len(list(same))) for name, same in itertools.groupby(self.actions)]


@dataclass
class Entry:
    point: str
    actions: list[tuple[str, int]]
    """Each name, with how often it came in a row."""
    patches: list[str]
    at: float
    value: str | None = None
    """What `call` returned, or the message that came."""
    failed: str | None = None
    """The action that rolled the batch back, with `error`."""
    error: str | None = None

    @classmethod
    def answering(cls, command: Command, at: float, **outcome: str | None) -> Entry:
        return cls(command.point, command.shape(), command.patches, at, **outcome)

    @classmethod
    def read(cls, stored: str) -> Entry:
        return cls(**json.loads(stored))

    def write(self) -> str:
        return json.dumps(vars(self), separators=(",", ":"))


@dataclass
class Reply:
    length: int
    """Of the whole journal."""
    entries: list[str] = field(default_factory=list)
    """From the command's position on."""
    task: str | None = None
    args: str = "{}"
    began: float = 0
