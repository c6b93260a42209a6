"""The scenarios of tenants and priorities. Only Corral takes part."""

from dataclasses import replace

from benchmarks.load import Load
from benchmarks.plan import Comparison, Scenario, corral

ONE_TENANT = "one tenant"


def prompt(title: str, tasks: str, loads: dict[str, Load]) -> Scenario:
    """With each load, jobs that arrive one by one must begin within a second."""
    bounds = {"median_ms": None, "p95_ms": 1_000, "longest_ms": None}
    return Scenario(
        title,
        [corral(load, label, tasks, private=True) for label, load in loads.items()],
        [
            Comparison(label, figure=figure, high=high)
            for label in loads
            for figure, high in bounds.items()
        ],
        repeats=1,
    )


def flood(loads: dict[str, Load]) -> Scenario:
    """Low work has one turn in ten, and none in the 4 of 36 slots that are kept for high work."""
    return Scenario(
        "Low work beside {items} high calls of 0.2 s",
        [corral(load, label, "flood", private=True) for label, load in loads.items()],
        [
            *(Comparison(label, figure="low_percent", low=8, high=12) for label in loads),
            *(Comparison(label, figure="calls_at_once", low=30) for label in loads),
        ],
        repeats=1,
    )


def many_tenants(work: str, load: Load) -> Scenario:
    return Scenario(
        f"1,000 tenants, {work}" + ", `database_only`" * load.shared,
        [
            corral(replace(load, tenants=1_000), tasks="tenants", private=True),
            corral(replace(load, tenants=1), ONE_TENANT, "tenants", private=True),
        ],
        [Comparison(over=ONE_TENANT, low=0.9)],
        repeats=1,
    )


_ACTIONS, _JOBS = "{items} lone actions", "{items} jobs on 1,000 keys"

TURNS = {
    "behind-actions": prompt(
        "Commit to handler start, behind another tenant's {items} lone actions",
        "behind",
        {"Corral": Load("action", 50_000)},
    ),
    "behind-queue": prompt(
        "Commit to handler start, behind another tenant's {items} jobs",
        "behind",
        {
            "a key for each": Load("queue", 50_000),
            "on 1,000 keys": Load("queue", 50_000, keys=1_000),
        },
    ),
    "urgent": prompt(
        "Commit to handler start, high priority, long calls in every slot",
        "urgent",
        {"lone actions": Load("action", 100), "jobs of one queue": Load("queue", 100)},
    ),
    "flood": flood(
        {"lone actions": Load("action", 2_000), "jobs of one queue": Load("queue", 2_000)}
    ),
    "tenants-actions": many_tenants(_ACTIONS, Load("action", 20_000)),
    "tenants-queue": many_tenants(_JOBS, Load("queue", 20_000, keys=1_000)),
    "tenants-shared-actions": many_tenants(_ACTIONS, Load("action", 50_000, shared=True)),
    "tenants-shared-queue": many_tenants(_JOBS, Load("queue", 50_000, keys=1_000, shared=True)),
}
