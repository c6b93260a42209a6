"""Background changes to a SQL database that land exactly once."""

from corral.app import App
from corral.context import Context, Next, Retry
from corral.errors import (
    ActionFailed,
    CorralError,
    InvalidInput,
    RunFailed,
    RunNotFound,
    Unavailable,
    WrongState,
)
from corral.files import File
from corral.flow import Flow
from corral.info import Failure, RunInfo, Status
from corral.run import Run
from corral.times import next_cron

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
