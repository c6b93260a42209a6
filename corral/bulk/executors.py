"""Chooses the executor of a bulk run."""

from __future__ import annotations

from corral.bulk.executor import Executor
from corral.bulk.handlers import HandlerExecutor
from corral.bulk.statements.executor import StatementExecutor
from corral.bulk.undo.executor import UndoExecutor
from corral.bulk.undo.handlers import UndoableHandlerExecutor
from corral.engine.activity import Activity
from corral.model.rows import RunRow

_BY_MODE: dict[str, type[Executor]] = {
    "handler": HandlerExecutor,
    "statement": StatementExecutor,
    "undo": UndoExecutor,
}


def of(activity: Activity, run: RunRow) -> Executor:
    mode = activity.registry[run.task].mode
    if mode == "handler" and run.option("undoable"):
        return UndoableHandlerExecutor(activity, run)
    return _BY_MODE[mode](activity, run)
