"""Works out a scenario's comparisons from the saved figures."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import median
from typing import Any

from benchmarks.load import Runs
from benchmarks.plan import FASTEST_PEER, PEERS, SYSTEMS, Comparison
from benchmarks.scenarios import SCENARIOS


@dataclass(frozen=True)
class Series:
    """One figure of one entrant, round by round."""

    label: str
    items: int
    values: list[float]


@dataclass(frozen=True)
class Finding:
    title: str
    comparison: Comparison
    ours: Series
    theirs: Series | None
    caveats: list[str]

    @property
    def values(self) -> list[float]:
        """The figures themselves, or their ratios within each round."""
        if self.theirs is None:
            return self.ours.values
        return [a / b for a, b in zip(self.ours.values, self.theirs.values, strict=True)]

    @property
    def met(self) -> bool:
        low, high = self.comparison.low, self.comparison.high
        # One failed write is one too many, whatever the other rounds did.
        value = max(self.values) if high == 0 else median(self.values)
        return (low is None or value >= low) and (high is None or value <= high)


def series(runs: Runs, label: str, figure: str) -> Series | None:
    rounds = runs.get(label)
    if not rounds or figure not in rounds[0]:
        return None
    return Series(label, int(rounds[0]["items"]), [each[figure] for each in rounds])


def title(name: str, saved: dict[str, Any]) -> str:
    return SCENARIOS[name].title.format(items=f"{saved['items']:,}")


def findings(results: dict[str, Any]) -> Iterator[Finding]:
    """Every comparison whose entrants were measured, in the order of the scenarios."""
    for name, scenario in SCENARIOS.items():
        if not (saved := results.get(name)):
            continue
        for comparison in scenario.comparisons:
            labels = [comparison.over] if comparison.over else []
            if comparison.over == FASTEST_PEER:
                labels = [SYSTEMS[e.system] for e in scenario.entrants if e.system in PEERS]
            found = {each: series(saved["runs"], each, comparison.figure) for each in labels}
            ours = series(saved["runs"], comparison.of, comparison.figure)
            theirs = max(filter(None, found.values()), key=lambda s: median(s.values), default=None)
            if ours and (theirs or not labels):
                caveats = [f"without {label}" for label in labels if not found[label]]
                caveats += ["at another size"] * (saved["scale"] != 1)
                yield Finding(title(name, saved), comparison, ours, theirs, caveats)
