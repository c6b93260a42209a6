"""Carries out a pause, resume or cancel that was asked of a workflow, as in Temporal's UI."""

from __future__ import annotations

import contextlib

from corral.engine.activity import Activity
from corral.engine.watchdog import blocking_activity
from corral.model.contract import ActivityResult
from corral.model.errors import WrongState
from corral.store import lines
from corral.store.steering import Steering


@blocking_activity
def steer(activity: Activity) -> ActivityResult:
    name, order = activity.input.workflow, activity.input.order
    assert order is not None
    with contextlib.suppress(WrongState), activity.db.write() as connection:
        steering = Steering(activity.db, connection, activity.clock.now())
        if not lines.is_line(name):
            getattr(steering, order)(activity.input.run_id)
        elif order == "pause":
            steering.pause_lines(lines.group_of(name), name)
        elif order == "resume":
            steering.resume_lines(lines.group_of(name), name)
        else:
            steering.cancel_line(name)
    return ActivityResult()
