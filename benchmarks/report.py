"""Turns the saved results into Markdown."""

import os
import platform
import re
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from importlib import metadata
from statistics import median
from typing import Any

import psutil

from benchmarks import scenarios
from benchmarks.scenarios import GROWTH, PEERS, SCENARIOS, SYSTEMS
from tests.servers import Postgres, Temporal

PACKAGES = ("corral", "SQLAlchemy", "psycopg", "temporalio", *PEERS)
METHOD = """\
Items a second, from the first enqueue to the last commit, with warm workers: the median, then the
lowest and highest run. Every stored result was checked, and for queues and chains the order too.
† marks a rate taken on fewer items than the row names. In `database_only` rows the peers are
chunked by hand, 1,000 rows to a job. Each system has two worker processes; the floors and SQLite
have one. Celery has no ordering by key, and PgQueuer gets it from an entrypoint for each key."""

Run = dict[str, Any]
Row = Sequence[str]


class Results:
    def __init__(self, saved: dict[str, dict[str, Any]]) -> None:
        self.saved = saved

    def entry(self, name: str, system: str = "corral") -> dict[str, Any]:
        return self.saved.get(name, {}).get(system, {})

    def runs(self, name: str, system: str = "corral") -> list[Run]:
        """No run counts if any of them failed."""
        entry = self.entry(name, system)
        return [] if entry.get("failed") else entry.get("runs", [])

    def rates(self, name: str, system: str = "corral") -> list[float]:
        return [run["items"] / run["seconds"] for run in self.runs(name, system)]

    def verdict(self, met: bool, *names: str) -> str:
        entries = [entry for name in names for entry in self.saved[name].values()]
        scaled = any(entry["scale"] != 1 for entry in entries)
        return ("met" if met else "**missed**") + (", at another size" if scaled else "")


def markdown(saved: dict[str, Any]) -> str:
    results = Results(saved["results"])
    sections = {
        "Throughput": table(("Work", *SYSTEMS.values()), throughput(results), METHOD),
        "Targets": table(("Work", "Target", "Measured", "Result"), targets(results)),
        "Corral at size": table(
            ("Work", "Items", "Seconds", "Starter, MB", "Worker processes, MB", "Largest history"),
            sizes(results),
            "Memory is the resident peak of each process, over all runs.",
        ),
        "Versions and hardware": table(("Part", "Value"), saved["setting"].items()),
    }
    return "\n\n".join(f"## {title}\n\n{body}" for title, body in sections.items() if body)


def throughput(results: Results) -> Iterator[Row]:
    def cell(name: str, system: str) -> str:
        runs = results.runs(name, system)
        if not runs:
            return "failed" if results.entry(name, system).get("failed") else ""
        items = runs[0]["items"]
        mark = f" †{items:,}" if items < SCENARIOS[name].load.items else ""
        return spread(results.rates(name, system)) + mark

    for name, scenario in SCENARIOS.items():
        if name in results.saved and scenario.load.kind not in ("latency", "idle"):
            yield (scenario.title, *(cell(name, system) for system in SYSTEMS))


def targets(results: Results) -> Iterator[Row]:
    for name, scenario in SCENARIOS.items():
        peers = [system for system in scenario.systems if system in PEERS]
        rates = {peer: median(found) for peer in peers if (found := results.rates(name, peer))}
        if not rates or not results.runs(name):
            continue
        fastest = max(rates, key=rates.__getitem__)
        lead = median(results.rates(name)) / rates[fastest]
        target, result = "none", "reported"
        if scenario.lead:
            target = "ahead of" if scenario.lead == 1 else f"{scenario.lead}x"
            target += " the fastest peer"
            result = results.verdict(lead >= scenario.lead, name)
        if absent := [SYSTEMS[peer] for peer in peers if peer not in rates]:
            result += f", without {', '.join(absent)}"
        yield scenario.title, target, f"{lead:.2f}x {SYSTEMS[fastest]}", result
    yield from growth(results)
    if runs := results.runs("latency"):
        medians = [median(run["milliseconds"]) for run in runs]
        yield (
            SCENARIOS["latency"].title,
            f"median under {scenarios.MAX_LATENCY_MS} ms",
            f"{spread(medians)} ms",
            results.verdict(median(medians) < scenarios.MAX_LATENCY_MS, "latency"),
        )
    if runs := results.runs("idle"):
        shares = [run["percent"] for run in runs]
        server = median(run["temporal_percent"] for run in runs)
        yield (
            SCENARIOS["idle"].title,
            f"under {scenarios.MAX_IDLE_PERCENT}% of a core",
            f"{spread(shares, 1)}% for all worker processes; Temporal's server {server:.1f}%",
            results.verdict(median(shares) < scenarios.MAX_IDLE_PERCENT, "idle"),
        )


def growth(results: Results) -> Iterator[Row]:
    for source, names in GROWTH.items():
        small, large = map(results.runs, names)
        if not small or not large:
            continue
        title = f"{source}, {large[0]['items']:,} rows against {small[0]['items']:,}"
        time = median(run["seconds"] for run in large) / median(run["seconds"] for run in small)
        yield (
            f"{title}: time",
            f"at most {scenarios.MAX_TIME_GROWTH}x",
            f"{time:.1f}x",
            results.verdict(time <= scenarios.MAX_TIME_GROWTH, *names),
        )
        # A peak never falls, so the last run's covers them all.
        before, after = (
            (runs[-1]["starter_mb"], max(runs[-1]["workers_mb"])) for runs in (small, large)
        )
        starter, worker = after[0] / before[0], after[1] / before[1]
        most = max(*before, *after)
        met = max(starter, worker) <= scenarios.MAX_MEMORY_GROWTH and most < scenarios.MAX_MEGABYTES
        yield (
            f"{title}: peak memory",
            f"at most {scenarios.MAX_MEMORY_GROWTH}x, under {scenarios.MAX_MEGABYTES} MB a process",
            f"starter {starter:.2f}x, largest worker {worker:.2f}x, at most {most:.0f} MB",
            results.verdict(met, *names),
        )


def sizes(results: Results) -> Iterator[Row]:
    for name, scenario in SCENARIOS.items():
        if scenario.load.items >= 100_000 and (runs := results.runs(name)):
            last = runs[-1]
            history = "{history_events:,} events, {history_bytes:,} bytes"
            yield (
                scenario.title,
                f"{last['items']:,}",
                spread([run["seconds"] for run in runs], 1),
                f"{last['starter_mb']:.0f}",
                ", ".join(f"{peak:.0f}" for peak in last["workers_mb"]),
                history.format(**last) if "history_events" in last else "",
            )


def spread(values: list[float], digits: int = 0) -> str:
    middle, low, high = (f"{pick(values):,.{digits}f}" for pick in (median, min, max))
    return f"{middle} ({low} to {high})" if len(values) > 1 else middle


def table(head: Row, rows: Iterable[Row], note: str = "") -> str:
    body = list(rows)
    lines = [f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *body)]
    return "\n".join([*lines, "", note]).strip() if body else ""


def progress(run: Run) -> str:
    if "milliseconds" in run:
        return f"{median(run['milliseconds']):.0f} ms"
    if "percent" in run:
        return f"{run['percent']:.1f}% of a core"
    rate = run["items"] / run["seconds"]
    return f"{run['items']:,} in {run['seconds']:.2f} s, {rate:,.0f} a second"


def setting() -> dict[str, str]:
    """The hardware and the versions in use."""
    memory = psutil.virtual_memory().total / 2**30
    found = {
        "Hardware": f"{os.cpu_count()} {platform.machine()} cores, {memory:.0f} GiB",
        "System": platform.system(),
        "Python": platform.python_version(),
        "PostgreSQL": f"{_version(f'{Postgres.binaries()}/postgres')}, default durability",
        "Temporal CLI": f"{_version(Temporal.binary() or 'temporal')}, dev server on a file",
        "Redis": f"{_version('redis-server')}, in memory only",
    }
    installed = {package.name.lower(): package.version for package in metadata.distributions()}
    return found | {name: installed.get(name.lower(), "not installed") for name in PACKAGES}


def _version(program: str) -> str:
    try:
        said = subprocess.run([program, "--version"], capture_output=True, text=True).stdout
    except FileNotFoundError:
        return "not installed"
    number = re.search(r"\d+(\.\d+)+", said)
    return number[0] if number else "unknown"
