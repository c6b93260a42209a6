"""Lets a test be sure that it has covered the paths that a handler is not told of."""

import inspect
import secrets
import traceback

from corral.activities import work_overflow


def is_in_overflow():
    """Whether an overflow has called the plain handler that asks, and not its own workflow."""
    stack = traceback.walk_stack(inspect.currentframe())
    return any(frame.f_globals is vars(work_overflow) for frame, _ in stack)


def transaction_of(session):
    """A name for the transaction of a handler's session. SQLite has none of its own."""
    connection = vars(session.link).setdefault("chaos_name", secrets.token_hex(8))
    return f"{connection} {session.link.generation}"
