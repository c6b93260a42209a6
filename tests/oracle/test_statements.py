"""A statement's run gives the result of the single statement, or else it changes nothing."""

import collections
import functools
import re

from sqlalchemy.exc import DBAPIError

from corral import InvalidInput
from tests.bulk.workshop import errors
from tests.bulk.worlds import run_sql
from tests.oracle import states
from tests.oracle.previews import previewed
from tests.oracle.search import CHOSEN, assert_shares, in_two_lengths, search, with_time_to_search
from tests.oracle.statements import Statements, shown
from tests.support import on_both

WORLDS = 22  # These reach three deployments, and so each driver and the pooler.
STATEMENTS = 3
# An undoable run reads back what it writes, which row security refuses for a row that it hides.
NO_UNDO = "undo|violates row-level security"


def single_statements_result(world, statement):
    """None if it fails."""
    with world.transaction() as connection:
        if world.role:
            run_sql(connection, f"SET LOCAL ROLE {world.role}")
        try:
            connection.execute(statement)
            if world.on_postgres:
                run_sql(connection, "SET CONSTRAINTS ALL IMMEDIATE")
            elif run_sql(connection, "PRAGMA foreign_key_check").all():
                return None
        except DBAPIError:
            return None
        return states.read(world, connection)


def comparable(state, before):
    """Of times and serial numbers, only that they are new. Of luck, which rows share a value."""
    rows = {key: dict(row) for key, row in state.rows.items()}
    sharing = {}
    for key, row in sorted(rows.items()):
        for name in {"stamp", "touched", "serial", "luck"} & row.keys():
            if row[name] != before.rows.get(key, {}).get(name):
                first = sharing.setdefault(row[name], key) if name == "luck" else ""
                row[name] = f"new {first}"
    rows |= {entry: {"entries": count} for entry, count in state.logged.items()}
    return rows | {name: {"n": value} for name, value in state.counters.items()}


def compare(shop, world, counts):
    statement, before = Statements(world).draw(), world.state()
    options = {
        "commit_every": world.random.choice([1, 2, 3, 3, 5]),
        "concurrency": world.random.choice([1, 1, 2]),
        "undoable": world.random.random() < 0.2,
    }
    world.work.append(f"-- The run, with {options}:\n{shown(world, statement)}")
    right = single_statements_result(world, statement)
    try:
        run = previewed(world, functools.partial(shop.apply, statement, expect=None, **options))
    except InvalidInput as refusal:
        info, failures = None, {}
        world.work.append(f"-- It was refused: {refusal}")
    else:
        info, failures = run.info(), errors(run)
        world.work.append(f"-- It ended {info.status}. {info.error or ''} {failures or ''}"[:900])
        assert min(info.done, info.skipped, info.failed) >= 0, "A count is negative."
    if right is None:
        counts["fail as a whole"] += 1
        return
    found, right, before = (comparable(each, before) for each in (world.state(), right, before))
    counts["statements"] += right != before
    if info and info.status == "complete":
        states.assert_same(found, right, "The result is not the single statement's")
        assert info.done + info.skipped == info.total
        counts["accepted"] += right != before
    elif options["undoable"] and info and re.search(NO_UNDO, f"{info.error} {failures}"):
        counts["could not be undone"] += 1  # That may show only at a later row.
    else:
        states.assert_same(found, before, "The run did a part of a statement that succeeds")


@on_both
@with_time_to_search
@in_two_lengths("worlds", 3, WORLDS)
def test_a_run_equals_the_single_statement_or_changes_nothing(shops, world_of, worlds):
    counts = collections.Counter()

    def trial(seed):
        counts["worlds"] += 1
        with world_of(seed) as (shop, world):
            for _ in range(STATEMENTS):
                compare(shop, world, counts)

    search(trial, counts, shops.drawn, quick=worlds)
    assert counts["accepted"] or CHOSEN
    if worlds == WORLDS:  # A few worlds are too few for a share.
        assert_shares(counts, ("accepted", "statements", 0.5))
