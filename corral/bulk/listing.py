"""Takes the list that a bulk task's decorator names, from one snapshot of the database."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from typing import Any

from sqlalchemy import Executable
from sqlalchemy.orm import Session

from corral.api.tasks import Definition, stored_settings
from corral.engine import receipts
from corral.engine.activity import CRASHED, Abandoned, Shift, Watch
from corral.engine.session import open_session
from corral.model import limits
from corral.model.errors import InvalidInput, Unavailable
from corral.model.faults import Fault
from corral.sources import iterables as lists
from corral.sources.selects import Rows
from corral.store import pages
from corral.store.claims import Claim, Fenced

_LISTING = "the list"
_BYTES_A_WRITE = 512 * limits.KB


def source_of(definition: Definition, args: str) -> Any:
    over = definition.options.get("over")
    if over is None:
        raise InvalidInput(f"{definition.name} no longer has over= in its decorator. Put it back.")
    if not callable(over):
        return over
    given = definition.signature.with_defaults(definition.signature.read(args))
    asked = inspect.signature(over).parameters
    takes_all = any(each.kind is each.VAR_KEYWORD for each in asked.values())
    return over(**{name: value for name, value in given.items() if takes_all or name in asked})


def take_list(shift: Shift, claim: Claim, definition: Definition) -> None:
    settings = stored_settings(definition, claim.row)
    fault = CRASHED if claim.row.crashes >= limits.CRASHES else shift.known.pop(_LISTING, None)
    if fault is None:
        with shift.quarantine(claim):
            fault = _copy(shift, claim, definition, settings.timeout)
    if fault:
        receipts.record_fault(shift, claim, fault, settings.retries)


def _copy(shift: Shift, claim: Claim, definition: Definition, timeout: float) -> Fault | None:
    db, run, ticks = shift.db, claim.row, shift.app.clock.ticks
    table = db.tables.pages
    with db.note() as connection:  # whatever an attempt that died has left
        claim.write(connection, crashes=run.crashes)
        connection.execute(table.delete().filter_by(run_id=run.id))
    claim.committed()

    def store(rows: list[dict[str, Any]], **receipt: Any) -> None:
        with db.note() as connection:
            claim.write(connection, **receipt)
            if rows:
                connection.execute(table.insert(), rows)
        claim.committed()

    link, _ = db.begin(db.BEGIN_READ, writes=False)
    session = open_session(db, link)
    watch = Watch(link, claim, timeout, ticks(), _LISTING)
    held: list[dict[str, Any]] = []
    total = size = 0
    try:
        with shift.watching(watch):
            for row in pages.rows(run.id, _pages(definition, run.args, session)):
                held.append(row)
                total, size = total + row["size"], size + len(row["content"])
                if shift.stopping.is_set():
                    return None
                if size > _BYTES_A_WRITE:
                    store(held, crashes=run.crashes)
                    held, size, watch.began = [], 0, ticks()
    except (Fenced, Unavailable, Abandoned):
        raise
    except BaseException as error:
        if link.trouble:
            raise db.unavailable(error) from None
        return Fault.of(error, db.scrub)
    finally:
        db.release(link)
    store(held, total=total, owner=None, attempt=0, error=None)
    return None


def _pages(definition: Definition, args: str, session: Session) -> Iterator[pages.Page]:
    source = source_of(definition, args)
    if isinstance(source, Executable):
        return Rows(source).pages(session)
    return lists.paged(source, definition.signature.item_type, definition.name)
