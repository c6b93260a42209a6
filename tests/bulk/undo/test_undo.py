from datetime import timedelta

import pytest
from sqlalchemy import delete, func, insert, select, update

from corral import InvalidInput, Retry, RunNotFound, WrongState
from corral.store import pruning
from tests.bulk.workshop import errors, numbered
from tests.shop import Account, open_accounts
from tests.support import on_both, on_postgres, until


@pytest.fixture
def tables(shop):
    shop.sql(
        "CREATE TABLE team (id INTEGER PRIMARY KEY, score INT, name TEXT UNIQUE)",
        "CREATE TABLE player (id INTEGER PRIMARY KEY, team INT REFERENCES team ON DELETE CASCADE)",
        f"INSERT INTO team SELECT n, 0, NULL FROM {numbered(30)}",
        "INSERT INTO player VALUES (1, 1), (2, 1), (3, 2)",
    )
    return shop.table("team"), shop.table("player")


def scores(shop):
    return dict(shop.sql("SELECT id, score FROM team WHERE score <> 0"))


@on_both
def test_a_later_change_of_the_same_column_stays_unless_the_undo_is_forced(shop, tables):
    run = shop.apply(update(tables[0]).values(score=5))
    shop.sql("UPDATE team SET score = 77 WHERE id = 3", "UPDATE team SET name = 'x' WHERE id = 4")
    undo = shop.undo(run, expect="failed")
    (said,) = errors(undo).values()
    assert (scores(shop), list(errors(undo))) == ({3: 77}, ["3"])
    assert all(part in said for part in ("team 3", "score", "5", "77"))
    forced = shop.undo(run, force=True)
    assert (forced.info().total, scores(shop)) == (1, {})
    shop.sql("UPDATE team SET score = 5 WHERE id = 3")
    undo.retry()
    assert shop.finish(undo, "complete").info().skipped == 1
    assert shop.sql("SELECT id, score, name FROM team WHERE id IN (3, 4) ORDER BY id") == [
        (3, 5, None),
        (4, 0, "x"),
    ]


@on_both
def test_an_item_is_left_whole_and_force_never_takes_anothers_rows(shop, tables):
    team, player = tables

    def found(session, item):
        session.execute(insert(team).values(id=100 + item, score=0))
        session.execute(update(team).where(team.c.id == 10 + item).values(score=1))
        session.execute(delete(team).where(team.c.id == 20 + item))

    run = shop.handle(found, range(1, 6))
    shop.sql(
        "INSERT INTO player VALUES (9, 101)",
        "DELETE FROM team WHERE id = 12",
        "INSERT INTO team VALUES (23, 0, 'another')",
        "DELETE FROM team WHERE id = 104",
    )
    said = errors(shop.undo(run, expect="failed", force=True))
    assert sorted(said) == ["1", "2", "3"]
    assert "gained a child: player 9" in said["1"]
    assert "deleted since" in said["2"]
    assert "taken its key" in said["3"]
    assert scores(shop) == {11: 1, 13: 1}
    assert shop.sql("SELECT id FROM team WHERE id > 100 ORDER BY id") == [(101,), (102,), (103,)]
    assert shop.kit.scalars(select(player.c.id).where(player.c.team == 101)) == [9]


@pytest.mark.long
@on_both
@pytest.mark.parametrize("dry_run", [True, False])
def test_old_values_that_would_now_break_a_constraint_fail_alone(shop, tables, dry_run):
    team, player = tables
    shop.sql("UPDATE team SET name = 'a' WHERE id = 5")
    runs = [shop.apply(delete(player)), shop.apply(update(team).values(name=None, score=1))]
    shop.sql("DELETE FROM team WHERE id = 2", "INSERT INTO team VALUES (99, 0, 'a')")
    failed = [sorted(errors(shop.undo(run, "failed", dry_run=dry_run))) for run in runs]
    assert failed == [["3"], ["2", "5"]]


@on_both
def test_many_items_that_changed_one_row_are_taken_back_in_a_dry_run_too(shop, tables):
    team, before = tables[0], shop.dump()

    def score(session, item):
        session.execute(update(team).where(team.c.id == 1).values(score=team.c.score + item))

    run = shop.handle(score, range(1, 41), commit_every=3)
    dry = shop.finish(run.undo(dry_run=True), "complete").info()
    assert (dry.changes["team"].changed, scores(shop)) == (40, {1: 820})
    assert dry.changes["team"].sample[0]["before"] == {"score": 820}
    shop.kit.interrupt(after=2)
    shop.undo(run)
    assert shop.dump() == before


def test_a_dry_run_remembers_a_shared_row_from_one_transaction_to_the_next(app, shop, tables):
    app.registry["corral.undo"].options["commit_every"] = 1000
    team = tables[0]
    add_one = update(team).where(team.c.id == 1).values(score=team.c.score + 1)
    run = shop.handle(lambda session, _: session.execute(add_one), range(1600), commit_every=100)
    assert shop.undo(run, dry_run=True).info().workload.transactions > 1


@on_both
def test_a_run_that_was_cancelled_part_way_is_undone_but_not_while_it_is_live(app, shop, tables):
    team, before = tables[0], shop.dump()

    @app.bulk(over=range(1, 31), undoable=True, in_order=True)
    def score(ctx, item: int):
        if item == 12:
            raise Retry(after=3600)
        ctx.session.execute(update(team).where(team.c.id == item).values(score=1))

    run = score.start()
    shop.kit.work()
    until(lambda: run.info().done == 11)
    with pytest.raises(WrongState, match="has not ended"):
        run.undo()
    run.cancel()
    shop.finish(run, "cancelled")
    assert (shop.undo(run).info().done, shop.dump()) == (11, before)


@on_both
def test_an_undo_that_cannot_be_done_is_refused_by_name(app, shop, tables):
    team, db = tables[0], app.binding.db
    runs = [shop.apply(update(team).values(score=1), **each) for each in OPTIONS]
    for run, cause in zip(runs, ["not started as undoable", "is a dry run"], strict=True):
        with pytest.raises(WrongState, match=cause):
            run.undo()
    run = shop.apply(update(team).values(score=2))
    shop.sql("ALTER TABLE team RENAME score TO points")
    with pytest.raises(InvalidInput, match="team no longer has the column score"):
        run.undo()
    shop.sql("ALTER TABLE team RENAME points TO score")
    undo = shop.undo(run)
    with pytest.raises(WrongState, match=f"already been undone, by run {undo.id}"):
        run.undo()
    assert len(app.list_runs()) == 4
    later = app.now() + timedelta(days=1)
    pruning.prune(db, pruning.Pruning(later, later))
    with pytest.raises(RunNotFound, match="pruned"):
        undo.undo()
    assert shop.kit.scalars(select(func.count()).select_from(db.tables.old_values)) == [0]


OPTIONS = [{"undoable": False}, {"dry_run": True}]


@on_both
def test_a_column_that_was_added_and_set_since_is_a_later_change(shop, tables):
    run = shop.handle(lambda s, item: s.execute(insert(tables[0]).values(id=item)), [101, 102])
    shop.sql("ALTER TABLE team ADD city TEXT DEFAULT 'none'")
    shop.sql("UPDATE team SET city = 'Oslo' WHERE id = 102")
    assert list(errors(shop.undo(run, expect="failed"))) == ["102"]


def test_a_run_can_be_undone_and_done_again_any_number_of_times(shop, tables):
    run = shop.apply(delete(tables[0]).where(tables[0].c.id == 1))
    for turn in range(12):
        run = shop.undo(run)
        assert shop.sql("SELECT count(*) FROM player") == [(1 if turn % 2 else 3,)]


def test_a_run_that_has_been_undone_is_not_retried(app, kit):
    @app.bulk(over=select(Account), undoable=True)
    def add(ctx, account):
        assert account.id != 2
        account.balance += 1

    open_accounts(kit, 3)
    run = add.start()
    kit.finish(run, expect="failed")
    kit.finish(run.undo())
    with pytest.raises(WrongState, match="has been undone"):
        run.retry()


@on_both
def test_a_row_that_an_item_has_replaced_keeps_a_child_that_it_has_gained(shop, tables):
    team = tables[0]

    def replace(session, _):
        session.execute(delete(team).where(team.c.id == 1))
        session.execute(insert(team).values(id=1, score=9))

    before, run = shop.dump(), shop.handle(replace)
    shop.sql("INSERT INTO player VALUES (7, 1)")
    undo = shop.undo(run, expect="failed")
    assert "has gained a child: player 7" in errors(undo)["1"]
    shop.sql("DELETE FROM player WHERE id = 7")
    undo.retry()
    shop.finish(undo, "complete")
    assert shop.dump() == before


@on_both
def test_a_child_that_refers_to_a_generated_column_is_seen(shop):
    shop.sql(
        "CREATE TABLE a (id INT PRIMARY KEY, n INT, x INT GENERATED ALWAYS AS (n) STORED UNIQUE)",
        "CREATE TABLE b (id INT PRIMARY KEY, code INT REFERENCES a (x) ON DELETE CASCADE)",
    )
    adding = insert(shop.table("a")).values(id=1, n=5)
    run = shop.handle(lambda session, _: session.execute(adding))
    shop.sql("INSERT INTO b VALUES (1, 5)")
    assert "has gained a child" in errors(shop.undo(run, expect="failed"))["1"]


@on_postgres
def test_a_new_row_that_row_security_now_hides_is_not_taken_for_gone(shop, tables):
    shop.work_as("pg_monitor")
    shop.sql(
        "ALTER TABLE team ENABLE ROW LEVEL SECURITY",
        "CREATE POLICY low ON team USING (score < 9)",
        "GRANT ALL ON team, player TO pg_monitor",
    )
    adding = insert(tables[0]).values(score=0)
    run = shop.handle(lambda session, item: session.execute(adding.values(id=item)), [101, 102])
    shop.sql("UPDATE team SET score = 9 WHERE id = 101", "DELETE FROM team WHERE id = 102")
    assert list(errors(shop.undo(run, expect="failed"))) == ["101"]


@on_both
def test_a_retry_takes_back_an_item_and_then_the_older_one_that_waited_for_it(shop, tables):
    team, before = tables[0], shop.dump()
    raising = update(team).where(team.c.id == 1).values(score=team.c.score + 1)
    run = shop.handle(lambda session, _: session.execute(raising), range(40), in_order=True)
    shop.sql("UPDATE team SET score = 20 WHERE id = 1")
    undo = shop.undo(run, expect="failed")
    assert (undo.info().failed, scores(shop)) == (40, {1: 20})
    shop.sql("UPDATE team SET score = 40 WHERE id = 1")
    undo.retry()
    shop.finish(undo, "complete")
    assert shop.dump() == before
