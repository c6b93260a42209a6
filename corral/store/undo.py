"""The old values of undoable runs: one row for each transaction that changed something."""

from __future__ import annotations

import functools
import itertools
import json
import zlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, func, select

from corral.db.database import Database
from corral.db.rows.catalog import Catalog
from corral.db.rows.writes import Columns, Step, described
from corral.model import limits
from corral.model.info import Status
from corral.model.roles import Refused
from corral.model.rows import RunRow
from corral.store import row_index, runs

UNDO = "corral.undo"
"""The built-in task of which every undo is a run."""

_RECORDS_A_READ = 1000
_BYTES_A_READ = 16 * limits.MB


@dataclass
class Record:
    """What one transaction changed. The `owners` of its steps are places in `items`."""

    items: list[Any]
    steps: list[Step]
    added: Collection[str] = ()
    """The names of the tables to which triggers added rows, which an undo leaves."""


class _Stored(Record):
    """An undo's list needs only the items, so the steps are decoded when they are asked for."""

    def __init__(self, content: bytes) -> None:
        items, self._steps = zlib.decompress(content).split(b"\n")
        self.items = json.loads(items)

    @functools.cached_property
    def steps(self) -> list[Step]:  # type: ignore[override]
        return [_step(**step) for step in from_json(self._steps)]


def to_json(value: Any) -> str:
    """Keeps what SQLite can store and JSON has no type for: a blob, and an infinite number."""
    return json.dumps(value, separators=(",", ":"), default=lambda blob: {"$blob": blob.hex()})


def from_json(document: str | bytes) -> Any:
    def blob(found: dict[str, Any]) -> Any:
        return bytes.fromhex(found["$blob"]) if "$blob" in found else found

    return json.loads(document, object_hook=blob)


def add(db: Database, catalog: Catalog, run_id: str, record: Record) -> None:
    """Writes with the catalog's connection, and must follow the transaction's last write.

    Of two transactions that write one row, the later waits for the commit of the earlier. So it
    gets the higher `seq`, and the reverse order of `seq` is a right order for an undo.
    """
    connection, steps = catalog.connection, [described(catalog, step) for step in record.steps]
    content = f"{json.dumps(record.items)}\n{to_json([_stored(step) for step in steps])}"
    shapes = sorted({(step.table, *step.columns) for step in record.steps})
    row = {
        "run_id": run_id,
        "size": len(record.items),
        "remaining": len(record.items),
        "shapes": json.dumps(shapes),
        "bytes": len(content),
        "added": json.dumps(sorted(record.added)) if record.added else None,
        "content": zlib.compress(content.encode(), 1),
    }
    table = db.tables.old_values
    seq, role = connection.execute(table.insert().returning(table.c.seq, table.c.role), row).one()
    row_index.add(db, connection, run_id, seq, row_index.digests_of(catalog, steps))
    if role != db.own_role(connection):  # The app's code has switched to a role of its own.
        with db.acting_as(connection, db.own_role(connection)):
            connection.execute(table.update().filter_by(seq=seq).values(role=None))


def _stored(step: Step) -> dict[str, Any]:
    sides = {"old": step.old, "new": step.new}
    known = {name: value for name, value in vars(step).items() if value or name in sides}
    return known | {name: Columns.of(rows).lists for name, rows in sides.items() if rows}


def _step(old: Any, new: Any, **rest: Any) -> Step:
    return Step(old=old and Columns(old), new=new and Columns(new), **rest)


def shapes(db: Database, connection: Connection, run_id: str) -> list[tuple[str, list[str]]]:
    """Each table, with a set of its columns, of which the run still has values to restore."""
    table = db.tables.old_values
    query = select(table.c.shapes).where(table.c.run_id == run_id, table.c.remaining > 0)
    found = connection.scalars(query.distinct())
    return [(table_id, columns) for each in found for table_id, *columns in json.loads(each)]


def added_to(db: Database, connection: Connection, run_id: str) -> list[str]:
    """The tables to which the run's triggers have added rows. An undo leaves those."""
    table = db.tables.old_values
    query = select(table.c.added).where(table.c.run_id == run_id, table.c.added.is_not(None))
    return sorted(
        {name for each in connection.scalars(query.distinct()) for name in json.loads(each)}
    )


def _places(mask: str) -> set[int]:
    """`undone` is a hexadecimal number with a bit for each item."""
    return {at for at, bit in enumerate(reversed(bin(int(mask, 16)))) if bit == "1"}


def newest_first(
    db: Database, connection: Connection, run_id: str
) -> Iterator[tuple[int, Record, set[int]]]:
    """Each record that is not wholly undone, with its `seq` and the places of its undone items."""
    table = db.tables.old_values
    mine = (table.c.run_id == run_id) & (table.c.remaining > 0)
    last = None
    while True:
        query = select(table.c.seq, table.c.size).where(mine).order_by(table.c.seq.desc())
        query = query if last is None else query.where(table.c.seq < last)
        wanted, items = [], 0
        for seq, size in connection.execute(query.limit(_RECORDS_A_READ)).all():
            if items < _RECORDS_A_READ:
                wanted.append(seq)
                items += size
        if not wanted:
            return
        wanted = first_read(db, connection, wanted)
        last = wanted[-1]
        for seq, (record, undone) in load(db, connection, wanted).items():
            yield seq, record, undone


def last_seq(db: Database, connection: Connection, run_id: str) -> int:
    table = db.tables.old_values
    query = select(table.c.seq).filter_by(run_id=run_id).order_by(table.c.seq.desc())
    return connection.scalar(query.limit(1)) or 0


def seqs(db: Database, connection: Connection, run_id: str, first: int, last: int) -> list[int]:
    """The next of the run's records from `first` to `last`."""
    table = db.tables.old_values
    query = select(table.c.seq).where(table.c.run_id == run_id, table.c.seq.between(first, last))
    return list(connection.scalars(query.order_by(table.c.seq).limit(_RECORDS_A_READ)))


def first_read(
    db: Database, connection: Connection, seqs: Collection[int], *, oldest: bool = False
) -> list[int]:
    """The newest or `oldest` of `seqs`: as many as may be in memory together, and at least one."""
    if len(seqs) < 2:
        return list(seqs)
    table = db.tables.old_values
    size = table.c.bytes + func.length(table.c.content)  # Format version 2 has only the second.
    found = connection.execute(select(table.c.seq, size.label("size")).where(table.c.seq.in_(seqs)))
    sizes = {each.seq: each.size for each in found}
    ordered = sorted(seqs, reverse=not oldest)
    totals = itertools.accumulate(sizes.get(seq, 0) for seq in ordered)
    return ordered[: max(1, sum(total <= _BYTES_A_READ for total in totals))]


def load(
    db: Database, connection: Connection, seqs: Collection[int], *, lock: bool = False
) -> dict[int, tuple[Record, set[int]]]:
    """Newest first. With `lock` they are to be restored, so they must be this role's own."""
    table = db.tables.old_values
    query = select(*table.c["seq", "content", "undone", "role"]).where(table.c.seq.in_(seqs))
    query = query.order_by(table.c.seq.desc())
    found = connection.execute(query.with_for_update() if lock else query).all()
    for role in {each.role for each in found} - {None, db.own_role(connection)} if lock else ():
        raise Refused(f"The role {role} has changed the old values, so they are not restored.")
    return {each.seq: (_Stored(each.content), _places(each.undone)) for each in found}


def mark_undone(db: Database, connection: Connection, undone: dict[int, set[int]]) -> None:
    """`undone` has all the undone places of each record, so that no item is ever undone twice."""
    table = db.tables.old_values
    alike: dict[frozenset[int], list[int]] = {}
    for seq, places in undone.items():
        alike.setdefault(frozenset(places), []).append(seq)
    for places_of_each, seqs in alike.items():
        mask = sum(1 << at for at in places_of_each)
        values = {"undone": f"{mask:x}", "remaining": table.c.size - len(places_of_each)}
        connection.execute(table.update().where(table.c.seq.in_(seqs)).values(values))


def original_of(run: RunRow) -> str | None:
    """The id of the run that `run` takes back, if it is an undo."""
    return run.parent if run.task == UNDO else None


def every_undo_of(db: Database, connection: Connection, run_id: str) -> list[RunRow]:
    """The undos of a run and the requests for one, oldest first, without their dry runs."""
    table = db.tables.runs
    query = select(table).filter_by(parent=run_id, task=UNDO).order_by(table.c.seq)
    return [each for each in runs.fetch(connection, query) if not each.option("dry_run")]


def undos_of(db: Database, connection: Connection, run_id: str) -> list[RunRow]:
    """The same, without the requests that have not been approved."""
    return [each for each in every_undo_of(db, connection, run_id) if not each.lacks_approval]


def waiting_request(db: Database, connection: Connection, run_id: str) -> RunRow | None:
    return next((u for u in every_undo_of(db, connection, run_id) if u.awaits_approval), None)


def history(db: Database, connection: Connection, run_id: str) -> list[RunRow]:
    """The undos of a run, their undos, and so on."""
    found = undos_of(db, connection, run_id)
    for each in found:
        found += undos_of(db, connection, each.id)
    return found


def recorded(db: Database, connection: Connection, run_id: str) -> int:
    """How many of the run's items changed something."""
    table = db.tables.old_values
    return int(connection.scalar(select(func.sum(table.c.size)).filter_by(run_id=run_id)) or 0)


def reapplied(db: Database, connection: Connection, run_id: str) -> int:
    """How many of the items that were taken back are in effect again, by an undo of their undo."""
    count = sum(
        _taken_back(db, connection, each.id) - reapplied(db, connection, each.id)
        for each in undos_of(db, connection, run_id)
    )
    return count and min(count, _taken_back(db, connection, run_id))


def _taken_back(db: Database, connection: Connection, run_id: str) -> int:
    return recorded(db, connection, run_id) - remaining(db, connection, run_id)


def reapplied_by(db: Database, connection: Connection, run_id: str) -> RunRow | None:
    """The newest run that has applied the run's changes again, and has some still in effect."""
    again = (
        each
        for first in reversed(undos_of(db, connection, run_id))
        for each in reversed(undos_of(db, connection, first.id))
    )
    for each in again:
        if remaining(db, connection, each.id):
            return each
        if found := reapplied_by(db, connection, each.id):
            return found
    return None


def remaining(db: Database, connection: Connection, run_id: str) -> int:
    """How many of the run's items changed something, and have not been taken back."""
    table = db.tables.old_values
    return int(connection.scalar(select(func.sum(table.c.remaining)).filter_by(run_id=run_id)) or 0)


def obstacle(db: Database, connection: Connection, run_id: str) -> str | None:
    """Why the run can't be undone now, as a sentence. None if it can."""
    run = runs.get(db, connection, run_id)
    if run.option("dry_run"):
        return "It is a dry run, which changed nothing."
    if not run.option("undoable"):
        return "It was not started as undoable, so it kept no old values."
    if not Status(run.status).final:
        return "It has not ended. Wait for it, or cancel it."
    undos = undos_of(db, connection, run_id)
    for each in undos:
        if not Status(each.status).final:
            return f"Run {each.id} is undoing it now."
    table = db.tables.old_values
    left = select(table.c.seq).where(table.c.run_id == run_id, table.c.remaining > 0).limit(1)
    if connection.scalar(left) is not None:
        return None
    if undos and (again := reapplied_by(db, connection, run_id)):
        return f"It was undone, and run {again.id} has applied it again. Undo that run instead."
    if undos:
        return f"It has already been undone, by run {undos[-1].id}."
    had_any = connection.scalar(select(table.c.seq).filter_by(run_id=run_id).limit(1)) is not None
    return "It has already been undone." if had_any else None
