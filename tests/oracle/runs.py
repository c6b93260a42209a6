"""Undoable runs on a world. Each can say what its undo must give, once it knows what was left."""

import functools
import itertools

from corral import InvalidInput
from tests.oracle import states
from tests.oracle.previews import previewed
from tests.oracle.statements import Statements, shown
from tests.oracle.writes import Items

ITEMS = 7
# Columns that an undo need not take back, since they follow every write or count other rows.
STAMPS = {"stamp", "author", "rev", "touched", "version", "kids", "seen"}


def facts(state):
    return states.without(state.rows, STAMPS)


def _assert_back(made, written, found, expected):
    """A trigger would have tidied the note of a row that the app wrote, with or without the run."""
    if "tidying" in made.world.hazards:
        for key in {*states.changes(facts(made.after), facts(written))} & {*found} & {*expected}:
            if found[key]["note"] == expected[key]["note"].lower():
                expected[key]["note"] = found[key]["note"]
    states.assert_same(found, expected, "Not just the items called done are back")


def _options(world):
    options = {"commit_every": world.random.choice([1, 3, 10])}
    if world.in_step and world.random.random() < 0.6:
        options["undoable"] = [*(shape.name for shape in world.shapes), world.twin]
    return options


class HandlerRun:
    """Its handler reads all rows around each item, and so knows what each has changed."""

    def __init__(self, shop, world):
        self.world, items, effects = world, Items(world, ITEMS), {}

        def work(session, item):
            seen = [facts(states.read(world, session))]
            seen += [facts(states.read(world, session)) for _ in items.perform(session, item)]
            effects[item] = list(itertools.starmap(states.changes, itertools.pairwise(seen)))

        self.before, options = world.state(), _options(world)
        world.work.append(f"-- The run has {options}.")
        run = functools.partial(shop.handle, work, range(ITEMS), None, concurrency=1, **options)
        self.run = previewed(world, run)
        self.after = world.state()
        failed = [each.item for each in self.run.failures()]
        done = [item for item in range(ITEMS) if item not in failed][: self.run.info().done]
        self.effects = [(item, effect) for item in done for effect in effects[item]]
        rows = facts(self.before)
        for item, effect in self.effects:
            _apply(rows, effect, item)
        states.assert_same(facts(self.after), rows, "The run did more or less than its done items")

    def changes(self):
        return [each for _, effect in self.effects for each in effect.items()]

    def check_undo(self, written, undone, left):
        rows = facts(written)
        for item, effect in reversed(self.effects):
            if item not in left:
                _apply(rows, {key: (new, old) for key, (old, new) in effect.items()}, item)
        _assert_back(self, written, facts(undone), rows)


def _apply(rows, effect, item):
    for key, (old, new) in effect.items():
        row = rows.pop(key, None)
        held = row and {name: row[name] for name in old or row}
        if held != old and (row or new):  # A row that is to go may be gone already.
            raise AssertionError(f"Item {item} is called done, but {key} was {held}, not {old}.")
        if new:
            rows[key] = (row or {}) | new


class StatementRun:
    """Its items are rows. What an item changes is its row, or is tied to its row."""

    def __init__(self, shop, world):
        self.world, self.statements = world, Statements(world)
        statement = self.statements.draw(ordinary=world.random.random() < 0.8)
        self.before, options = world.state(), _options(world)
        world.work.append(f"-- The run, with {options}:\n{shown(world, statement)}")
        try:
            self.run = shop.apply(statement, expect=None, **options)
        except InvalidInput:
            self.run = None
        self.after = world.state()

    def changes(self):
        return list(states.changes(facts(self.before), facts(self.after)).items())

    def check_undo(self, written, undone, left):
        rows, found, tied = facts(written), facts(undone), self._tied_to(left)
        for key, (new, old) in states.changes(facts(self.after), facts(self.before)).items():
            if key not in tied:
                _apply(rows, {key: (new, old)}, f"of {key}")
            elif not (old and new):
                if found.get(key) == old:
                    _apply(rows, {key: (new, old)}, f"of {key}")
            elif key in rows and key in found:
                rows[key] |= {name: old[name] for name in old if found[key][name] == old[name]}
        _assert_back(self, written, found, rows)

    def _tied_to(self, items):
        """The rows that `items` may have changed: their own, and those that a change runs on to."""
        world, shape = self.world, self.statements.shape
        tags = {str(shape.kind.number(item) + self.statements.shift) for item in items}
        rows = [*self.before.rows.items(), *self.after.rows.items()]
        tied = {
            key
            for key, row in rows
            if row["tag"] in tags and world.shape_of(key[0]) in (shape, None)
        }
        while True:
            reached = {
                key
                for other, parent in rows
                if other in tied
                for key, row in rows
                if key not in tied and self._follows(key[0], row, other[0], parent)
            }
            if not reached:
                return tied
            tied |= reached

    def _follows(self, table, row, parents_table, parent):
        shape, parents = self.world.shape_of(table), self.world.shape_of(parents_table)
        if not (shape and parents):
            return False
        if shape is parents is self.world.subject:
            hazards = self.world.hazards
            if "writing the next row" in hazards and int(row["tag"]) == int(parent["tag"]) + 1:
                return True
            if "replace" in hazards and row["code"] == parent["code"]:
                return True
        return any(
            [row[name].lower() for name in link.columns]
            == [parent[name].lower() for name in link.targets]
            for link in shape.links
            if link.parent is parents
        )
