"""Calls the functions in a statement's expressions, and has the database count what they use."""

from __future__ import annotations

from typing import Any

from sqlalchemy import Select, func, select
from sqlalchemy.exc import DBAPIError

from corral.bulk.statements import cascades
from corral.bulk.statements.independence import USE_A_HANDLER, Suspect, Verdict, reading
from corral.bulk.statements.parts import ONE, Parts, labelled
from corral.db.rows.access import Rows
from corral.db.rows.observing import Usage
from corral.model.errors import InvalidInput

_FEW = 100


def check_functions(rows: Rows, parts: Parts, verdict: Verdict, *, every_row: bool) -> None:
    """Refuses functions that use a written table. Only `every_row` can rule that out."""
    for suspect in verdict.suspects:
        check_counts(rows)
        # A function that writes would lock the rows that it writes until the last was done.
        limit = None if every_row and not suspect.code.may_write else _FEW
        usual = _usage(rows, parts, verdict, suspect, [ONE], limit)
        used = _usage(rows, parts, verdict, suspect, suspect.expressions, limit) - usual
        read = min(verdict.reach.written.intersection(used.scans), default=None)
        if suspect.is_condition and (table := read or min(used.writes, default=None)):
            raise InvalidInput(
                f"A volatile function in the WHERE uses {cascades.name_of(rows, table)}, so it "
                "may answer otherwise when the rows are listed than as they are written. If it "
                f"only reads, declare it STABLE. {USE_A_HANDLER}"
            )
        if read:
            raise reading(rows, read, "A function in the new values reads")


def check_counts(rows: Rows) -> None:
    if not rows.observer.keeps_counts():
        raise InvalidInput(
            "A function or trigger may use the rows that the statement changes, and with "
            "track_counts off the database can't show whether it does. Turn that setting on."
        )


def _usage(
    rows: Rows,
    parts: Parts,
    verdict: Verdict,
    suspect: Suspect,
    expressions: list[Any],
    limit: int | None,
) -> Usage:
    query: Select[Any] = parts.matching(*expressions)
    if suspect.is_condition:
        base = parts.own if parts.is_own(*suspect.expressions) else parts.joined
        query = base.with_only_columns(*labelled(expressions)).where(*verdict.plain)
    found = query.limit(limit).offset(0).subquery()
    observer, written = rows.observer, verdict.reach.written

    def so_far() -> Usage:
        return Usage(observer.usage(written).scans, observer.usage().writes)

    before = so_far()
    try:
        with observer.rehearsal():
            counts = select(*map(func.count, found.c))
            rows.connection.execute(counts, execution_options=parts.options)
    except DBAPIError as error:  # That row will fail by itself. The counts outlast the rollback.
        if not observer.is_about_rows(error.orig or error):
            raise
    return so_far() - before
