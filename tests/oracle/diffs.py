"""Holds a run's diff to the rows that differ in the database."""

import collections
import warnings
from unittest import mock

from corral.model import limits
from tests.oracle import states

_VERBS = {(True, True): "changed", (False, True): "inserted", (True, False): "deleted"}
_STAMPS = {"version", "stamp", "author", "rev"}
_GENERATED = {"twice"}


def _outline(world, table, verb, before, after):
    """The columns that differ, and the values of `n`, which is a number in every world."""
    columns = frozenset(name.strip('"') for name in before or after) - _STAMPS - _GENERATED
    numbers = (str(side.get("n", "")).replace("None", "NULL") for side in (before, after))
    return world.shape_of(table).name, verb, columns if before and after else "whole", *numbers


def assert_lists(world, run, before, after, claim):
    """Gives how many rows were compared."""
    with warnings.catch_warnings(record=True):  # A log may have no key.
        warnings.simplefilter("always")
        changes = list(run.diff())
        with mock.patch.object(limits, "SORTED_ROWS", 0):
            streamed = list(run.diff())
        assert sorted(map(repr, streamed)) == sorted(map(repr, changes)), "A long diff differs."
        for change in changes[:2]:
            found = map(repr, run.diff(table=change.table, key=change.key))  # It may have a NaN.
            assert repr(change) in found, f"{change} is not found by its key."
    listed = [
        _outline(world, table, verb, old, new)
        for table, _, verb, old, new in changes
        if world.shape_of(table)
    ]
    differing = [
        _outline(world, table, _VERBS[bool(old), bool(new)], old or {}, new or {})
        for (table, *_), (old, new) in states.changes(before.rows, after.rows).items()
        if world.shape_of(table)
    ]
    found, expected = (
        collections.Counter(each for each in rows if each[2]) for rows in (listed, differing)
    )
    assert found == expected, f"{claim}: it adds {found - expected}, and lacks {expected - found}."
    return expected.total()
