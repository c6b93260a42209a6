"""The commands that a flow's code sends to its activity, and the journal entries that answer it.

Annotations are not postponed here, since Temporal would compile them anew for every payload.
"""

import itertools
import json
from dataclasses import dataclass, field
from typing import Any, Literal, Self, TypedDict


@dataclass
class Call:
    """A start or a compensation in a batch."""

    task: str
    args: str
    key: str | None = None
    options: str = "{}"


class Outcome(TypedDict, total=False):
    """How a started run has ended."""

    task: str
    """The task that returned the result, which in a chain is the last step's."""
    info: str
    result: str
    error: str
    """Why the flow can't be given `info` or `result`: they are too large."""


@dataclass
class Command:
    kind: Literal["open", "look", "commit", "outcome", "finish", "fail", "stall"] = "look"
    """`open` fetches the arguments and `look` the journal. `outcome` ends a sleep or a wait."""
    position: int = 0
    """Its place in the journal. A command for a position that is already written does nothing."""
    actions: list[str] = field(default_factory=list)
    arguments: list[str] = field(default_factory=list)
    starts: list[Call] = field(default_factory=list)
    compensations: list[Call] = field(default_factory=list)
    iteration: int = 1
    """The place of the batch's first action in the flow. Its compensations follow its actions."""
    point: str = ""
    """What the flow did here, as in "call" or "wait_for approved"."""
    seconds: float | None = None
    """The length of the sleep, or the timeout of the wait."""
    until: float | None = None
    """The deadline of a wait that goes on after a message that the flow has refused."""
    message: str | None = None
    schema: str | None = None
    run: str | None = None
    """The started run that the flow waits for, or whose failure has ended it."""
    ahead: list[str] = field(default_factory=list)
    """Runs that it is likely to wait for next. Those that are complete come with the answer."""
    patches: list[str] = field(default_factory=list)
    value: str | None = None
    """The flow's result, or a message that it refuses for `error`."""
    error: str | None = None
    traceback: str | None = None
    worker: str | None = None
    """For `stall`: the worker whose version of the code does not fit the journal."""
    forget: bool = False
    """The last entry is the failure that ended the flow, so a retry must make it anew."""

    @property
    def is_empty(self) -> bool:
        return not (self.actions or self.starts or self.compensations)

    def shape(self) -> list[tuple[str, int]]:
        """What the batch holds. A start or a compensation has that word before its task's name."""
        names = itertools.chain(
            self.actions,
            (f"start {each.task}" for each in self.starts),
            (f"compensation {each.task}" for each in self.compensations),
        )
        return [(name, len(list(same))) for name, same in itertools.groupby(names)]


@dataclass
class Entry:
    point: str
    actions: list[tuple[str, int]]
    """The batch's task names, each with how often it came in a row."""
    patches: list[str]
    at: float
    value: str | None = None
    """What `call` returned, or the message that came."""
    until: float | None = None
    """The deadline that the wait had when that message came."""
    failed: str | None = None
    """The action that rolled the batch back, with `error`."""
    error: str | None = None
    started: list[str] = field(default_factory=list)
    """The ids of the runs that the batch has started."""
    run: str | None = None
    """The run that was awaited."""
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    """By the run's id. The awaited run has none if the wait timed out."""

    @classmethod
    def answering(cls, command: Command, at: float, **outcome: Any) -> Self:
        return cls(command.point, command.shape(), command.patches, at, run=command.run, **outcome)

    @classmethod
    def read(cls, stored: str) -> Self:
        return cls(**json.loads(stored))

    def write(self) -> str:
        needed = ("point", "actions", "patches", "at")
        fields = {name: value for name, value in vars(self).items() if value or name in needed}
        return json.dumps(fields, separators=(",", ":"))


@dataclass
class Reply:
    length: int
    """The number of entries in the whole journal."""
    entries: list[str] = field(default_factory=list)
    """The entries from the command's position on."""
    task: str | None = None
    args: str = "{}"
    began: float = 0
    unwinding: bool = False
    """The flow has failed or was cancelled, so its code is not run any more."""
    move: bool = False
    """Another worker may have code that fits the run, so the workflow should leave this one."""
