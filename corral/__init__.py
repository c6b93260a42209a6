"""Background changes to a SQL database that land exactly once."""

from corral.api.app import App
from corral.api.run import Run
from corral.flows.flow import Flow
from corral.model.context import Context, Next, Retry
from corral.model.errors import (
    ActionFailed,
    CorralError,
    InvalidInput,
    RunFailed,
    RunNotFound,
    Unavailable,
    WrongState,
)
from corral.model.info import Failure, RunInfo, Status
from corral.model.times import next_cron
from corral.sources.files import File

__all__ = [
    "ActionFailed",
    "App",
    "Context",
    "CorralError",
    "Failure",
    "File",
    "Flow",
    "InvalidInput",
    "Next",
    "Retry",
    "Run",
    "RunFailed",
    "RunInfo",
    "RunNotFound",
    "Status",
    "Unavailable",
    "WrongState",
    "next_cron",
]
