"""The parts of a scenario: who takes part, and which of their figures are compared."""

from dataclasses import dataclass, replace

from benchmarks.load import Load

SYSTEMS = {
    "corral": "Corral",
    "baseline": "Baseline",
    "celery": "Celery",
    "dbos": "DBOS",
    "procrastinate": "Procrastinate",
    "pgqueuer": "PgQueuer",
    "temporal": "Temporal, a child for each item",
    "orm": "Bare ORM loop",
    "sql": "One SQL statement",
}
PEERS = ("celery", "dbos", "procrastinate", "pgqueuer")
FASTEST_PEER = "the fastest peer"


@dataclass(frozen=True)
class Entrant:
    """One system with one load, measured once in each round."""

    label: str
    system: str
    load: Load
    tasks: str = "plain"  # Corral's module in with_corral/
    fewer: int | None = None  # a smaller count for a slow system, to keep the whole run short
    sqlite: bool = False
    # Its servers and workers serve nobody else, because it leaves runs behind or measures memory.
    private: bool = False

    @property
    def is_corral(self) -> bool:
        return self.system in ("corral", "baseline")

    @property
    def module(self) -> str:
        name = f"corral.{self.tasks}" if self.is_corral else self.system
        return f"benchmarks.with_{name}"

    @property
    def lines(self) -> int:
        """The number of keys, as far as the system's workers must know it when they start."""
        keys = len(self.load.ids) if self.load.kind == "queue" else 0
        known = {"pgqueuer": keys, "procrastinate": min(keys, 4), "dbos": min(keys, 1)}
        return known.get(self.system, 0)

    def sized(self, scale: float, *, full: bool) -> "Entrant":
        items = self.load.items if full else self.fewer or self.load.items
        return replace(self, load=self.load.resized(items * scale))


@dataclass(frozen=True)
class Comparison:
    """A figure of one entrant, alone or divided by another's. `low` and `high` are its target."""

    of: str = "Corral"
    over: str | None = None
    figure: str = "rate"
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Scenario:
    title: str  # {items} stands for the first entrant's count
    entrants: list[Entrant]
    comparisons: list[Comparison]
    repeats: int = 5
    on_request: bool = False


def corral(load: Load, label: str = "Corral", tasks: str = "plain", **options: bool) -> Entrant:
    return Entrant(label, "corral", load, tasks, **options)


def other(system: str, load: Load, fewer: int | None = None, tasks: str = "plain") -> Entrant:
    return Entrant(SYSTEMS[system], system, load, tasks, fewer)


def race(
    title: str,
    load: Load,
    others: dict[str, int | None],
    *,
    lead: float | None = None,
    keeps: float | None = None,
    tasks: str = "plain",
    repeats: int = 5,
) -> Scenario:
    """Corral against other systems, each with its smaller count or None.

    The targets are `lead` times the fastest peer's rate, and `keeps` times the baseline's.
    """
    entrants = [other(system, load, fewer, tasks) for system, fewer in others.items()]
    return Scenario(
        title,
        [corral(load, tasks=tasks), *entrants],
        [Comparison(over=FASTEST_PEER, low=lead), Comparison(over="Baseline", low=keeps)],
        repeats,
    )


def growth(title: str, load: Load, tasks: str = "plain", *, on_request: bool = False) -> Scenario:
    """Corral against itself on a tenth of the items. Time must be linear, and memory flat."""
    tenth = "a tenth of the rows"
    return Scenario(
        title,
        [
            corral(load, "Corral", tasks, private=True),
            corral(load.resized(load.items / 10), tenth, tasks, private=True),
        ],
        [
            Comparison(over=tenth, figure="seconds", high=11),
            Comparison(over=tenth, figure="peak_mb", high=1.25),
            Comparison(figure="peak_mb", high=250),
            Comparison(figure="history_events"),
        ],
        repeats=1,
        on_request=on_request,
    )
