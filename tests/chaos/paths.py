"""Lets a test be sure that it has covered the overflow, which a handler is not told of."""

import inspect
import traceback

from corral.activities import work_overflow


def is_in_overflow():
    """Whether an overflow has called the plain handler that asks, and not its own workflow."""
    stack = traceback.walk_stack(inspect.currentframe())
    return any(frame.f_globals is vars(work_overflow) for frame, _ in stack)
