"""The words that Temporal's UI shows for a workflow. They hold no argument and no error."""

from __future__ import annotations

import re
from datetime import UTC, datetime

from corral.model import naming
from corral.model.contract import DOORBELL, DROP_JOB, MOST_COUNTED, RETRY_JOB, Progress
from corral.model.waits import Wait, WaitKind

_ENDED = ("complete", "failed", "cancelled", "capped", "expired", "pruned", "idle", "ended")
_ITS_TIME = Wait(kind=WaitKind.TIME).words()
_SEND = "**Send an Update**, or a Signal:"

_OF_A_RUN = (
    "**Request Cancellation** cancels the run. What has committed stays.",
    "**Terminate** pauses the run. `corral resume {run}` then gives it a new workflow.",
    f"{_SEND} `pause` lets no further call begin, and `resume` lifts that.",
)
_BUTTONS = {
    "Flow": (
        *_OF_A_RUN,
        f"{_SEND} any other name, under Custom, is a message with the Data as its value.",
    ),
    "BulkLane": (
        "**Request Cancellation** cancels the whole run. What has committed stays.",
        "**Terminate** pauses the whole run, until `corral resume {run}`.",
        f"{_SEND} `pause` and `resume` act on the whole run.",
    ),
    "QueueLine": (
        "**Request Cancellation** cancels **all** of the line's jobs, and lifts its pause.",
        "**Terminate** pauses the line. `corral resume {line}` then gives it a new workflow.",
        f"{_SEND} `{RETRY_JOB}` or `{DROP_JOB}` acts on the one failed job that holds the line.",
        f"{_SEND} `pause` lets no further job begin, and `resume` lifts that. "
        f"The signal `{DOORBELL}` counts the jobs anew.",
    ),
}


def page(name: str, kind: str, report: Progress, seen: float | None, answer: str | None) -> str:
    """The current details. `seen` is when `report` was read from SQL, if it has been."""
    group, run = name.partition("/")[0], name.rpartition("/")[2]
    subject = {"QueueLine": "This line of ", "BulkLane": "This lane of "}.get(kind, "")
    headline = f"{subject}{plain(group)} is **{report.status}**"
    if seen is not None:
        headline += f": {plain(counts(report))}. As of {_time(datetime.fromtimestamp(seen, UTC))}"
    parts = [f"{headline}."]
    if answer:
        parts.append(f"The last request: {plain(answer)}")
    if report.status not in _ENDED:
        buttons = "\n".join(f"- {each}" for each in _BUTTONS.get(kind, _OF_A_RUN))
        parts.append(buttons.format(run=run, line=_options_for(name)))
    if kind == "QueueLine":
        command = f"`corral list --queue {group} --status failed`, then `corral show JOB`"
    else:
        command = f"`corral show {run}`"
    return "\n\n".join([*parts, f"For arguments and errors: {command}."])


def _options_for(line: str) -> str:
    """A name spells its key and tenant only roughly, so a person must fill them in."""
    key = " --key KEY" * ("/" in naming.undivided(line))
    return f"--queue {naming.group_of(line)}{key}" + " --tenant TENANT" * bool(
        naming.tenant_of(line)
    )


def counts(report: Progress) -> str:
    total = "" if report.total is None else f" of {report.total:,}"
    parts = [f"{report.done:,}{total} done"]
    parts += [f"{report.failed:,} failed"] * bool(report.failed)
    parts += [f"{report.skipped:,} skipped"] * bool(report.skipped)
    if (jobs := report.jobs_waiting) is not None:
        more = " or more" * (jobs >= MOST_COUNTED)
        parts.append("1 job waits" if jobs == 1 else f"{jobs:,}{more} jobs wait")
    due = report.due and _time(datetime.fromisoformat(report.due))
    if due and report.waiting_for in (None, _ITS_TIME):
        parts.append(f"due at {due}")
    elif report.waiting_for:
        parts.append(f"waiting for {report.waiting_for}" + f" until {due}" * bool(due))
    return ", ".join(parts)


def summary(text: str) -> str:
    """`text` as the label of a timer or an activity, for which Temporal allows 400 bytes."""
    return text.encode(errors="replace")[:180].decode(errors="ignore")


def plain(text: str) -> str:
    """`text`, shown as it is by Temporal's UI, which reads Markdown."""
    return re.sub(r"[\\`*\[\]<>&~|#!]|\b_|_\b", r"\\\g<0>", " ".join(text.split()))


def _time(at: datetime) -> str:
    return f"{at:%Y-%m-%d %H:%M:%S} UTC"
