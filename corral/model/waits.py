"""What a run waits for, as data. `Wait.words` turns it into text for a person."""

from __future__ import annotations

from datetime import datetime
from enum import StrEnum

from pydantic import BaseModel, ConfigDict

THROTTLE_FAILED = "it failed with "
"""The detail of a wait for a throttle begins so if the throttle has raised an error."""


class WaitKind(StrEnum):
    TIME = "time"
    ATTEMPT = "attempt"
    DEBOUNCE = "debounce"
    TURN = "turn"
    APPROVAL = "approval"
    RESUME = "resume"
    FAILED_JOB = "failed job"
    MESSAGE = "message"
    RUN = "run"
    COMPENSATION = "compensation"
    ANY_WORKER = "any worker"
    TASK = "task"
    GROUP = "group"
    ARGUMENTS = "arguments"
    CODE = "code"
    TENANTS = "tenants"
    LOGIN = "login"
    ROLE = "role"
    RETRY = "retry"
    LIMIT = "limit"
    THROTTLE = "throttle"
    WORKFLOW = "workflow"


FOR_A_WORKER = (
    *(WaitKind.TASK, WaitKind.ARGUMENTS, WaitKind.CODE, WaitKind.TENANTS),
    *(WaitKind.LOGIN, WaitKind.ROLE, WaitKind.GROUP),
)
"""The waits that a worker with other code, another role or another group may end."""

_WORDS = {
    WaitKind.TIME: "its time",
    WaitKind.ATTEMPT: "its next attempt",
    WaitKind.DEBOUNCE: "its debounce, until {} s pass with no new start",
    WaitKind.TURN: "its turn",
    WaitKind.APPROVAL: "approval by someone other than {}",
    WaitKind.RESUME: "resume{}",
    WaitKind.FAILED_JOB: "the failed job {} to be retried or cancelled",
    WaitKind.MESSAGE: "the message {}",
    WaitKind.RUN: "the run {}",
    WaitKind.COMPENSATION: "its compensations",
    WaitKind.ANY_WORKER: "a worker: none is alive, so start `corral worker`",
    WaitKind.TASK: "a worker that knows the task {}",
    WaitKind.GROUP: "a worker of the group {0}, so start `corral worker --group {0}`",
    WaitKind.ARGUMENTS: "a worker whose {} takes the run's arguments",
    WaitKind.CODE: "the flow's code to match this run",
    WaitKind.TENANTS: "a worker whose App has tenant=",
    WaitKind.LOGIN: "a worker that logs in as {}, who started it, so start `corral worker` with "
    "that role's database URL",
    WaitKind.ROLE: "a worker with the role {}, which wrote its list or old values, so start "
    "`corral worker` with that role's database URL",
    WaitKind.RETRY: "another try after {}",
    WaitKind.LIMIT: "the limit {}",
    WaitKind.THROTTLE: "the throttle {}",
    WaitKind.WORKFLOW: "its workflow, {}",
}


class Wait(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    kind: WaitKind
    subject: str = ""
    """The name of the task, message, job or other thing that is awaited."""
    detail: str = ""
    """An error or an explanation. It may hold users' data, so it stays out of Temporal."""
    task: str = ""
    """The task that the awaited worker must run, which in a flow is one of its actions."""
    since: datetime | None = None
    tried: tuple[str, ...] = ()
    """The workers that have found that they can't do the run's work."""

    def words(self, *, detailed: bool = True) -> str:
        """What follows "waiting for"."""
        whose = self.kind is WaitKind.RESUME and self.subject
        brief = _WORDS[self.kind].format(f" of its {self.subject}" if whose else self.subject)
        return f"{brief}: {self.detail}" if detailed and self.detail else brief
