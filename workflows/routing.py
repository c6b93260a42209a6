"""Sends a workflow's activities to one group's workers.

Every worker polls the common task queue. An activity that meets another group's work says so in its
result, and the workflow's next activities go to that group's own task queue.
"""

from __future__ import annotations

from datetime import timedelta
from typing import Any

from temporalio import exceptions, workflow

from corral.model import contract, timing


def to_group(group: str, seconds: float = timing.GROUP_PATIENCE) -> dict[str, Any]:
    """The options of an activity that one of the group's workers must take within `seconds`."""
    return {
        "task_queue": contract.group_queue(workflow.info().task_queue, group),
        "schedule_to_start_timeout": timedelta(seconds=seconds),
    }


def was_not_taken(error: exceptions.ActivityError) -> bool:
    """Temporal retries an activity after any other timeout, so no other reaches a workflow."""
    return isinstance(error.cause, exceptions.TimeoutError)
