"""Run Corral and its peers on the same work, and print the results as Markdown.

Results are saved after each round. A later run replaces the scenarios that it measures, each as a
whole, and reports them together with the rest. Exit status 1 means that a measurement failed; a
missed target does not change it.
"""

import argparse
import json
import math
import shutil
import signal
import sys
from contextlib import closing
from pathlib import Path
from typing import Any

from benchmarks import report
from benchmarks.plan import SYSTEMS
from benchmarks.rounds import Rounds
from benchmarks.scenarios import SCENARIOS
from benchmarks.servers import ROOT
from benchmarks.setting import setting
from tests.servers import Postgres, Temporal


def positive(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError("must be above 0")
    return float(text)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    usual = [name for name, scenario in SCENARIOS.items() if not scenario.on_request]
    extra = [name for name in SCENARIOS if name not in usual]
    named = f"any of {', '.join(usual)}; and, only when named, {', '.join(extra)}"
    names = {"nargs": "+", "metavar": "NAME"}
    add("--scenarios", **names, choices=SCENARIOS, default=usual, help=named)
    add("--systems", **names, choices=SYSTEMS, default=SYSTEMS, help=f"any of {', '.join(SYSTEMS)}")
    add("--baseline", type=Path, metavar="PATH", help="another checkout of Corral to measure too")
    add("--repeats", type=int, help="rounds of each scenario (default: 5, and fewer for long ones)")
    add("--scale", type=positive, default=1, help="multiplies every count of items (default: 1)")
    add("--full", action="store_true", help="give the slower systems the full counts too")
    add(
        "--max-seconds",
        type=positive,
        default=math.inf,
        help="begin no further round of a scenario that has taken this long",
    )
    add("--timeout", type=positive, default=600, help="seconds for one measurement (default: 600)")
    add(
        "--results",
        type=Path,
        default=ROOT / "build" / "benchmarks.json",
        help="the raw results, with the logs in a folder beside (default: build/benchmarks.json)",
    )
    add("--report", action="store_true", help="measure nothing, and use the saved results")
    add("--publish", action="store_true", help="put the chart and tables in docs/performance.md")
    options = parser.parse_args()
    systems = set(options.systems) - {"baseline"} | ({"baseline"} if options.baseline else set())
    options.entrants = {
        name: entrants
        for name in options.scenarios
        if (entrants := [each for each in SCENARIOS[name].entrants if each.system in systems])
    }
    systems = {each.system for entrants in options.entrants.values() for each in entrants}
    options.baseline = options.baseline and options.baseline.resolve()
    if options.report:
        if not options.results.exists():
            parser.error(f"{options.results} does not exist: run without --report first")
    elif options.repeats is not None and options.repeats < 1:
        parser.error("--repeats must be above 0")
    elif options.baseline and not (options.baseline / "corral" / "__init__.py").exists():
        parser.error(f"{options.baseline} is not a checkout of Corral")
    elif not systems:
        parser.error("none of these systems takes part in these scenarios")
    elif not Postgres.available():
        parser.error("install PostgreSQL, or put its `initdb` on PATH")
    elif "celery" in systems and not shutil.which("redis-server"):
        parser.error("install redis-server, or leave celery out of --systems")
    elif systems & {"corral", "baseline", "temporal"} and not Temporal.binary():
        parser.error("install Temporal's CLI, or set CORRAL_TEMPORAL_BIN")
    return options


def measure(options: argparse.Namespace, saved: dict[str, Any]) -> bool:
    """Play the scenarios into `saved`, and say whether every measurement succeeded."""
    path: Path = options.results
    logs = path.with_name(f"{path.stem}-logs")
    logs.mkdir(parents=True, exist_ok=True)
    saved["setting"] = setting()
    succeeded = True
    with Postgres() as postgres, closing(Rounds(options, postgres, logs)) as rounds:
        for name, entrants in options.entrants.items():
            scenario = SCENARIOS[name]
            sized = [each.sized(options.scale, full=options.full) for each in entrants]
            items = scenario.entrants[0].sized(options.scale, full=True).load.items
            for runs in rounds.play(name, sized, options.repeats or scenario.repeats):
                saved["results"][name] = {"scale": options.scale, "items": items, "runs": runs}
                succeeded &= None not in runs.values()
                draft = path.with_suffix(".tmp")
                draft.write_text(json.dumps(saved, indent=1))
                draft.replace(path)
    return succeeded


def main() -> int:
    options = parse()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    saved = json.loads(options.results.read_text()) if options.results.exists() else {"results": {}}
    succeeded = options.report or measure(options, saved)
    print(report.output(saved))
    if options.publish:
        report.publish(saved, ROOT / "docs" / "performance.md")
    return int(not succeeded)


if __name__ == "__main__":
    sys.exit(main())
