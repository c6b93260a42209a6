"""What is measured, on which systems, at what size, and against which targets.

Neighbours share their servers and workers where they can, so the order saves time.
"""

from dataclasses import replace

from benchmarks.load import Load
from benchmarks.plan import Comparison, Entrant, Scenario, corral, growth, other, race
from benchmarks.turns import TURNS

MILLION = 1_000_000
# The peers that have been the fastest at chunks get the full count.
CHUNKED = {"baseline": None, "celery": None, "pgqueuer": None}
CHUNKED |= {"dbos": 30_000, "procrastinate": 30_000, "orm": 20_000}
SINGLE = {"celery": 1_000, "dbos": 300, "procrastinate": 500, "pgqueuer": 2_000}
BARE = "One SQL statement"


def statement(kind: str, shares: dict[str, float]) -> Scenario:
    """Each of Corral's ways must reach its share of one bare statement's rate."""
    load = Load(kind, MILLION)
    ways = [
        corral(replace(load, undoable=label == "undoable"), label, "statements") for label in shares
    ]
    return Scenario(
        f"Statement, {kind} {{items}} rows",
        [*ways, other("sql", load)],
        [Comparison(label, BARE, low=share) for label, share in shares.items()],
    )


def undo(title: str, load: Load) -> Scenario:
    """An undo, beside the undoable statement that it takes back."""
    load = replace(load, undoable=True)
    return Scenario(
        title,
        [
            corral(replace(load, undo=True), tasks="statements"),
            corral(load, "the statement", "statements"),
        ],
        [Comparison(over="the statement")],
        repeats=3,
    )


def sharing(ordinary: Scenario, lead: float) -> Scenario:
    """The same jobs with `database_only`, against the same peers."""
    ours, *others = ordinary.entrants
    peers = {each.system: each.fewer for each in others if not each.is_corral}
    return race(f"{ordinary.title}, `database_only`", ours.load, peers, lead=lead, tasks="shared")


def live_with_triggers() -> Scenario:
    load, hooked = Load("triggers", 300_000, writers=4), Load("hooks", 300_000, writers=4)
    ours = [
        corral(load, "by handler", "triggers"),
        corral(hooked, "with a flush hook", "hooks"),
        corral(hooked, "with `batch=1000`", "batch"),
    ]
    return Scenario(
        "Four clients write while {items} rows with triggers change",
        [*ours, other("celery", load)],
        [
            *(Comparison(each.label, figure="write_p999_ms", high=50) for each in ours),
            Comparison("Celery", figure="write_p999_ms"),
        ],
        repeats=1,
    )


def live() -> Scenario:
    load = Load("modify", MILLION, writers=4)
    ours = [corral(load, "by handler"), corral(load, "by statement", "statements")]
    theirs = [other("sql", load), other("celery", load)]
    return Scenario(
        "Four clients write while {items} rows change",
        ours + theirs,
        [
            *(Comparison(each.label, figure="write_p999_ms", high=150) for each in ours),
            *(Comparison(each.label, figure="write_p999_ms") for each in theirs),
            *(Comparison(each.label, figure="failed_writes", high=0) for each in ours),
        ],
        repeats=1,
    )


ACTIONS = race(
    "{items} lone actions", Load("action", 2_000), {"baseline": 100, **SINGLE}, lead=1.25
)
CHAIN = race(
    "Chain, {items} steps", Load("chain", 3_000, 1), {"baseline": None, "dbos": 600}, lead=1.5
)
# Celery has no ordering by key.
QUEUES = {
    1: race(
        "Queue, 1 key, {items} jobs",
        Load("queue", 2_000, keys=1),
        {"baseline": None, "dbos": 50, "procrastinate": 500, "pgqueuer": 300},
        lead=2,
    ),
    20: race(
        "Queue, 20 keys, {items} jobs",
        Load("queue", 2_000, keys=20),
        {"baseline": None, "dbos": 300, "procrastinate": 600, "pgqueuer": None},
        lead=1,
    ),
    1000: race(
        "Queue, {items} keys, a job each",
        Load("queue", 1_000),
        {"baseline": 100, "dbos": 300, "procrastinate": None, "pgqueuer": None},
        lead=1.25,
    ),
}

SCENARIOS = {
    "triggers": race(
        "`database_only`, {items} rows with triggers",
        Load("triggers", 100_000),
        {**CHUNKED, "baseline": 5_000},
        lead=0.9,
        tasks="triggers",
    ),
    "hooks": race(
        "`database_only`, {items} rows, flush hook too",
        Load("hooks", 100_000),
        {**CHUNKED, "baseline": 5_000},
        keeps=3,
        tasks="hooks",
    ),
    "hooks-batch": race(
        "`batch=1000`, {items} rows, flush hook too",
        Load("hooks", 100_000),
        {name: fewer for name, fewer in CHUNKED.items() if name != "baseline"},
        lead=1,
        tasks="batch",
    ),
    "bulk": race(
        "Bulk with defaults, {items} rows",
        Load("each", 4_000),
        {"baseline": None, **SINGLE, "temporal": 60, "orm": 1_000},
        lead=1.5,
        keeps=0.9,
    ),
    "actions": ACTIONS,
    "shared-actions": sharing(ACTIONS, 2),
    **{
        kind: race(
            f"`database_only`, {kind} {{items}} rows",
            Load(kind, 100_000),
            CHUNKED,
            lead=lead,
            keeps=0.9,
        )
        for kind, lead in {"modify": 1.4, "copy": 1.2, "delete": 1}.items()
    },
    "chain": CHAIN,
    "shared-chain": sharing(CHAIN, 2),
    "queue-1": QUEUES[1],
    "shared-queue-1": sharing(QUEUES[1], 5),
    "queue-20": QUEUES[20],
    "shared-queue-20": sharing(QUEUES[20], 2),
    "queue-1000": QUEUES[1000],
    "shared-queue-1000": sharing(QUEUES[1000], 2),
    "queue-20000": race(
        "Queue, {items} keys, a job each",
        Load("queue", 20_000),
        # PgQueuer and Procrastinate slow down with more keys, so this count favours them.
        {"dbos": 300, "procrastinate": 1_000, "pgqueuer": 1_000},
        lead=1.25,
        repeats=3,
    ),
    "interval": Scenario(
        "`interval=0.001` with `database_only`",
        [corral(Load("paced", 10_000))],
        [Comparison(low=900, high=1_000)],
        repeats=1,
    ),
    "latency": Scenario(
        "Commit to handler start, idle worker",
        [corral(Load("latency", 40))],
        [Comparison(figure="median_ms", high=100)],
        repeats=1,
    ),
    "live": live(),
    "live-triggers": live_with_triggers(),
    "statement-modify": statement("modify", {"Corral": 0.6, "undoable": 0.4}),
    "statement-copy": statement("copy", {"Corral": 0.35}),
    "statement-delete": statement("delete", {"Corral": 0.15}),
    "undo-modify": undo("Undo, modify {items} rows", Load("modify", 200_000)),
    "undo-delete": undo("Undo, delete {items} rows", Load("delete", 200_000)),
    "undo-audited": undo(
        "Undo, modify {items} rows with a stamp and an audit trigger",
        Load("modify", 100_000, audited=True),
    ),
    "undoable": Scenario(
        "Undoable handler, modify {items} rows",
        [
            corral(Load("modify", 100_000, undoable=True), tasks="undoable"),
            corral(Load("modify", 100_000), "a plain handler", "undoable"),
        ],
        [Comparison(over="a plain handler", low=0.5)],
    ),
    "stuck": Scenario(
        "{items} keys, beside 50 times as many stuck jobs",
        [
            corral(Load("queue", 1_000, crowded=True), tasks="stuck", private=True),
            corral(Load("queue", 1_000), "no stuck jobs", "stuck", private=True),
        ],
        [Comparison(over="no stuck jobs", low=0.8)],
    ),
    "crowd": Scenario(
        "Commit to handler start, crowded worker",
        [corral(Load("latency", 100), tasks="crowd", private=True)],
        [Comparison(figure="p95_ms", high=1_000)],
        repeats=1,
    ),
    **TURNS,
    "debounce": Scenario(
        "{items} starts on 100 keys, with `debounce=5`",
        [corral(Load("queue", 10_000, keys=100), tasks="debounced")],
        [Comparison(figure="calls", high=200)],
        repeats=3,
    ),
    "starts": Scenario(
        "Transactions that start a run, 16 clients",
        [
            corral(Load("start", 3_200, keys=16), tasks="starts"),
            corral(Load("insert", 3_200, keys=16), "the same rows by hand", "starts"),
        ],
        [Comparison(over="the same rows by hand", low=0.8)],
    ),
    "progress": Scenario(
        "{items} calls of ctx.progress in a tight loop",
        [corral(Load("action", 2_000_000, keys=1), tasks="reporting")],
        [Comparison(figure="call_us", high=20)],
    ),
    "async": Scenario(
        "{items} async calls of 0.2 s, 16 at a time",
        [corral(Load("each", 200), tasks="awaiting")],
        [Comparison(figure="seconds", high=4)],
    ),
    "due": Scenario(
        "{items} chains that fall due in one second",
        [
            corral(Load("due", 5_000, notice=0.005), tasks="sleepers", private=True),
            Entrant("Baseline", "baseline", Load("due", 5_000, notice=0.03), "sleepers", 1_000),
        ],
        [Comparison(figure="seconds"), Comparison(over="Baseline")],
        repeats=1,
    ),
    "idle": Scenario(
        "Idle workers, {items} sleeping chains",
        [corral(Load("idle", 10_000), tasks="sleepers", private=True)],
        [Comparison(figure="workers_percent", high=2), Comparison(figure="temporal_percent")],
        repeats=3,
    ),
    **{
        f"sqlite-{kind}": Scenario(
            f"SQLite, `database_only`, {kind} {{items}} rows",
            [corral(Load(kind, 100_000), sqlite=True)],
            [Comparison()],
        )
        for kind in ("modify", "copy", "delete")
    },
    "growth": growth("`database_only`, modify {items} rows", Load("modify", MILLION)),
    "triggers-growth": growth(
        "`database_only`, modify {items} rows with triggers", Load("triggers", MILLION), "triggers"
    ),
    "shared-growth": growth(
        "Queue, 20 keys, {items} jobs, `database_only`", Load("queue", 40_000, keys=20), "shared"
    ),
    "file-growth": growth("CSV file, insert {items} rows", Load("file", MILLION)),
    "statement-growth": growth(
        "Statement, modify {items} rows", Load("modify", MILLION), "statements"
    ),
    "ten-million": growth(
        "`database_only`, modify {items} rows",
        Load("modify", 10 * MILLION, history=True),
        on_request=True,
    ),
    "statement-ten-million": growth(
        "Statement, modify {items} rows",
        Load("modify", 10 * MILLION),
        "statements",
        on_request=True,
    ),
}
