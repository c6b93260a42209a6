"""What a prune by a filter removes besides runs: all that is stored under their workflows' names.

It is removed before the runs are, so a prune that is cut short finds it again by them.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable
from typing import Any

from sqlalchemy import Column, ColumnElement, Connection, func, or_, select

from corral.db.database import Database
from corral.model import naming
from corral.model.text import digest
from corral.store import holds, uploads
from corral.store.pruning import Pruning
from corral.store.searches import Search
from corral.store.tenant_view import owned_by

_ROWS = 500


class Erasure:
    """Says which workflows go: those that the filter reaches, once they have no stored run left."""

    def __init__(self, db: Database, pruning: Pruning, which: Search) -> None:
        self._db, self._pruning, self._which = db, pruning, which
        whole = Search(queue=which.queue, key=which.key, tenant=which.tenant)
        names_someone = which.tenant is not None or which.key is not None
        self.is_whole = names_someone and which == whole and pruning.before is None
        """Whether all of a tenant or a key is to go, even what no run refers to any more."""
        self._touched = {run.workflow for batch in pruning.batches(db) for run in batch}
        # Before the app had tenants, the same jobs stood in their key's undivided line.
        self._touched |= {naming.undivided(name) for name in self._touched if naming.is_line(name)}
        self._line_stays: dict[str, bool] = {}
        self.spared: set[str] = set()
        """The lines whose workflow is still open."""

    def prefixes(self) -> list[str]:
        """A few beginnings, among which all the names have theirs."""
        if self.is_whole:  # The runs may be pruned already, and their tasks gone from the code.
            return [self._which.queue or ""]
        alike: dict[tuple[str, bool], list[str]] = {}
        for name in self._touched:
            alike.setdefault((naming.group_of(name), "/tenant=" in name), []).append(name)
        found = sorted({os.path.commonprefix(some) for some in alike.values()})  # noqa: RUF071
        return [p for p in found if not any(p != other and p.startswith(other) for other in found)]

    def going(self, names: Iterable[str]) -> set[str]:
        """Those of some hundreds of workflows that go."""
        reached = {name for name in names if name in self._touched or self._is_subjects(name)}
        lines, runs = set(filter(naming.is_line, reached)), self._db.tables.runs
        new = lines - self._line_stays.keys()
        keys = {name.rpartition("~")[2] for name in new} - {""}
        unkeyed = [name for name in new if "/" not in naming.undivided(name)]
        ids = [name.rpartition("/")[2] for name in reached - lines]
        staying = self._staying(runs.c.id.in_(ids)) if ids else set()
        if keys:
            staying |= self._staying(runs.c.key_digest.in_(keys), runs.c.workflow.in_(new))
        if unkeyed:
            staying |= self._staying(runs.c.workflow.in_(unkeyed))
        self._line_stays |= {name: name in staying for name in new}
        gone = reached - staying - {name for name in lines if self._line_stays[name]}
        return gone - self.spared

    def _staying(self, *conditions: ColumnElement[bool]) -> set[str]:
        db = self._db
        with db.read() as connection:
            stays = self._pruning.takes(db, connection).is_not(True)
            query = select(db.tables.runs.c.workflow).distinct().where(*conditions, stays)
            return set(connection.scalars(query))

    def _is_subjects(self, name: str) -> bool:
        which = self._which
        if not self.is_whole or which.queue not in (None, naming.group_of(name)):
            return False
        if which.key is not None and not name.endswith(f"~{digest(which.key)}"):
            return False
        own = naming.tenant_of(naming.of_run("", "", which.tenant))
        return which.tenant is None or naming.tenant_of(name) == own

    def remove_wakes(self, *, has_workflows: bool) -> None:
        """A workflow that is left in Temporal may still need its wake in order to end."""
        outbox = self._db.tables.outbox
        needless = [outbox.c.reason != "change"] * has_workflows
        self._remove(outbox.c.seq, outbox.c.workflow, str, *needless)

    def remove_lines(self) -> None:
        """Removes the pauses and the events of the lines that go."""
        tables = self._db.tables
        for key, target in (
            (tables.events.c.seq, tables.events.c.target),
            (tables.holds.c.target, tables.holds.c.target),
        ):
            of_a_line = target.startswith(holds.LINE)
            if self._which.tenant and target is key:  # An undivided line's pause holds others too.
                of_a_line &= target.contains("/tenant=")
            self._remove(key, target, lambda name: name.removeprefix(holds.LINE), of_a_line)

    def _remove(
        self,
        key: Column[Any],
        named: Column[str],
        workflow_of: Callable[[str], str],
        *conditions: ColumnElement[bool],
    ) -> None:
        """Goes once through a table, and removes the rows of the workflows that go."""
        query = select(key, named.label("named")).where(*conditions).order_by(key).limit(_ROWS)
        left = query
        while True:
            with self._db.read() as connection:
                if not (rows := connection.execute(left).all()):
                    return
            gone = self.going(workflow_of(name) for _, name in rows)
            if keys := [each for each, name in rows if workflow_of(name) in gone]:
                with self._db.write() as connection:
                    connection.execute(key.table.delete().where(key.in_(keys)))
            left = query.where(key > rows[-1][0])


def remove_tenant(db: Database, tenant: str, queue: str | None, queues: Collection[str]) -> None:
    """Removes a tenant's counts, and once it has no run left, its queues' pauses and its events."""
    tables, runs = db.tables, db.tables.runs
    stored = select(runs.c.seq).where(owned_by(runs, tenant)).limit(1)
    if queue is None:
        uploads.remove_tenant(db, tenant)
    with db.write() as connection:
        if queue is None:
            connection.execute(tables.tenant_tallies.delete().filter_by(tenant=tenant))
        if connection.scalar(stored.filter_by(queue=queue) if queue else stored):
            return
        known = set(queues) | _queues_named(db, connection)
        targets = [holds.in_queue(each, None, tenant) for each in ([queue] if queue else known)]
        connection.execute(tables.holds.delete().where(tables.holds.c.target.in_(targets)))
        events = tables.events
        its = events.c.target.in_(targets), *([] if queue else [events.c.tenant == tenant])
        connection.execute(events.delete().where(or_(*its)))


def _queues_named(db: Database, connection: Connection) -> set[str]:
    """The queues that have a pause. The code may have lost them since."""
    target = db.tables.holds.c.target
    paused = connection.scalars(select(target).where(target.startswith(holds.QUEUE)))
    return {naming.group_of(each.removeprefix(holds.QUEUE)) for each in paused}


def unadopted(db: Database, connection: Connection) -> int:
    """How many runs may have a tenant among their carried values that their row still lacks."""
    runs = db.tables.runs
    query = select(func.count()).where(runs.c.tenant.is_(None), runs.c.context.is_not(None))
    return connection.execute(query).scalar_one()
