"""Chooses the executor of a bulk run."""

from __future__ import annotations

from corral.bulk.executor import Executor
from corral.bulk.handlers import HandlerExecutor
from corral.engine.activity import Activity
from corral.model.rows import RunRow

_BY_MODE: dict[str, type[Executor]] = {"handler": HandlerExecutor}


def of(activity: Activity, run: RunRow) -> Executor:
    return _BY_MODE[activity.registry[run.task].mode](activity, run)
