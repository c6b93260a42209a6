"""Pause, resume, cancel, retry and reschedule. Each only writes rows, in its caller's commit."""

from __future__ import annotations

import json
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, select, text

from corral.db.database import Database
from corral.model import naming
from corral.model.errors import WrongState
from corral.model.info import Status
from corral.model.rows import RunRow
from corral.model.text import counted
from corral.model.transitions import Transition
from corral.model.waits import FOR_A_WORKER
from corral.store import (
    approvals,
    claims,
    compensations,
    debouncing,
    endings,
    files,
    flow_runs,
    grips,
    holds,
    lines,
    outbox,
    runs,
    undo,
    upcoming,
)

_EVICTIONS = 5


@dataclass
class Steering:
    db: Database
    connection: Connection
    now: datetime
    evicts: bool = True
    """Whether stopping a run also ends its open transactions, which no rollback would undo."""
    inside: str | None = None
    """The run whose handler is steering, if one is."""

    def pause(self, run_id: str) -> None:
        run = self.live(run_id, "paused")
        holds.add(self.db, self.connection, run.id)
        grips.keep_paused(self.db, self.connection, run.id)
        self.wake(run)

    def resume(self, run_id: str) -> None:
        run = self.live(run_id, "resumed")
        holds.lift(self.db, self.connection, run.id)
        if hold := holds.of(self.db, self.connection, run).get(holds.PAUSED):
            raise WrongState(
                f"Job {run.id} waits in a paused {hold.target.partition(' ')[0]}. Resume that "
                f"instead, as with: corral resume {shlex.join(holds.resume_flags(hold, run))}"
            )
        self.wake(run)

    def cancel(self, run_id: str) -> None:
        run = runs.get(self.db, self.connection, run_id)
        if run.awaits_approval:  # It may be approved before it is locked.
            run = runs.get(self.db, self.connection, run_id, lock=True)
        if run.awaits_approval:
            approvals.turn_down(self.db, self.connection, run, self.now)
        else:
            self.stop(run, Transition.CANCEL)

    def stop(self, run: RunRow, ending: Transition, **columns: Any) -> None:
        """Ends a run that may have handlers under way. It leaves one that has ended as it is."""
        run, is_live = self._lock_to_stop(run, ending)
        if not is_live:
            return
        if run.traits.owns_runs and ending is Transition.CANCEL:
            self.cancel_started(run)
        endings.end(self.db, self.connection, run, ending, self.now, **columns)
        self.wake(run)

    def cancel_started(self, flow: RunRow) -> None:
        """Cancels the runs that a flow has started, and theirs.

        They are locked from the top, so that none starts more, and ended from the bottom, so that
        each flow can tell whether its own have stopped. A handler can't cancel its own run, so that
        one is left for the flow's unwinding.
        """
        flows, live = [flow], []
        for parent in flows:
            for child in flow_runs.to_cancel(self.db, self.connection, parent.id):
                if child.id == self.inside:
                    continue
                run, is_live = self._lock_to_stop(child, Transition.CANCEL)
                flows += [run] * (run.traits.owns_runs)
                live += [run] * is_live
                was_failed = run.status == Status.FAILED
                if (is_live and not was_failed) or run.status == Status.COMPLETE:
                    flow_runs.mark_for_retry(self.db, self.connection, parent.id, run.id)
        # A merged job goes first, since the end of the job that serves it would change its row.
        live.sort(key=lambda run: run.stage == "merged")
        for run in reversed(live):
            debouncing.send_back(self.db, self.connection, run, self.now)  # Others' starts stay.
            endings.end(self.db, self.connection, run, Transition.CANCEL, self.now)
            self.wake(run)

    def _lock_to_stop(self, run: RunRow, ending: Transition) -> tuple[RunRow, bool]:
        """Locks the run's row, and says whether it can be stopped. A compensating flow can't."""
        if run.ending and ending is Transition.CANCEL:
            return run, False
        self.evict([run])  # A handler that hangs just before its commit has the row locked.
        run = runs.get(self.db, self.connection, run.id, lock=True)
        if run.stage is None or (run.ending and ending is Transition.CANCEL):
            return run, False
        self.evict([run])
        return run, True

    def retry(self, run_id: str, options: Mapping[str, Any], cap: int | None, depth: int) -> None:
        """`cap` and `depth` are the limits that hold from now on."""
        debouncing.lock_server(self.db, self.connection, run_id)  # first, or two retries deadlock
        run = runs.get(self.db, self.connection, run_id, lock=True)
        self.check_retry(run, cap, depth)
        if run.request and "max_iterations" in options:
            raise WrongState(
                f"Run {run.id} was approved with its present cap, so that can't be changed. "
                f"Start {run.task} anew, to ask for more steps."
            )
        for each in self._retried_with(run, depth):
            self._retry(each, {})
        self._retry(run, options)

    def _retried_with(self, flow: RunRow, depth: int) -> list[RunRow]:
        """The run whose failure ended a flow, or those that its cancel stopped, and so on down."""
        flows, found = [flow] * (flow.traits.owns_runs and not flow.ending), {}
        for parent in flows:
            for run in flow_runs.marked_for_retry(self.db, self.connection, parent.id):
                if run.id in found or run.id == flow.id:
                    continue
                if run.status in Transition.RETRY.sources:
                    try:
                        self.check_retry(
                            run, run.iterations if run.status == "capped" else None, depth
                        )
                    except WrongState as refusal:
                        raise WrongState(
                            f"Run {flow.id} needs the {run.task} that it started. {refusal}"
                        ) from None
                    found[run.id] = run
                flows += [run] * (run.traits.owns_runs and not run.ending and run not in flows)
        for each in flows:
            flow_runs.clear_marks(self.db, self.connection, each.id)
        return list(found.values())

    def retry_obstacle(self, run: RunRow, depth: int) -> str | None:
        """Why a retry would be refused. A chain's cap does not count, as a retry can raise it."""
        try:
            self.check_retry(run, None, depth)
        except WrongState as refusal:
            return str(refusal)
        return None

    def check_retry(self, run: RunRow, cap: int | None, depth: int) -> None:
        Transition.RETRY.of(run)
        if run.lacks_approval:
            raise WrongState(
                f"Run {run.id} was never approved, so it can't be retried. Make a new request."
            )
        if run.option("undoable") and (undos := undo.undos_of(self.db, self.connection, run.id)):
            raise WrongState(
                f"Run {run.id} has been undone by run {undos[-1].id}, so a retry would do only a "
                f"part of its work. Start {run.task} anew."
            )
        if mending := files.mended_by(self.db, self.connection, run):
            raise WrongState(
                f"The failed rows of run {run.id} were downloaded and given to run {mending.id}, "
                "so a retry could do them twice. Go on from there."
            )
        if run.option("dry_run") and runs.has_children(self.db, self.connection, run.id):
            raise WrongState(
                f"Run {run.id} is the preview of another run, so it must stay as it was shown."
            )
        if run.started_at is None and run.depth > depth:
            raise WrongState(f"Run {run.id} is at depth {run.depth}. Raise App(max_depth=) first.")
        if run.traits.has_steps and cap is not None and run.iterations >= cap:
            raise WrongState(
                f"Run {run.id} has made {counted(run.iterations, 'step')}, and its cap is {cap}. "
                "Raise it: "
                "retry(max_iterations=...), or `corral retry --max-iterations`."
            )
        if (
            run.ending
            and compensations.exist(self.db, self.connection, run.id)
            and not compensations.next_due(self.db, self.connection, run.id)
        ):
            raise WrongState(
                f"Run {run.id} has been compensated, so it can't go on from its last commit. "
                f"Start {run.task} anew."
            )

    def retried(self, run: RunRow, options: Mapping[str, Any]) -> dict[str, Any]:
        """The columns that a retry writes."""
        due = min(run.scheduled_at, self.now) if run.attempt else run.scheduled_at
        return {
            **Transition.RETRY.of(run),
            "attempt": 0,
            "options": json.dumps(json.loads(run.options) | dict(options)),
            **dict.fromkeys(("finished_at", "finisher", "error", "traceback")),
            **({"scheduled_at": due} if run.stage else lines.placement(due, self.now)),
        }

    def _retry(self, run: RunRow, options: Mapping[str, Any]) -> None:
        tables = self.db.tables
        # Alone, a debounced job would be called with arguments that newer ones have replaced.
        if run.served_by and (server := debouncing.lock_server(self.db, self.connection, run.id)):
            if not Status(server.status).final:
                return
            debouncing.take_along(self.db, self.connection, run := server)
        elif run.served_by:
            runs.annotate(self.db, self.connection, run, served_by=None)
        self._change(run, **self.retried(run, options))
        holds.lift(self.db, self.connection, run.id, reason=None)
        for statement in (
            tables.failures.update().filter_by(run_id=run.id).values(due=self.now, attempt=0),
            tables.lanes.update().filter_by(run_id=run.id).values(failed=0),
            tables.rebuilds.delete().filter_by(workflow=run.workflow),
        ):
            self.connection.execute(statement)

    def reschedule(self, run_id: str, at: datetime) -> None:
        run = self.live(run_id, "rescheduled", lock=True)
        if not run.has_a_time_to_move:
            raise WrongState(f"Run {run.id} is under way, so it has no time to move. Pause it.")
        if run.stage != "head":
            debouncing.send_back(self.db, self.connection, run, self.now)
        self._change(run, **self.rescheduled(run, at))

    def rescheduled(self, run: RunRow, at: datetime) -> dict[str, Any]:
        """The columns that a reschedule writes."""
        joins = {} if run.stage == "head" else {"stage": "later", "joins_at": max(at, self.now)}
        deadlines = {name: getattr(run, name) for name in ("expires_at", "debounce_until")}
        moved = {name: at + (its - run.scheduled_at) for name, its in deadlines.items() if its}
        # Whether a worker can do it is found out anew when it is due.
        is_moot = (wait := run.stored_wait) and wait.kind in FOR_A_WORKER
        return {
            "scheduled_at": at,
            "step_at": None,
            **joins,
            **moved,
            **({"wait": None} if is_moot else {}),
        }

    def pause_lines(self, queue: str, key: str | None, tenant: str | None) -> None:
        """Pauses the line of `key`, or the whole queue. `tenant` is as in a run's row."""
        holds.add(self.db, self.connection, holds.in_queue(queue, key, tenant))
        self._wake_lines(queue, key, tenant)  # so that Temporal's UI shows the pause

    def resume_lines(self, queue: str, key: str | None, tenant: str | None) -> None:
        """Lifts the pause that `pause_lines` has set, and the others of the same line."""
        for target in sorted(holds.lifted_by_resume(queue, key, tenant)):
            holds.lift(self.db, self.connection, target)
        self._wake_lines(queue, key, tenant)
        if tenant is not None:
            self._wake_matching(workflow=naming.of_line(queue, key))

    def _wake_lines(self, queue: str, key: str | None, tenant: str | None) -> None:
        if key is None:
            self._wake_matching(queue=queue, **({"tenant": tenant} if tenant else {}))
        else:
            self._wake_matching(workflow=naming.of_line(queue, key, tenant))

    def _wake_matching(self, **which: str) -> None:
        waiting = lines.live_workflows(self.db, self.connection, **which)
        outbox.add(self.db, self.connection, [outbox.row(*each) for each in waiting])

    def cancel_line(self, line: str) -> None:
        """It begins at the back, so that no job moves up and begins meanwhile."""
        table = self.db.tables.runs
        jobs = select(table.c.id).where(table.c.workflow == line, table.c.stage.is_not(None))
        for job in self.connection.scalars(jobs.order_by(table.c.seq.desc())).all():
            self.cancel(job)

    def live(self, run_id: str, verb: str, *, lock: bool = False) -> RunRow:
        run = runs.get(self.db, self.connection, run_id, lock=lock)
        if Status(run.status).final:
            raise WrongState(f"Run {run.id} has ended {run.status}, so it can't be {verb}.")
        if run.awaits_approval:
            raise WrongState(
                f"Run {run.id} waits for approval as it was requested, so it can't be {verb}. "
                "It can only be approved or declined in the dashboard, or cancelled."
            )
        return run

    def wake(self, run: RunRow) -> None:
        outbox.wake(self.db, self.connection, run)

    def _change(self, run: RunRow, **columns: Any) -> None:
        runs.change(self.db, self.connection, run, **columns)
        self.wake(run)

    def evict(self, found: Sequence[RunRow]) -> None:
        """Ends the transactions in which these runs may be at work."""
        if not self.evicts:
            return
        db, connection, lanes = self.db, self.connection, self.db.tables.lanes
        heads = [run.id for run in found if run.stage == "head"]
        tags = list(map(claims.tag, heads))
        if heads:
            its = select(lanes.c.run_id, lanes.c.lane).where(lanes.c.run_id.in_(heads))
            tags += [claims.tag(*lane) for lane in connection.execute(its)]
        for owner in self._owners_in_front(found):
            shared = claims.shared_tag(owner)
            for _ in range(_EVICTIONS):  # Once the tag is found free, nobody can take it anew.
                if not db.is_busy(connection, shared):
                    break
                db.evict(connection, [shared])
        if tags:
            db.evict(connection, tags)

    def _owners_in_front(self, found: Sequence[RunRow]) -> list[str]:
        due = {run.workflow: run for run in found if not run.is_early(self.now)}
        if len(due) > 1:  # One query spares one for each line that nobody is working on.
            table = self.db.tables.runs
            busy = select(table.c.workflow).where(
                table.c.workflow.in_(due), text("stage = 'head'"), table.c.owner.is_not(None)
            )
            due = {line: due[line] for line in self.connection.scalars(busy)}
        db, connection = self.db, self.connection
        owners = (upcoming.owner_in_front(db, connection, run, self.now) for run in due.values())
        return sorted(set(filter(None, owners)))
