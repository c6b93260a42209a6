"""Run Corral and its peers on the same work, and print the results as Markdown.

Results are saved as they come. A later run replaces only the scenarios and systems that it
measures, and reports them together with the rest. Exit status 1 means that a measurement failed;
a missed target does not change it.
"""

import argparse
import json
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from benchmarks import report
from benchmarks.scenarios import SCENARIOS, SYSTEMS
from benchmarks.servers import ROOT, environment_for
from tests.servers import Postgres, Temporal


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    usual = [name for name, scenario in SCENARIOS.items() if not scenario.on_request]
    extra = [name for name in SCENARIOS if name not in usual]
    add(
        "--scenarios",
        nargs="+",
        choices=SCENARIOS,
        default=usual,
        metavar="NAME",
        help=f"any of {', '.join(usual)}; and, only when named, {', '.join(extra)}",
    )
    add(
        "--systems",
        nargs="+",
        choices=SYSTEMS,
        default=list(SYSTEMS),
        metavar="NAME",
        help=f"any of {', '.join(SYSTEMS)}",
    )
    add("--repeats", type=int, default=3, help="timed runs of each (default: 3)")
    add("--scale", type=float, default=1, help="multiplies every count of items (default: 1)")
    add("--full", action="store_true", help="give the slower systems the full counts too")
    add(
        "--results",
        type=Path,
        default=ROOT / "build" / "benchmarks.json",
        help="the raw results, with the logs in a folder beside (default: build/benchmarks.json)",
    )
    add("--report", action="store_true", help="only print the saved results")
    options = parser.parse_args()
    options.pairs = [
        (name, system)
        for name in options.scenarios
        for system in SCENARIOS[name].systems
        if system in options.systems
    ]
    systems = {system for _, system in options.pairs}
    if options.report:
        if not options.results.exists():
            parser.error(f"{options.results} does not exist: run without --report first")
    elif options.repeats < 1 or not 0 < options.scale < float("inf"):
        parser.error("--repeats and --scale must be above 0")
    elif not systems:
        parser.error("none of these systems takes part in these scenarios")
    elif not Postgres.available():
        parser.error("install PostgreSQL, or put its `initdb` on PATH")
    elif "celery" in systems and not shutil.which("redis-server"):
        parser.error("install redis-server, or leave celery out of --systems")
    elif systems & {"corral", "temporal"} and not Temporal.binary():
        parser.error("install Temporal's CLI, or set CORRAL_TEMPORAL_BIN")
    return options


def measure(
    name: str, system: str, options: argparse.Namespace, postgres: Postgres, log: Path
) -> Iterator[dict[str, Any]]:
    scenario = SCENARIOS[name]
    load = scenario.load_for(system, scale=options.scale, full=options.full)
    order = {
        "system": system,
        "load": asdict(load),
        "repeats": 1 if scenario.on_request else options.repeats,
        "history": scenario.on_request,
    }
    command = [sys.executable, "-m", "benchmarks.measure", json.dumps(order)]
    with (
        environment_for(system, load, None if scenario.sqlite else postgres) as environment,
        log.open("w") as errors,
        subprocess.Popen(
            command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, stderr=errors
        ) as process,
    ):
        assert process.stdout
        try:
            yield from map(json.loads, process.stdout)
            process.wait()
        finally:
            if process.poll() is None:
                process.terminate()
                process.wait()
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)


def main() -> int:
    options = parse()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    path: Path = options.results
    saved = json.loads(path.read_text()) if path.exists() else {"results": {}}
    failed = False

    def save() -> None:
        draft = path.with_suffix(".tmp")
        draft.write_text(json.dumps(saved, indent=1))
        draft.replace(path)

    if not options.report:
        logs = path.with_name(f"{path.stem}-logs")
        logs.mkdir(parents=True, exist_ok=True)
        saved["setting"] = report.setting()
        with Postgres() as postgres:
            for name, system in options.pairs:
                log = logs / f"{name}-{system}.log"
                entry = {"at": datetime.now(UTC).isoformat(), "scale": options.scale, "runs": []}
                saved["results"].setdefault(name, {})[system] = entry
                try:
                    for run in measure(name, system, options, postgres, log):
                        entry["runs"].append(run)
                        save()
                        print(f"{name}, {system}: {report.progress(run)}", file=sys.stderr)
                except subprocess.CalledProcessError:
                    failed = entry["failed"] = True
                    save()
                    print(f"{name}, {system}: failed, see {log}", file=sys.stderr)
    print(report.markdown(saved))
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
