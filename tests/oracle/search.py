"""Gives an oracle its seeds: a few fixed ones, or fresh ones for as long as is asked.

For a long search, give the minutes that each oracle is to spend on each database:

    CORRAL_ORACLE_MINUTES=10 pytest tests/oracle -s

Each finding is printed with its seed, which CORRAL_ORACLE_SEED repeats. Separate several by commas.
"""

import itertools
import os
import secrets
import time
import traceback

import pytest

MINUTES = float(os.environ.get("CORRAL_ORACLE_MINUTES", 0))
CHOSEN = [int(each) for each in os.environ.get("CORRAL_ORACLE_SEED", "").split(",") if each]

with_time_to_search = pytest.mark.timeout(600 + 60 * MINUTES)


def in_two_lengths(name, short, full):
    """Gives the test `name`, which is `short` in `make test` and `full` in `make test-long`."""
    lengths = [pytest.param(full, id="full", marks=pytest.mark.long)]
    if not (MINUTES or CHOSEN):
        lengths.append(pytest.param(short, id="short"))
    return pytest.mark.parametrize(name, lengths)


def _seeds(quick):
    end = time.monotonic() + 60 * MINUTES
    fresh = itertools.count(secrets.randbits(32))  # Neighbours may share a deployment.
    yield from CHOSEN or ([next(fresh)] if MINUTES else range(1, quick + 1))
    while time.monotonic() < end:
        yield next(fresh)


def search(trial, counts, drawn, quick):
    """Calls `trial(seed)` for each seed, and prints both tallies. Fails if any call has raised."""
    found = []
    for seed in _seeds(quick):
        try:
            trial(seed)
        except Exception as error:
            print(f"\n===== A finding, which CORRAL_ORACLE_SEED={seed} repeats =====")
            print("".join(traceback.format_exception(error, limit=-1)), flush=True)
            found.append(seed)
    print(", ".join(f"{name}: {count}" for name, count in counts.items()))
    print("Drawn:", *(f"{drawn[name]:6} {name}" for name in sorted(drawn)), sep="\n")
    assert not found, f"CORRAL_ORACLE_SEED={','.join(map(str, found))} repeats the findings."


def assert_shares(counts, *floors):
    """Each floor is the name of a count, the name of its whole, and the least share allowed."""
    low = []
    for part, whole, floor in floors:
        share = counts[part] / max(counts[whole], 1)
        print(f"{part}: {share:.0%} of {counts[whole]} {whole} (at least {floor:.0%})")
        low += [part] * (share < floor)
    assert CHOSEN or not low, f"Too few: {', '.join(low)}."
