"""Moves money through every kind of run while workers, Temporal and the database fail.

Exit status: 0 if every promise held, else 1. The seed fixes the sequence of faults, but not what
they hit, which depends on timing.
"""

import argparse
import functools
import secrets
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from tests.chaos import trial

SIZES = {"postgresql": (300, 1_000_000), "sqlite": (95, 50_000)}


def positive(given):
    if (number := int(given)) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return number


def parse():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    add = parser.add_argument
    add("--database", choices=SIZES, help="default: one after the other")
    add("--seed", type=int, default=secrets.randbelow(10**6), help="default: a random one")
    add("--faults", type=positive, help="at least; default: 300 on PostgreSQL, 95 on SQLite")
    add("--effects", type=positive, help="at least; default: 1,000,000 and 50,000")
    add("--minutes", type=positive, default=20, help="give up on a database then; default: 20")
    add("--keep", action="store_true", help="keep the logs and data of a trial that passed too")
    return parser.parse_args()


def report(plan, outcome):
    print(
        f"\n{plan.database}, seed {plan.seed}: {outcome.faults.total()} faults over "
        f"{outcome.effects.total():,} effects of {outcome.runs:,} runs, in {outcome.seconds:.0f} s"
    )
    for title, counts in (("Faults", outcome.faults), ("Effects by task", outcome.effects)):
        print(title)
        for name, count in sorted(counts.items()):
            print(f"  {count:>10,}  {name}")
    print(f"Starts rolled back: {outcome.rolled_back}")
    print(f"Runs that failed by design, and were retried: {outcome.failed_by_design}")
    for name, detail in outcome.problems.items():
        print(f"FAILED, {name}: {detail}")
    if not outcome.problems:
        print("Nothing was lost, doubled, reordered or stranded.")


def main():
    given = parse()
    for number in (signal.SIGTERM, signal.SIGHUP):  # so that the processes are ended then too
        signal.signal(number, signal.default_int_handler)
    log = functools.partial(print, file=sys.stderr)
    failed = False
    for database in [given.database] if given.database else SIZES:
        faults, effects = SIZES[database]
        plan = trial.Plan(
            database,
            given.seed,
            given.faults or faults,
            given.effects or effects,
            60 * given.minutes,
        )
        folder = Path(tempfile.mkdtemp(prefix="corral-chaos-"))
        folder.chmod(0o711)  # root runs PostgreSQL as another user
        log(f"{database}, seed {plan.seed}. The logs and data are in {folder}")
        outcome = trial.run(plan, folder, log)
        report(plan, outcome)
        failed |= bool(outcome.problems)
        if outcome.problems or given.keep:
            print(f"The logs and data are kept in {folder}")
        else:
            shutil.rmtree(folder)
    return int(failed)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit("Interrupted. The trial's processes have ended.")
