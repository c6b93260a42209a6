"""An undo takes back every item that it calls done, and loses no write that came after the run."""

import collections
import functools

from tests.bulk.workshop import errors
from tests.bulk.worlds import run_sql
from tests.oracle import diffs, states
from tests.oracle.previews import previewed
from tests.oracle.runs import HandlerRun, StatementRun, facts
from tests.oracle.search import CHOSEN, assert_shares, in_two_lengths, search, with_time_to_search
from tests.oracle.writes import write_as_the_app
from tests.support import on_both

WORLDS = 22  # These reach three deployments, and so each driver and the pooler.


def told(world, name, run):
    info = run.info()
    said = {item: error[:300] for item, error in errors(run).items()}
    world.work.append(f"-- {name} ended {info.status}. {info.error or ''} {said or ''}")
    return info


def undo_of(shop, world, run, name="The undo"):
    """Also checks what holds for every undo."""
    start = world.state()
    drop_counters_out_of_step(world)
    undo = previewed(world, functools.partial(shop.undo, run, expect=None))
    info, end = told(world, name, undo), world.state()
    assert info.done + info.skipped + info.failed == info.total, f"{name} stopped part-way."
    lost = [entry for entry in start.logged - end.logged if entry[0] == "history"]
    assert not lost, f"{name} removed entries of a log."
    assert not drop_counters_out_of_step(world), f"{name} spoiled a counter."
    for key, row in start.rows.items():
        if "version" in row and (now := end.rows.get(key)):
            step = int(now["version"]) - int(row["version"])
            assert step >= (now["n"] != row["n"]), f"{name} moved the version of {key} by {step}."
    return undo, end


def drop_counters_out_of_step(world):
    """Gives their queries. One that the world's own triggers can't keep right proves nothing."""
    with world.engine.connect() as connection:
        wrong = [query for query in world.in_step if run_sql(connection, query).all()]
    world.in_step = [query for query in world.in_step if query not in wrong]
    return wrong


def assert_as_it_was(world, found, expected, claim):
    """PostgreSQL's triggers fire for an undo too, so they may leave new stamps."""
    excused = {"version", *(["stamp", "author", "rev"] if world.on_postgres else [])}
    states.assert_same(*(states.without(each.rows, excused) for each in (found, expected)), claim)
    assert found.counters == expected.counters or not world.in_step, claim
    assert not expected.logged - found.logged, claim


def check_with_no_later_write(shop, world, made):
    undo, undone = undo_of(shop, world, made.run)
    if said := errors(undo).values():
        # The documented exception: one item inserted a row, and the log of another's update stays.
        is_logged = all("has gained a child: remarks" in each for each in said)
        assert is_logged and isinstance(made, HandlerRun), (
            "Nothing was written since, but items are left."
        )
        made.check_undo(made.after, undone, [each.item for each in undo.failures()])
        return False
    assert_as_it_was(world, undone, made.before, "The undo did not give the first state")
    assert world.on_postgres or [*undone.rows] == [*made.before.rows], "The rows have moved."
    redo, redone = undo_of(shop, world, undo, "The undo's undo")
    if redo.info().status == "complete":
        claim = "The undo's undo did not give the run's state"
        states.assert_same(facts(redone), facts(made.after), claim)
    return redo.info().status == "complete"


def check_after_later_writes(shop, world, made):
    touched, added = {}, []
    for key, (old, new) in sorted(made.changes(), key=lambda change: change[0]):
        row = made.before.rows.get(key) or made.after.rows.get(key)
        if row and (shape := world.shape_of(key[0])):
            values = touched.setdefault((shape, int(row["tag"])), [])
            values += [new["n"]] if new and "n" in new else []
            added += [] if old else [(shape, int(row["tag"]))]
    write_as_the_app(world, touched, added)
    written = world.state()
    undo, undone = undo_of(shop, world, made.run)
    found, deleted = facts(undone), {key for key, (_, new) in made.changes() if not new}
    for key, (_, new) in states.changes(facts(made.after), facts(written)).items():
        kept = found.get(key) and {name: found[key][name] for name in new or found[key]}
        # The run may have deleted one row with that key, and the app another.
        if kept != new and (new or key not in deleted):
            raise AssertionError(f"A later write is lost: {key} is {kept}, and not {new}.")
    made.check_undo(written, undone, [each.item for each in undo.failures()])
    return undo.info()


@on_both
@with_time_to_search
@in_two_lengths("worlds", 3, WORLDS)
def test_an_undo_takes_back_what_it_calls_done_and_loses_no_later_write(shops, world_of, worlds):
    counts = collections.Counter()

    def trial(seed):
        with world_of(seed) as (shop, world):
            made = world.random.choice([HandlerRun, StatementRun])(shop, world)
            info = made.run and told(world, "The run", made.run)
            counts["runs"] += 1
            drop_counters_out_of_step(world)
            # A row whose delete a rule has turned into an update counts as skipped.
            if not (info and (info.done or (info.skipped and made.changes()))):
                claim = "A run with no item done has changed something"
                return assert_as_it_was(world, made.after, made.before, claim)
            counts["accepted"] += 1
            claim = "The run's diff is wrong"
            counts["listed"] += diffs.assert_lists(world, made.run, made.before, made.after, claim)
            if not made.changes():
                return
            if world.random.random() < 0.4:
                counts["undos with no later write"] += 1
                counts["undone in their turn"] += check_with_no_later_write(shop, world, made)
            else:
                info = check_after_later_writes(shop, world, made)
                counts.update({"items": info.total, "done": info.done, "left": info.failed})

    search(trial, counts, shops.drawn, quick=worlds)
    assert counts["accepted"] or CHOSEN
    if worlds == WORLDS:  # A few worlds are too few for a share.
        assert_shares(
            counts,
            ("accepted", "runs", 0.6),
            ("done", "items", 0.5),
            ("left", "items", 0.05),
            ("undone in their turn", "undos with no later write", 0.7),
        )
