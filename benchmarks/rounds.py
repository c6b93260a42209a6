"""Lets the entrants of a scenario take turns, so that a slow minute falls on all of them."""

import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import psutil

from benchmarks.load import Figures, Runs
from benchmarks.plan import Entrant
from benchmarks.rig import Rig
from benchmarks.servers import ROOT
from tests.servers import Postgres

# Workers that were suspended take each other for dead until their next sign of life, and so leave
# a burst to one process.
_SIGN_OF_LIFE = 3.2


class Rounds:
    def __init__(self, options: Namespace, postgres: Postgres, logs: Path) -> None:
        self._options, self._postgres, self._logs = options, postgres, logs
        self._rigs: dict[tuple[object, ...], Rig] = {}

    def close(self) -> None:
        for rig in list(self._rigs.values()):  # an interrupted set-up may still be dropping one
            rig.close()

    def play(self, name: str, entrants: list[Entrant], repeats: int) -> Iterator[Runs]:
        """Give all figures so far after each round."""
        began = time.monotonic()
        runs: Runs = {entrant.label: [] for entrant in entrants}
        rigs = self._set_up(name, entrants, runs)
        print(f"{name}: set up in {time.monotonic() - began:.0f} s", file=sys.stderr)
        for number in range(repeats):
            first = number % len(entrants)  # each round begins with another entrant
            for entrant in entrants[first:] + entrants[:first]:
                if (figures := runs[entrant.label]) is None:
                    continue
                with self._guarded(name, entrant, runs):
                    figures.append(self._turn(rigs[entrant], entrant))
                    print(f"{name}, {entrant.label}: {_brief(figures[-1])}", file=sys.stderr)
            yield runs
            if time.monotonic() - began > self._options.max_seconds:
                break
        print(f"{name}: took {time.monotonic() - began:.0f} s", file=sys.stderr)

    def _turn(self, rig: Rig, entrant: Entrant) -> Figures:
        if rig not in self._rigs.values():
            raise RuntimeError("it shares its workers with an entrant that failed")
        for other in self._rigs.values():
            if other is not rig:
                other.freeze()
        rig.thaw()
        if entrant.is_corral:
            time.sleep(_SIGN_OF_LIFE)
        rig.settle()
        figures = rig.measure(entrant.load)
        rig.settle()  # its bookkeeping must not be left for its next turn
        return figures

    def _set_up(self, name: str, entrants: list[Entrant], runs: Runs) -> dict[Entrant, Rig]:
        """Keep the last scenario's rigs that fit, close the others, and warm all up at once."""
        sharers: dict[tuple[object, ...], list[Entrant]] = {}
        for entrant in entrants:
            sharers.setdefault(_key(name, entrant), []).append(entrant)
        for key in self._rigs.keys() - sharers.keys():
            self._rigs.pop(key).close()
        new = sharers.keys() - self._rigs.keys()
        for key in new:
            log = self._logs / f"{name}-{sharers[key][0].label.replace(' ', '-')}.log"
            self._rigs[key] = Rig(log, self._options.timeout)
        rigs = {entrant: self._rigs[_key(name, entrant)] for entrant in entrants}

        def prepare(key: tuple[object, ...]) -> None:
            rig, first = self._rigs[key], sharers[key][0]
            with self._guarded(name, first, runs):
                if key in new:
                    checkout = self._options.baseline if first.system == "baseline" else ROOT
                    rig.open(first, self._postgres, checkout)
                rig.thaw()
                for entrant in sharers[key]:
                    rig.warm_up(entrant.load)
                if first.load.crowded or first.load.kind == "idle":
                    # The runs that it has left behind may still be on their way to sleep.
                    rig.settle(percent=20, window=1, limit=self._options.timeout)
                elif key in new:
                    # The first warm-up may have been over before the second worker was up.
                    rig.settle(window=0.5, limit=10)
                    rig.warm_up(first.load)

        with ThreadPoolExecutor(len(sharers)) as threads:
            list(threads.map(prepare, sharers))
        return rigs

    @contextmanager
    def _guarded(self, name: str, entrant: Entrant, runs: Runs) -> Iterator[None]:
        """A failure costs only the entrants on that rig. The next scenario gets a new one."""
        key = _key(name, entrant)
        try:
            yield
        except (RuntimeError, OSError, psutil.Error) as error:
            runs[entrant.label] = None
            print(f"{name}, {entrant.label}: FAILED, {error}", file=sys.stderr)
            if rig := self._rigs.pop(key, None):
                print(f"See {rig.log}", file=sys.stderr)
                rig.close()


def _key(name: str, entrant: Entrant) -> tuple[object, ...]:
    """Entrants with equal keys can use the same rig."""
    owner = (name, entrant.label) if entrant.private else None
    return entrant.system, entrant.module, entrant.sqlite, entrant.lines, owner


def _brief(figures: Figures) -> str:
    shown = ("items", "seconds", "rate", "p95_ms", "low_percent", "write_p999_ms", "failed_writes")
    return ", ".join(f"{name} {round(figures[name], 2):,}" for name in shown if name in figures)
