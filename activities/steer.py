"""Carries out a pause, resume or cancel that was asked of a workflow, as in Temporal's UI."""

from __future__ import annotations

import contextlib

from corral.engine.activity import Shift
from corral.model.contract import Outlook
from corral.model.errors import WrongState
from corral.store import lines
from corral.store.steering import Steering


def work(shift: Shift) -> Outlook:
    line, command = shift.turn.line, shift.turn.command
    assert command is not None
    with contextlib.suppress(WrongState), shift.db.write() as connection:
        steering = Steering(shift.db, connection, shift.clock.now())
        if not lines.is_queues(line):
            getattr(steering, command)(shift.turn.run_id)
        elif command == "pause":
            steering.hold(lines.LINE + line)
        elif command == "resume":
            steering.resume_lines(line.partition("/")[0], line)
        else:
            steering.cancel_line(line)
    return Outlook()
