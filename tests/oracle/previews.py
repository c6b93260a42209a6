"""Holds a dry run to the real run that follows it, in some of the worlds."""

from corral import InvalidInput
from tests.oracle import diffs, states

_ONE_WORLD_IN = 7


def previewed(world, run):
    """Gives `run()`. First `run(dry_run=True)` may be tried, which must foretell it."""
    if world.seed % _ONE_WORLD_IN:
        return run()
    before = world.state()
    try:
        dry = (preview := run(dry_run=True)).info()
    except InvalidInput:
        dry = None
    world.work.append(f"-- Its dry run gave {dry and (*_ending(dry), dry.error, dry.caveat)}.")
    after = world.state()
    states.assert_same(after.rows, before.rows, "The dry run has changed rows")
    assert after == before, "The dry run has changed a log or a counter."
    real = run()
    assert dry, "Only the dry run was refused."
    if not dry.caveat:
        assert _ending(dry) == _ending(real.info()), f"The real run gave {_ending(real.info())}."
        diffs.assert_lists(world, preview, before, world.state(), "The dry run's diff is wrong")
    return real


def _ending(info):
    return str(info.status), info.done, info.skipped, info.failed
