"""Notes what a transaction changes, and then rolls that back."""

from __future__ import annotations

import json
from collections import defaultdict
from typing import Any

from sqlalchemy import event, inspect
from sqlalchemy.orm import Session

from corral.db.database import Database
from corral.db.link import SAVEPOINT
from corral.db.rows.writes import VERBS
from corral.engine.transaction import Transaction
from corral.store import changes

Samples = dict[str, list[dict[str, Any]]]
"""Some changed rows, by the name of their table."""

_SAMPLES = "corral samples"


def show(transaction: Transaction, samples: Samples) -> None:
    """Adds to the dry run's report some changes that do not pass through the ORM's flush."""
    transaction.session.info[_SAMPLES] = samples


class Rehearsal:
    """The database counts, so raw SQL, cascades and triggers count too. The ORM gives samples."""

    def __init__(self, db: Database, transaction: Transaction) -> None:
        self._transaction = transaction
        transaction.session.connection()  # What the app's listeners set up is no part of the work.
        transaction.link.send("SAVEPOINT corral_dry_run")
        self._counter = db.rows(transaction.own).counter()
        transaction.link.send(SAVEPOINT)
        self._samples: Samples = defaultdict(list)
        event.listen(transaction.session, "after_flush", self._sample)

    def undo(self, so_far: str | None) -> str:
        """Gives the lane's report, with this transaction's changes added."""
        transaction = self._transaction
        transaction.session.connection()
        self._counter.check_deferred()
        self._samples.update(transaction.session.info.pop(_SAMPLES, {}))
        report = {
            table: {
                **dict(zip(VERBS, counts, strict=True)),
                "sample": [changes.plain_sample(each) for each in self._samples[table]],
            }
            for table, counts in self._counter.counts().items()
            if any(counts)
        }
        transaction.session.rollback()
        transaction.link.send("ROLLBACK TO corral_dry_run")
        return json.dumps(changes.merged([json.loads(so_far or "{}"), report]))

    def _sample(self, session: Session, _: object) -> None:
        groups = {"inserted": session.new, "changed": session.dirty, "deleted": session.deleted}
        for change, rows in groups.items():
            for row in rows:
                state = inspect(row)
                sample = self._samples[state.mapper.local_table.name]
                if len(sample) < changes.SAMPLE and (values := _values(state, change)):
                    found = {"change": change, "key": state.identity or (), **values}
                    sample.append(changes.plain_sample(found))


def _values(state: Any, change: str) -> dict[str, dict[str, Any]]:
    before, after = {}, {}
    for name in state.mapper.column_attrs.keys():  # noqa: SIM118 (it iterates over values)
        added, unchanged, deleted = state.attrs[name].history
        former = [*deleted, *unchanged] if change == "deleted" else deleted
        if former:
            before[name] = former[0]
        if added and change != "deleted":
            after[name] = added[0]
    return {"before": before, "after": after} if before or after else {}
