"""The outcomes of trials as a table in Markdown, with a column for each database."""

from tests.chaos.faults import FAULTS
from tests.chaos.ledger import SHARING_CALLS, Kind

_NAMES = {"postgresql": "PostgreSQL", "sqlite": "SQLite"}


def markdown(outcomes):
    columns = {
        title: its
        for database, title in _NAMES.items()
        if (its := [each for each in outcomes if each.plan.database == database])
    }

    def row(title, cell):
        return f"| {title} | {' | '.join(cell(its) for its in columns.values())} |"

    def total(title, count):
        return row(title, lambda its: f"{n:,}" if (n := sum(map(count, its))) else "")

    def longest(title, seconds):
        return row(title, lambda its: f"{max(map(seconds, its)):.1f} s")

    titles = [fault.title for fault in FAULTS.values()]
    lines = [
        f"| | {' | '.join(columns)} |",
        "|---" * (len(columns) + 1) + "|",
        total("**Faults**", lambda each: each.faults.total()),
        *(total(title, lambda each, title=title: each.faults[title]) for title in titles),
        total("**Effects**", lambda each: each.effects.total()),
        *(total(kind, lambda each, kind=kind: each.effects[kind]) for kind in Kind),
        total("Of all these, committed during a wave", lambda each: each.in_waves),
        total("Of all these, called by an overflow", lambda each: each.overflowed),
        *(
            total(f"{kind}, in a shared transaction", lambda each, kind=kind: each.shared[kind])
            for kind in SHARING_CALLS
        ),
        total("**Runs**", lambda each: each.runs),
        total("Jobs behind one of lower priority in their line", lambda each: each.outranking),
        total("Starts with a dedupe key that all tenants use", lambda each: each.deduped),
        total("Starts rolled back", lambda each: each.rolled_back),
        total("Runs failed by a limit on crashes or rebuilds", lambda each: each.failed_by_design),
        longest("A probe's longest wait, faults included", lambda each: each.longest_wait),
        longest("The same, outside waves and recoveries", lambda each: each.longest_wait_in_calm),
        row("Seeds", lambda its: ", ".join(map(str, sorted(each.plan.seed for each in its)))),
        longest("The longest trial", lambda each: each.seconds),
    ]
    return "\n".join(lines)
