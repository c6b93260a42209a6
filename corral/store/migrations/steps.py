"""Every step, in order. To add one, write its module, list it here, and raise `schema.VERSION`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from corral.store.migrations import v1, v2, v3
from corral.store.migrations.builder import Begin, Builder


@dataclass(frozen=True, kw_only=True)
class Step:
    upgrade: Callable[[Builder], None]
    """It is one transaction that the app waits for, so it must not read through a large table."""

    oldest: int
    """The lowest `schema.VERSION` with which a Corral may still use the tables after this step.

    Repeat the previous step's number if this one only adds: tables, indexes that are not unique,
    and columns that are nullable or have a default. The older Corral then goes on working, so the
    new code must bear with rows that lack the new values, and with rows in new tables whose run
    has been pruned. It must also store nothing that the older one would misread, such as a new
    status, option or kind of wait, and must keep the workflows' commands as they are.

    For any other change, give this step's own number. Older workers then stop.
    """

    alters: Sequence[str] = ()
    """The existing tables that `upgrade` changes, in the order in which the app writes to them.

    They are locked together beforehand, so that the step never waits while others wait for it.
    """

    afterwards: Callable[[Begin], None] | None = None
    """The slow part: indexes on existing tables, and values for existing rows.

    `corral migrate` or the first worker does it, with a transaction for each `with begin()`.
    Callers use the tables meanwhile. It begins anew if it is cut short, so it must bear repeating.
    """


STEPS = [
    Step(upgrade=v1.upgrade, oldest=1),
    Step(upgrade=v2.upgrade, oldest=2),
    Step(upgrade=v3.upgrade, oldest=3, alters=v3.ALTERS, afterwards=v3.afterwards),
]
