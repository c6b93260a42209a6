"""Chooses the executor of a bulk run."""

from __future__ import annotations

from corral.bulk.executor import Executor
from corral.bulk.handlers import HandlerExecutor
from corral.bulk.list_calls import ListExecutor
from corral.bulk.statements.executor import StatementExecutor
from corral.bulk.undo.executor import UndoExecutor
from corral.bulk.undo.handlers import UndoableHandlerExecutor
from corral.bulk.undo.lists import UndoableListExecutor
from corral.engine.activity import Activity
from corral.model.rows import RunRow

_BY_MODE: dict[str, type[Executor]] = {
    "handler": HandlerExecutor,
    "statement": StatementExecutor,
    "undo": UndoExecutor,
}


def of(activity: Activity, run: RunRow) -> Executor:
    definition = activity.registry[run.task]
    mode = definition.mode
    if definition.signature.takes_lists:
        return (UndoableListExecutor if run.option("undoable") else ListExecutor)(activity, run)
    if mode == "handler" and run.option("undoable"):
        return UndoableHandlerExecutor(activity, run)
    return _BY_MODE[mode](activity, run)
