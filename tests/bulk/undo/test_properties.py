"""Random schemas and changes. CORRAL_TEST_WORLDS=200 tries more of them than the suite does."""

import os

from sqlalchemy.exc import IntegrityError

from corral import InvalidInput
from tests.bulk.workshop import errors
from tests.bulk.worlds import World, dump, unordered
from tests.support import on_both

SEEDS = range(int(os.environ.get("CORRAL_TEST_WORLDS", 8)))


def single_statements_result(world, statement):
    with world.engine.connect() as connection:
        try:
            connection.execute(statement)
        except IntegrityError:
            return None
        return unordered(dump(connection))


def random_handler_run(shop, world):
    items = [world.item() for _ in range(20)]

    def work(session, item):
        for statement in items[item]:
            session.execute(statement)

    size = world.random.choice([1, 4])
    return shop.handle(work, range(len(items)), expect=None, commit_every=size)


@on_both
def test_a_run_equals_the_single_statement_and_its_undo_restores_every_table(shop):
    compared = 0
    for seed in SEEDS:
        world = World(shop.engine, seed)
        statement, before = world.statement(), world.dump()
        right = single_statements_result(world, statement)
        try:
            run = shop.apply(statement, expect=None, commit_every=3)
        except InvalidInput:
            continue
        if right and "InvalidInput" not in (run.info().error or ""):
            assert (unordered(world.dump()), errors(run)) == (right, {}), f"{seed}: {statement}"
            compared += right != unordered(before)
        shop.undo(run)
        assert world.dump() == before, f"{seed}: {statement}"
    assert compared >= len(SEEDS) / 3


@on_both
def test_a_handlers_run_can_be_undone_and_done_again(shop):
    for seed in SEEDS[::2]:
        world = World(shop.engine, seed)
        before, run = world.dump(), random_handler_run(shop, world)
        assert all(error.startswith("IntegrityError") for error in errors(run).values()), seed
        after = world.dump()
        undo = shop.undo(run)
        assert world.dump() == before != after, seed
        shop.undo(undo)
        assert unordered(world.dump()) == unordered(after), seed


@on_both
def test_an_undo_loses_none_of_the_apps_writes(shop):
    left = 0
    for seed in SEEDS[1::2]:
        world = World(shop.engine, seed)
        run = random_handler_run(shop, world)
        proofs = world.app_writes()
        left += shop.undo(run, expect=None).info().failed
        with shop.engine.connect() as connection:
            for query, found in proofs:
                assert connection.execute(query).all() == found, seed
    assert left
