"""What is declared in one place agrees with what is made from it."""

import dataclasses
import re
from pathlib import Path

import pytest

from corral import InvalidInput, WrongState
from corral.db.sqlite.database import SQLite
from corral.model import options
from corral.model.rows import LaneRow, RunRow
from corral.model.transitions import Transition
from corral.model.waits import Wait, WaitKind

ROOT = Path(__file__).resolve().parents[2]


@pytest.mark.parametrize(("row", "table"), [(RunRow, "runs"), (LaneRow, "lanes")])
def test_a_typed_row_has_its_tables_columns(row, table):
    columns = getattr(SQLite.tables, table).c.keys()
    assert {field.name for field in dataclasses.fields(row)} == set(columns)


def test_a_transition_is_refused_from_a_status_that_the_table_lacks():
    run = RunRow(**dict.fromkeys(SQLite.tables.runs.c.keys()) | {"id": "7", "status": "complete"})
    for transition in Transition:
        with pytest.raises(WrongState, match="Run 7 is complete"):
            transition.of(run)


def test_the_manual_lists_every_transition():
    manual = (ROOT / "docs" / "runs.md").read_text()
    targets = set(re.findall(r"^\|[^|]*\| `(\w+)` \|", manual, re.MULTILINE))
    assert {each.target for each in Transition} <= targets


@pytest.mark.parametrize("kind", WaitKind)
def test_a_waits_detail_is_left_out_of_what_temporal_is_told(kind):
    wait = Wait(kind=kind, subject="name", detail="private")
    assert ("private" in wait.words(), "private" in wait.words(detailed=False)) == (True, False)


def test_a_form_can_be_made_from_the_options_of_a_kind():
    fields = options.fields("bulk")
    assert (fields["concurrency"].default, "max_iterations" in fields) == (8, False)
    assert all(field.description.endswith(".") for field in fields.values())


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"concurrency": 0}, "concurrency must be a whole number from 1 to 256"),
        ({"retries": True}, "retries must be a whole number"),
        ({"timeout": 0}, "timeout must be above 0"),
        ({"interval": -1}, "interval is negative"),
        ({"in_order": "yes"}, "in_order is not valid"),
        ({"dedupe_key": ""}, "dedupe_key is not valid"),
    ],
)
def test_a_bad_option_is_named(given, said):
    with pytest.raises(InvalidInput, match=said):
        options.checked("bulk", given)
