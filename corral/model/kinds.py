"""The kinds of run, and what sets each apart. Other code asks this table, not a kind's name."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from corral.model import limits

Kind = Literal["action", "bulk", "chain", "flow", "job"]


@dataclass(frozen=True)
class Traits:
    workflow_type: str
    """Its workflow's name in Temporal."""
    leading_parameters: tuple[str, ...] = ("ctx",)
    """What Corral passes to the task's function, before the run's arguments."""
    argument_bytes: int = limits.VALUE_BYTES

    calls_in_sequence: bool = False
    """A worker claims the run's own row and makes one handler call at a time (engine/jobs.py).
    So the overflow can take it, and a deploy may turn its task into another such kind."""
    shares_a_line: bool = False
    """It waits in a queue's line, whose runs all share one workflow."""
    has_steps: bool = False
    """Each call may name the next, up to `max_iterations`."""
    has_items: bool = False
    """It works through a stored list. Its lanes hold the claims and the counts, and each item can
    fail on its own. It can be adjusted and undone."""
    is_replayed: bool = False
    """Its function runs inside the workflow, against a journal."""
    takes_messages: bool = False
    owns_runs: bool = False
    """A cancel or a retry reaches the runs that it has started, and it may have compensations."""

    unit: str = "Step"
    """What a page calls one of its calls."""
    counted_in_lists: bool = False
    """A list of runs says how many of its calls are done."""
    counted_in_reports: bool = False
    """So does `corral show`."""


KINDS: dict[str, Traits] = {
    "action": Traits("Action", calls_in_sequence=True),
    "job": Traits("QueueLine", calls_in_sequence=True, shares_a_line=True),
    "chain": Traits(
        "Chain",
        calls_in_sequence=True,
        has_steps=True,
        counted_in_lists=True,
        counted_in_reports=True,
    ),
    "bulk": Traits(
        "BulkRun",
        leading_parameters=("ctx", "item"),
        has_items=True,
        unit="Item",
        counted_in_lists=True,
        counted_in_reports=True,
    ),
    "flow": Traits(
        "Flow",
        leading_parameters=("flow",),
        argument_bytes=limits.FLOW_VALUE_BYTES,
        is_replayed=True,
        takes_messages=True,
        owns_runs=True,
        counted_in_reports=True,
    ),
}

CALLED_IN_SEQUENCE = tuple(kind for kind, traits in KINDS.items() if traits.calls_in_sequence)
