"""Steers some hundreds of runs with a few statements, to the same end as steering.py does one.

Each method gives the runs that it has steered. The rest need the plain way, which may refuse them.
"""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, select

from corral.db.database import Database
from corral.model.errors import WrongState
from corral.model.kinds import CALLED_IN_SEQUENCE
from corral.model.rows import RunRow
from corral.model.transitions import Transition
from corral.store import endings, grips, holds, lines, outbox, runs
from corral.store.steering import Steering

_Change = tuple[RunRow, dict[str, Any]]

Terms = Callable[[RunRow], tuple[Mapping[str, Any], int | None]]
"""Gives the options and the cap under which a run is retried."""


def _expiring(db: Database, what: Any) -> Select[Any]:
    table = db.tables.runs
    query = select(what).where(table.c.expires_at.is_not(None), table.c.owner.is_(None))
    return query.where(table.c.stage != "merged").order_by(table.c.expires_at)


def first_expiry(db: Database, connection: Connection) -> datetime | None:
    """When `expire_some` will next find a run."""
    first: datetime | None = connection.scalar(_expiring(db, db.tables.runs.c.expires_at).limit(1))
    return first


@dataclass
class SetSteering(Steering):
    def pause_all(self, ids: Sequence[str]) -> list[RunRow]:
        """The runs are in a grip, which the caller turns into their pause."""
        return self._woken(self._live(ids))

    def resume_all(self, ids: Sequence[str]) -> list[RunRow]:
        db, table = self.db, self.db.tables.holds
        by_its_line = holds.is_held(db).where(table.c.target != db.tables.runs.c.id)
        found = self._live(ids, ~by_its_line)
        lifting = table.delete().filter_by(reason=holds.PAUSED)
        self.connection.execute(lifting.where(table.c.target.in_([run.id for run in found])))
        return self._woken(found)

    def cancel_all(self, ids: Sequence[str]) -> list[RunRow]:
        found = [run for run in self._unclaimed(ids) if run.stage]
        self.evict(found)
        return self._end_all(found, Transition.CANCEL)

    def expire_some(self, most: int) -> list[RunRow]:
        """Ends the runs that are past their time and that no worker has. It waits for no row."""
        table = self.db.tables.runs
        query = _expiring(self.db, table).where(table.c.expires_at <= self.now).limit(most)
        found = runs.fetch(self.connection, query.with_for_update(skip_locked=True))
        return self._end_all(found, Transition.EXPIRE, started_at=None)

    def _end_all(self, found: list[RunRow], ending: Transition, **more: Any) -> list[RunRow]:
        self._write((run, endings.final_columns(run, ending, self.now, **more)) for run in found)
        for run in filter(endings.has_follow_up, found):
            endings.follow_up(self.db, self.connection, run, self.now)
        jobs = {run.workflow: run for run in found if run.queue}
        fronts = lines.fronts(self.db, self.connection, jobs, self.now, {})
        spared = {  # A line need not be told if its next job is held too.
            line
            for line, front in fronts.items()
            if front.is_held and not jobs[line].option("newest_first")
        }
        self._woken([run for run in found if run.workflow not in spared])
        return found

    def retry_all(self, ids: Sequence[str], terms: Terms, depth: int) -> list[RunRow]:
        changes: list[_Change] = []
        served = []
        for run in self._unclaimed(ids):
            with contextlib.suppress(WrongState):
                options, cap = terms(run)
                self.check_retry(run, cap, depth)
                if run.served_by:
                    self._retry(run, options)
                    served.append(run)
                else:
                    changes.append((run, self.retried(run, options)))
        found, tables = self._write(changes), self.db.tables
        for column, values in (
            (tables.holds.c.target, [run.id for run in found]),
            (tables.rebuilds.c.workflow, [run.workflow for run in found]),
        ):
            self.connection.execute(column.table.delete().where(column.in_(values)))
        return self._woken(found) + served

    def reschedule_all(self, ids: Sequence[str], at: datetime) -> list[RunRow]:
        waiting = (
            run for run in self._unclaimed(ids) if run.has_a_time_to_move and not run.served_by
        )
        return self._woken(self._write((run, self.rescheduled(run, at)) for run in waiting))

    def prioritize_all(self, ids: Sequence[str], level: int) -> list[RunRow]:
        found = [run for run in self._unclaimed(ids) if run.stage and not run.finished_at]
        found = [run for run in found if not run.is_in_a_commit]
        table, its_holds = self.db.tables.runs, self.db.tables.holds
        ids = [run.id for run in found]
        lifting = its_holds.delete().filter_by(reason=holds.PRIORITY)
        self.connection.execute(lifting.where(its_holds.c.target.in_(ids)))
        self.connection.execute(table.update().where(table.c.id.in_(ids)).values(priority=level))
        for run in found:
            run.priority = level
        return self._woken(found)

    def free(self, grip: grips.Grip, run_id: str) -> None:
        """Lets go of a run that went the plain way. Its workflow may have met the grip since."""
        grip.let_go(self.db, self.connection, [run_id])
        self._woken(self._live([run_id]))

    def _live(self, ids: Sequence[str], *conditions: ColumnElement[bool]) -> list[RunRow]:
        table = self.db.tables.runs
        is_live = table.c.finished_at.is_(None), table.c.stage.is_not(None)
        query = select(table).where(table.c.id.in_(ids), *is_live, *conditions)
        return runs.fetch(self.connection, query.order_by(table.c.seq))

    def _unclaimed(self, ids: Sequence[str]) -> list[RunRow]:
        """Locks the jobs, actions and chains that no worker has. It waits for no row."""
        table = self.db.tables.runs
        query = select(table).where(
            table.c.id.in_(ids), table.c.kind.in_(CALLED_IN_SEQUENCE), table.c.owner.is_(None)
        )
        found = runs.fetch(self.connection, query.with_for_update(skip_locked=True))
        return sorted(found, key=lambda run: run.seq)

    def _write(self, changes: Iterable[_Change]) -> list[RunRow]:
        """As `runs.change` for each of some locked runs."""
        table, written = self.db.tables.runs, []
        alike: dict[tuple[str, ...], list[_Change]] = collections.defaultdict(list)
        for run, columns in changes:
            alike[tuple(columns)].append((run, columns))
            written.append(run)
            for name, value in (columns | {"epoch": run.epoch + 1}).items():
                setattr(run, name, value)
        for some in alike.values():
            if all(columns == some[0][1] for _, columns in some):
                update = table.update().where(table.c.seq.in_([run.seq for run, _ in some]))
                self.connection.execute(update.values(epoch=table.c.epoch + 1, **some[0][1]))
                continue
            updates = [
                runs.updating(table, columns | {"epoch": run.epoch}, {"seq": run.seq})
                for run, columns in some
            ]
            self.connection.execute(updates[0][0], [values for _, values in updates])
        return written

    def _woken(self, found: list[RunRow]) -> list[RunRow]:
        wakes = dict.fromkeys((run.workflow, run.kind, run.priority) for run in found)
        outbox.add(self.db, self.connection, [outbox.row(*each) for each in wakes])
        return found
