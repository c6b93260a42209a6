"""Background changes to a SQL database that land exactly once."""

from corral.api.alembic import include_name
from corral.api.app import App
from corral.api.run import Run
from corral.api.schedules import Schedule
from corral.db.postgres.replicas import replica_lag
from corral.flows.flow import Flow
from corral.flows.handles import Started
from corral.model.context import AsyncContext, CallStopped, Context, Next, Retry, Work
from corral.model.errors import (
    ActionFailed,
    CorralError,
    InvalidInput,
    RunFailed,
    RunNotFound,
    Unavailable,
    WrongState,
)
from corral.model.info import Failure, RowChange, RunInfo, RunProgress, Status
from corral.model.times import next_cron
from corral.sources.files import File

__all__ = [
    "ActionFailed",
    "App",
    "AsyncContext",
    "CallStopped",
    "Context",
    "CorralError",
    "Failure",
    "File",
    "Flow",
    "InvalidInput",
    "Next",
    "Retry",
    "RowChange",
    "Run",
    "RunFailed",
    "RunInfo",
    "RunNotFound",
    "RunProgress",
    "Schedule",
    "Started",
    "Status",
    "Unavailable",
    "Work",
    "WrongState",
    "include_name",
    "next_cron",
    "replica_lag",
]
