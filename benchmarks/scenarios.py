"""What is measured, on which systems, and at what size."""

from dataclasses import dataclass, field, replace
from typing import Literal, Self

SYSTEMS = {
    "corral": "Corral",
    "celery": "Celery",
    "dbos": "DBOS",
    "procrastinate": "Procrastinate",
    "pgqueuer": "PgQueuer",
    "temporal": "Temporal, a child for each item",
    "orm": "Bare ORM loop",
    "sql": "One SQL statement",
}
PEERS = ("celery", "dbos", "procrastinate", "pgqueuer")
FLOORS = ("orm", "sql")
# Celery has no ordering by key.
ORDERED = ("corral", "dbos", "procrastinate", "pgqueuer")

Kind = Literal["each", "modify", "copy", "delete", "file", "chain", "queue", "latency", "idle"]


@dataclass(frozen=True)
class Load:
    """An amount of work. "each" modifies with a transaction for each row."""

    kind: Kind
    items: int
    keys: int | None = None  # the accounts that share the items; None is one for each item
    first_id: int = 1

    @property
    def ids(self) -> range:
        return range(self.first_id, self.first_id + (self.keys or self.items))

    @property
    def per_account(self) -> int:
        return self.items // len(self.ids)

    def resized(self, items: float) -> Self:
        """The same work with about this many items, and equally many for each key."""
        keys = self.keys or 1
        return replace(self, items=max(1, round(items / keys)) * keys)


@dataclass(frozen=True)
class Scenario:
    title: str
    load: Load
    systems: tuple[str, ...] = ("corral",)
    # Smaller counts for systems that are not the fastest peer, to keep the whole run short.
    fewer: dict[str, int] = field(default_factory=dict)
    # The target: Corral's rate over the fastest peer's.
    lead: float | None = None
    sqlite: bool = False
    # Run only when named, and only once.
    on_request: bool = False

    def load_for(self, system: str, *, scale: float, full: bool) -> Load:
        items = self.load.items if full else self.fewer.get(system, self.load.items)
        return self.load.resized(items * scale)


CHUNKED = ("corral", *PEERS, *FLOORS)
OPERATIONS: tuple[Kind, ...] = ("modify", "copy", "delete")

SCENARIOS = {
    "bulk": Scenario(
        "Bulk with defaults, 10,000 rows",
        Load("each", 10_000),
        ("corral", *PEERS, "temporal", *FLOORS),
        {"celery": 3_000, "dbos": 1_000, "procrastinate": 1_500, "temporal": 150, "orm": 3_000},
        lead=1.5,
    ),
    "million": Scenario(
        "Bulk, `database_only`, modify 1,000,000 rows",
        Load("modify", 1_000_000),
        CHUNKED,
        dict.fromkeys(("dbos", "procrastinate", "pgqueuer", "orm"), 100_000),
        lead=1.5,
    ),
    **{
        kind: Scenario(
            f"Bulk, `database_only`, {kind} 100,000 rows", Load(kind, 100_000), CHUNKED, lead=1
        )
        for kind in OPERATIONS
    },
    **{
        f"sqlite-{kind}": Scenario(
            f"SQLite, `database_only`, {kind} 100,000 rows", Load(kind, 100_000), sqlite=True
        )
        for kind in OPERATIONS
    },
    "chain": Scenario(
        "Chain, 10,000 steps",
        Load("chain", 10_000, keys=1),
        ("corral", "dbos"),
        {"dbos": 2_000},
        lead=1.5,
    ),
    "queue-1": Scenario(
        "Queue, 1 key, 2,000 jobs",
        Load("queue", 2_000, keys=1),
        ORDERED,
        {"dbos": 200, "procrastinate": 500, "pgqueuer": 1_000},
        lead=2,
    ),
    "queue-20": Scenario(
        "Queue, 20 keys, 2,000 jobs",
        Load("queue", 2_000, keys=20),
        ORDERED,
        {"dbos": 600, "procrastinate": 1_000},
        lead=1,
    ),
    "queue-1000": Scenario("Queue, 1,000 keys with a job each", Load("queue", 1_000), ORDERED),
    "file": Scenario("CSV file, insert 100,000 rows", Load("file", 100_000)),
    "file-million": Scenario("CSV file, insert 1,000,000 rows", Load("file", 1_000_000)),
    "latency": Scenario("Commit to handler start, idle worker", Load("latency", 15)),
    "idle": Scenario("Idle workers, 10,000 sleeping chains", Load("idle", 10_000)),
    "ten-million": Scenario(
        "Bulk, `database_only`, modify 10,000,000 rows",
        Load("modify", 10_000_000),
        on_request=True,
    ),
}

# The other targets. GROWTH pairs a scenario with the one that has ten times its rows.
GROWTH = {"Table": ("modify", "million"), "CSV file": ("file", "file-million")}
MAX_TIME_GROWTH = 11
MAX_MEMORY_GROWTH = 1.25
MAX_MEGABYTES = 250
MAX_LATENCY_MS = 150
MAX_IDLE_PERCENT = 2
