"""Turns the saved results into Markdown, for the terminal and for the manual."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks import chart
from benchmarks.plan import FASTEST_PEER
from benchmarks.results import Finding, Series, findings, series, title
from benchmarks.scenarios import SCENARIOS

BEGIN = "<!-- The benchmark writes from here. -->"
END = "<!-- The benchmark writes up to here. -->"
CHART = "images/performance.svg"
UNITS = {
    "rate": "a second",
    "seconds": "s",
    "median_ms": "ms at the median",
    "p95_ms": "ms at the 95th percentile",
    "longest_ms": "ms at the longest",
    "low_percent": "percent of the calls are low",
    "calls": "calls",
    "call_us": "µs for a call, on average",
    "calls_at_once": "calls at once",
    "write_p999_ms": "ms at the 99.9th percentile",
    "failed_writes": "failed writes",
    "peak_mb": "MB in the largest process",
    "workers_percent": "percent of a core for the workers",
    "temporal_percent": "percent of a core for Temporal",
    "history_events": "events in the longest history",
}

Row = Sequence[str]


def output(saved: dict[str, Any]) -> str:
    """The manual's tables, and with them the baseline and the targets."""
    found = list(findings(saved["results"]))
    baseline = [each for each in found if each.comparison.over == "Baseline"]
    return _sections(
        _figures(found)
        | {
            "Against the baseline": _ratios(baseline, "Baseline"),
            "Every system": _table(("Work", "Items a second"), _rates(saved["results"], True)),
            "Targets": _table(("Work", "Target", "Measured", "Result"), _targets(found)),
        }
    )


def publish(saved: dict[str, Any], page: Path) -> None:
    """Draw the chart, and replace what stands between the page's markers."""
    before, _, rest = page.read_text().partition(BEGIN)
    _, marker, after = rest.partition(END)
    if not marker:
        raise SystemExit(f"{page} must have the line {BEGIN} and then the line {END}")
    found = list(findings(saved["results"]))
    sections = _figures(found)
    if races := [each for each in found if each.comparison.over == FASTEST_PEER]:
        (page.parent / CHART).write_text(chart.draw(races))
        image = f"![{chart.TITLE}]({CHART})"
        sections["Against the peers"] = f"{image}\n\n{sections['Against the peers']}"
    rates = _table(("Work", "Items a second"), _rates(saved["results"], False))
    sections["Every system"] = f"<details><summary>Each rate</summary>\n\n{rates}\n\n</details>"
    versions = (f"{part}: {value}" for part, value in saved["setting"].items())
    sections["Versions and hardware"] = "; ".join(versions) + "."
    page.write_text(f"{before}{BEGIN}\n\n{_sections(sections)}\n\n{END}{after}")


def _figures(found: list[Finding]) -> dict[str, str]:
    races = [each for each in found if each.comparison.over == FASTEST_PEER]
    rest = [each for each in found if each.comparison.over not in (FASTEST_PEER, "Baseline")]
    alone = [(_work(each), _measured(each)) for each in rest if not each.theirs]
    return {
        "Against the peers": _ratios(races, "Fastest peer"),
        "Features and growth": _ratios([each for each in rest if each.theirs], "Beside"),
        "Waits, pace and resources": _table(("Work", "Measured"), alone),
    }


def _ratios(found: list[Finding], beside: str) -> str:
    def row(each: Finding) -> Row:
        ours = f"{_number(median(each.ours.values))} {UNITS[each.comparison.figure]}"
        theirs = _entry(each.theirs, each.ours.items, _number(median(each.theirs.values)))
        return _work(each), ours, theirs, _measured(each), str(len(each.values))

    return _table(("Work", "Corral", beside, "Ratio", "Rounds"), map(row, found))


def _rates(results: dict[str, Any], baseline: bool) -> Iterator[Row]:
    for name in filter(results.__contains__, SCENARIOS):
        saved, cells = results[name], []
        for label, rounds in saved["runs"].items():
            if label == "Baseline" and not baseline:
                continue
            if rounds is None:
                cells.append(f"{label}: **failed**")
            elif rates := series(saved["runs"], label, "rate"):
                cells.append(_entry(rates, saved["items"], _spread(rates.values)))
        if cells:
            yield title(name, saved), "; ".join(cells)


def _targets(found: list[Finding]) -> Iterator[Row]:
    for each in found:
        bounds = {"at least": each.comparison.low, "at most": each.comparison.high}
        if limits := [f"{word} {bound:,}" for word, bound in bounds.items() if bound is not None]:
            unit = UNITS[each.comparison.figure]
            if each.theirs:
                unit = f"times the `{each.comparison.figure}` of {each.comparison.over}"
            result = ", ".join(["met" if each.met else "**missed**", *each.caveats])
            yield _work(each), f"{' and '.join(limits)} {unit}", _spread(each.values), result


def _work(each: Finding) -> str:
    return each.title if each.ours.label == "Corral" else f"{each.title}: {each.ours.label}"


def _entry(theirs: Series, items: int, figure: str) -> str:
    return f"{theirs.label}: {figure}" + (f" †{theirs.items:,}" if theirs.items < items else "")


def _measured(each: Finding) -> str:
    unit = "" if each.theirs else f" {UNITS[each.comparison.figure]}"
    return _spread(each.values) + unit


def _spread(values: list[float]) -> str:
    middle, low, high = (_number(pick(values)) for pick in (median, min, max))
    return f"{middle} ({low} to {high})" if len(values) > 1 else middle


def _number(value: float) -> str:
    return f"{value:,.{0 if value >= 100 or value == 0 else 1 if value >= 10 else 2}f}"


def _sections(bodies: dict[str, str]) -> str:
    return "\n\n".join(f"## {heading}\n\n{body}" for heading, body in bodies.items() if body)


def _table(head: Row, rows: Iterable[Row]) -> str:
    body = list(rows)
    lines = [f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *body)]
    return "\n".join(lines) if body else ""
