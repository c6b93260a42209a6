"""The words that Temporal's UI shows for a workflow. They hold no argument and no error.

Every command in them works as it stands. One for a line names it by its workflow's id, since that
holds the key and the tenant exactly, though only as a hash.
"""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator
from datetime import UTC, datetime
from urllib.parse import quote, urlencode, urlsplit

from corral.model import naming
from corral.model.contract import (
    DASHBOARD_VARIABLE,
    DOORBELL,
    DROP_JOB,
    MOST_COUNTED,
    RETRY_JOB,
    Progress,
)
from corral.model.schedules import schedule_of
from corral.model.waits import Wait, WaitKind

_ENDED = ("complete", "failed", "cancelled", "capped", "expired", "pruned", "idle", "ended")
_ITS_TIME = Wait(kind=WaitKind.TIME).words()
_MARKUP = re.compile(r"(`corral [^`]*`)|[\\`*\[\]<>&~|#!]|\b_|_\b")
_SEND = "**Send an Update**, or a Signal:"

_OF_A_RUN = (
    "**Request Cancellation** cancels the run. What has committed stays.",
    "**Terminate** pauses the run. `corral resume {it}` then gives it a new workflow.",
    f"{_SEND} `pause` lets no further call begin, and `resume` lifts that.",
)
_BUTTONS = {
    "Flow": (
        *_OF_A_RUN,
        f"{_SEND} any other name, under Custom, is a message with the Data as its value.",
    ),
    "BulkLane": (
        "**Request Cancellation** cancels the whole run. What has committed stays.",
        "**Terminate** pauses the whole run, until `corral resume {it}`.",
        f"{_SEND} `pause` and `resume` act on the whole run.",
    ),
    "QueueLine": (
        "**Request Cancellation** cancels **all** of the line's jobs, and lifts its pause.",
        "**Terminate** pauses the line. `corral resume {it}` then gives it a new workflow.",
        f"{_SEND} `{RETRY_JOB}` or `{DROP_JOB}` acts on the one failed job that holds the line.",
        f"{_SEND} `pause` lets no further job begin, and `resume` lifts that. "
        f"The signal `{DOORBELL}` counts the jobs anew.",
    ),
}


def page(
    workflow_id: str, kind: str, report: Progress, seen: float | None, answer: str | None
) -> str:
    """The current details. `seen` is when `report` was read from SQL, if it has been."""
    group = naming.group_of(workflow_id.rpartition("@")[0])
    if schedule := schedule_of(group):
        subject, advice = (
            f"This workflow of the schedule {schedule}",
            _of_schedule(schedule, report),
        )
    elif kind == "QueueLine":
        subject, advice = f"This line of {group}", _of_line(workflow_id, group, report)
    else:
        subject = f"This lane of {group}" if kind == "BulkLane" else group
        run = re.sub(r"(/lane-\d+)?@\w+$", "", workflow_id).rpartition("/")[2]
        advice = _of_run(run, group, kind, report)
    verb = "has" if report.status in ("failed", "expired", "ended") else "is"
    headline = f"{plain(subject)} {verb} **{report.status}**"
    if seen is not None:
        headline += f": {plain(counts(report))}. As of {_time(datetime.fromtimestamp(seen, UTC))}"
    last = [f"The last request: {plain(answer)}"] if answer else []
    return "\n\n".join([f"{headline}.", *last, *advice])


def _of_run(run: str, task: str, kind: str, report: Progress) -> Iterator[str]:
    if report.awaited_type and report.waiting_for:
        yield f"The message's Data must be {report.awaited_type}."
    if report.may_retry and report.status != "capped":
        yield f"To do what it has not committed: `corral retry {run}`."
    elif report.may_retry and report.done:
        more = f"corral retry {run} --max-iterations {2 * report.done}"
        yield f"To allow it as many steps again: `{more}`."
    yield from _buttons(kind, run, report)
    if report.due and kind != "BulkLane":
        yield _due_soon("task", task)
    if report.status != "pruned":
        yield f"For arguments and errors: `corral show {run}`."


def _of_line(workflow_id: str, queue: str, report: Progress) -> Iterator[str]:
    line = "-- " * workflow_id.startswith("-") + shlex.quote(workflow_id)
    if job := report.waiting_for and report.failed_job:
        yield (
            f"`corral show {job}` says why that job failed. `corral retry {job}` tries it again, "
            f"and `corral cancel {job}` drops it."
        )
    yield from _buttons("QueueLine", line, report)
    if report.due:
        yield _due_soon("queue", queue)
    if not job:
        failed = f" For the queue's failed jobs: `corral list --queue {queue} --status failed`."
        yield f"For a job of this line: `corral show {line}`.{failed * bool(report.failed)}"


def _of_schedule(name: str, report: Progress) -> Iterator[str]:
    resume = f"`corral resume --schedule {name}`"
    if report.status in _ENDED:
        yield f"The schedule was paused, changed or removed. If it was paused, {resume} goes on."
    else:
        yield (
            "- **Request Cancellation**, **Terminate** and the update `pause` each pause the "
            "schedule, and end this workflow. The runs that it has started go on.\n"
            f"- {resume} then goes on with the next tick, in a new workflow."
        )
    yield f"For its ticks: `corral schedules`. For its runs: `corral list --schedule {name}`."


def _buttons(kind: str, it: str, report: Progress) -> Iterator[str]:
    if report.status not in _ENDED:
        yield "\n".join(f"- {each}" for each in _BUTTONS.get(kind, _OF_A_RUN)).format(it=it)


def _due_soon(option: str, name: str) -> str:
    """Temporal's list can't be filtered by a due time, so this names the lists that can."""
    command = f"corral list --{option} {name} --status pending --due-before +1d"
    page = "the dashboard's page Due"
    base = urlsplit(os.environ.get(DASHBOARD_VARIABLE, ""))
    if base.scheme in ("http", "https"):  # The link leaves out any password and any token.
        address = f"{base.scheme}://{base.netloc.rpartition('@')[2]}{quote(base.path, '/%')}"
        page = f"[{page}]({address.rstrip('/')}/due?{urlencode({option: name})})"
    return f"For all of {plain(name)} that is due within a day: `{command}`, or {page}."


def summary_of(workflow: str, kind: str) -> str:
    """The line that stands above the details, for as long as the workflow runs."""
    group = naming.group_of(workflow)
    if schedule := schedule_of(group):
        return f"The ticks of the schedule {plain(schedule)}"
    return f"A line of the queue {plain(group)}" if kind == "job" else f"{plain(group)} ({kind})"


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
    """`text`, shown as it is by Temporal's UI, which reads Markdown.

    A command in backticks stays code, since the UI gives all else curly quotes and long dashes.
    """
    return _MARKUP.sub(lambda found: found[1] or f"\\{found[0]}", " ".join(text.split()))


def _time(at: datetime) -> str:
    return f"{at:%Y-%m-%d %H:%M:%S} UTC"
