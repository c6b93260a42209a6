"""Moves money through every kind of run while workers, Temporal and the database fail.

It makes a trial for each of five seeds on PostgreSQL, and a smaller one on SQLite, and prints a
table of them all. Exit status: 0 if every promise held, else 1. A seed fixes the sequence of
faults, but not what they hit, which depends on timing.
"""

import argparse
import contextlib
import os
import secrets
import shutil
import signal
import sys

from tests.chaos import checker, side_by_side, table, trial
from tests.chaos.faults import FAULTS
from tests.chaos.workload import KINDS

SIZES = {"postgresql": (5, 200, 4_000), "sqlite": (1, 80, 1_500)}
"""The number of seeds, and for each of them the faults, and the effects of each kind of run."""
_KINDS = {kind.name.lower(): kind for kind in KINDS}


def positive(given):
    if (number := int(given)) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return number


def parse():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    add = parser.add_argument
    add("--database", choices=SIZES, help="default: both")
    add("--seed", type=int, nargs="+", help="a trial for each; default: random ones")
    add("--faults", type=positive, help="in each trial; default: 200 on PostgreSQL, 80 on SQLite")
    add("--effects", type=positive, help="of each kind in each trial; default: 4,000 and 1,500")
    add("--only", choices=FAULTS, nargs="+", default=FAULTS, help="the faults; default: all")
    add("--kinds", choices=_KINDS, nargs="+", default=_KINDS, help="of run; default: all")
    add(
        "--at-once",
        type=positive,
        default=max(1, (os.cpu_count() or 1) // 2),
        help="trials side by side; default: one for each two cores, since a probe's wait is timed",
    )
    add("--minutes", type=positive, default=30, help="give up on a trial then; default: 30")
    add(
        "--patience",
        type=positive,
        default=checker.CALM_SECONDS,
        help="the seconds that a probe may wait while nothing is broken; default: %(default)s",
    )
    add("--keep", action="store_true", help="keep the logs and data of a trial that passed too")
    given = parser.parse_args()
    if given.database != "postgresql" and not any(FAULTS[name].on_sqlite for name in given.only):
        parser.error("SQLite has none of those faults. Add --database postgresql.")
    if "undo" in given.kinds and "statement" not in given.kinds:
        parser.error("An undo needs something to undo. Add statement to --kinds.")
    return given


def plans(given):
    first = secrets.randbelow(10**6)
    for database in [given.database] if given.database else SIZES:
        seeds, faults, effects = SIZES[database]
        for seed in given.seed or range(first, first + seeds):
            yield trial.Plan(
                *(database, seed, given.faults or faults, given.effects or effects),
                seconds=60 * given.minutes,
                calm_seconds=given.patience,
                only=tuple(given.only),
                kinds=tuple(_KINDS[name] for name in given.kinds),
            )


def main():
    given, outcomes, verdicts = parse(), [], []
    for number in (signal.SIGTERM, signal.SIGHUP):  # so that the processes are ended then too
        signal.signal(number, signal.default_int_handler)
    with contextlib.closing(side_by_side.run(plans(given), given.at_once)) as ended:
        for plan, outcome, folder in ended:
            outcomes += [outcome] if outcome else []
            problems = outcome.problems if outcome else {"the trial broke off": "see its error"}
            for name, detail in problems.items():
                verdicts.append(f"FAILED on {plan.database}, seed {plan.seed}, {name}: {detail}")
                print(f"{plan.database} {plan.seed}: failed, {name}", file=sys.stderr)
            if problems or given.keep:
                print(f"The logs and data of {plan.database} {plan.seed} are kept in {folder}")
            else:
                shutil.rmtree(folder)
    if outcomes:
        print(f"\n{table.markdown(outcomes)}\n")
    print("\n".join(verdicts) or "Nothing was lost, doubled, reordered, stranded or held up.")
    return int(bool(verdicts))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit("Interrupted. The trials' processes have ended.")
