"""Groups an undo's changes into waves, each of which the database can write in one statement."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

from corral.bulk.undo.changes import Change
from corral.db.rows.writes import Step


def waves(changes: Iterable[Change]) -> Iterator[list[Step]]:
    """A wave ends where the verb changes, a row repeats, or a unique value moves to another row."""
    wave: list[Change] = []
    rows: set[object] = set()
    freed: set[object] = set()
    verb = None
    for change in changes:
        _, table, key, old, new, _ = change
        unique = table.checked_by_row.intersection(old).difference(table.key) if old and new else ()
        takes = new and unique and any((table, name, new[name]) in freed for name in unique)
        if wave and (verb != (old is None, new is None) or (table, key) in rows or takes):
            yield _steps(wave)
            wave, rows, freed = [], set(), set()
        verb = (old is None, new is None)
        wave.append(change)
        rows.add((table, key))
        if old and unique:
            freed.update((table, name, old[name]) for name in unique if old[name] is not None)
    if wave:
        yield _steps(wave)


def _steps(wave: list[Change]) -> list[Step]:
    alike = defaultdict(list)
    for change in wave:
        alike[change.table.id, tuple(change.old or change.new or ())].append(change)
    return [
        Step(
            table_id,
            list(columns),
            [tuple(each.old.values()) for each in group if each.old] or None,
            [tuple(each.new.values()) for each in group if each.new] or None,
            [name for name in group[0].step.derived if name in columns],
            [each.owner for each in group],
            [group[0].table.columns[name].declared_type for name in columns],
            group[0].step.stamps,
            group[0].step.version,
        )
        for (table_id, columns), group in alike.items()
    ]
