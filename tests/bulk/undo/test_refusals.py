"""What no undo could take back is refused before it is changed."""

import pytest
from sqlalchemy import delete, insert, select, text, update

from corral import InvalidInput
from corral.model import limits
from tests.bulk.workshop import errors, numbered
from tests.support import on_both, on_postgres


@pytest.fixture
def team(shop):
    shop.sql(
        "CREATE TABLE team (id INT PRIMARY KEY, score INT)",
        "CREATE TABLE player (id INT PRIMARY KEY, team INT REFERENCES team ON DELETE CASCADE)",
        "ALTER TABLE player ADD x TEXT",
        f"INSERT INTO team SELECT n, n FROM {numbered(40)}",
    )
    return shop.table("team")


@on_postgres
def test_a_row_whose_old_value_a_new_constraint_forbids_fails_alone(shop, team):
    shop.sql("ALTER TABLE team ADD CHECK (score <> 33) NOT VALID")
    before, run = shop.dump(), shop.apply(update(team).values(score=0), "failed")
    assert list(errors(run)) == ["33"]
    assert "could not be undone" in errors(run)["33"]
    shop.undo(run)
    assert shop.dump() == before


def test_a_row_with_no_parent_is_not_deleted_on_sqlite_since_it_could_not_come_back(shop, team):
    with shop.engine.connect() as connection:
        script = "PRAGMA foreign_keys = OFF; INSERT INTO player VALUES (1, 99, ''); "
        connection.connection.executescript(script + "PRAGMA foreign_keys = ON")
    run = shop.apply(delete(shop.table("player")), "failed")
    assert "team would have no row 99" in run.info().error
    assert shop.sql("SELECT count(*) FROM player") == [(1,)]


@on_both
@pytest.mark.parametrize(("limit", "most"), [("UNDO_BYTES", 50_000), ("UNDO_ROWS", 60)])
def test_an_item_past_a_limit_fails_alone(shop, team, monkeypatch, limit, most):
    monkeypatch.setattr(limits, limit, most)
    players = f"SELECT n, CASE WHEN n > 40 THEN 30 ELSE n END, '{'x' * 999}' FROM {numbered(200)}"
    shop.sql(f"INSERT INTO player {players}")
    before, run = shop.dump(), shop.apply(delete(team), "failed")
    assert list(errors(run)) == ["30"]
    assert "too large to be undone" in errors(run)["30"]
    shop.undo(run)
    assert shop.dump() == before


@on_postgres
def test_raw_sql_is_not_taken_for_the_work_of_an_audit_trigger(shop, team):
    shop.sql("CREATE TABLE history (score INT)")
    shop.trigger("AFTER UPDATE", "team", "INSERT INTO history VALUES (new.score)")

    def work(session, item):
        session.execute(update(team).where(team.c.id == item).values(score=0))
        if item == 2:
            session.execute(text("INSERT INTO player VALUES (1, 1)"))

    run = shop.handle(work, [1, 2, 3], "failed")
    assert list(errors(run)) == ["2"]
    assert shop.sql("SELECT count(*) FROM history UNION ALL SELECT count(*) FROM player") == [
        (2,),
        (0,),
    ]


@on_postgres
def test_a_handler_whose_trigger_changes_other_rows_ends_at_its_first_item(shop, team):
    shop.sql("INSERT INTO player VALUES (1, 1)")
    shop.trigger("AFTER UPDATE", "team", "UPDATE player SET x = 'moved'")
    before, scoring = shop.dump(), update(team).values(score=0)
    run = shop.handle(lambda s, n: s.execute(scoring.where(team.c.id == n)), range(1, 41), "failed")
    assert (run.info().failed, shop.dump()) == (0, before)
    assert "A trigger on team writes rows of player" in run.info().error


@on_postgres
def test_an_insert_is_refused_if_only_its_undo_would_fire_such_a_trigger(shop, team):
    shop.sql("CREATE TABLE tally (id INT PRIMARY KEY, gone INT)", "INSERT INTO tally VALUES (1, 0)")
    shop.trigger("AFTER DELETE", "team", "UPDATE tally SET gone = gone + 1")
    adding = insert(team).values(id=99)
    run = shop.handle(lambda session, _: session.execute(adding), expect="failed")
    assert "--record team" in run.info().error
    shop.undo(shop.handle(lambda session, _: session.execute(adding), undoable=["team"]))
    assert shop.sql("SELECT gone, (SELECT max(id) FROM team) FROM tally") == [(1, 40)]


@on_both
def test_a_child_that_a_trigger_adds_to_a_new_row_goes_with_that_row(shop, team):
    shop.trigger("AFTER INSERT", "team", "INSERT INTO player VALUES (new.id, new.id, 'coach')")
    before = shop.dump()
    run = shop.handle(lambda session, n: session.execute(insert(team).values(id=n)), [98, 99])
    assert shop.sql("SELECT count(*) FROM player") == [(2,)]
    shop.undo(run)
    assert shop.dump() == before


@on_postgres
def test_values_come_back_exactly_under_any_of_the_servers_settings(shop):
    settings = {
        "extra_float_digits": "-3",
        "IntervalStyle": "sql_standard",
        "bytea_output": "escape",
        "array_nulls": "off",
    }
    shop.sql(
        "CREATE TABLE odd (id INT PRIMARY KEY, f float8, i interval, b bytea, a text[])",
        "INSERT INTO odd VALUES (1, 0.1::float8 + 0.2, '-1 day -2 hours', '\\xff', '{NULL}')",
    )
    before, name = shop.dump(), shop.engine.url.database
    shop.sql(*(f"ALTER DATABASE {name} SET {key} = '{value}'" for key, value in settings.items()))
    shop.app.binding.unprepared.close()
    run = shop.apply(delete(shop.table("odd")))
    shop.sql(f"ALTER DATABASE {name} RESET IntervalStyle")
    shop.app.binding.unprepared.close()
    shop.undo(run)
    assert shop.dump() == before


@on_postgres
def test_the_trial_of_a_copy_uses_up_none_of_its_new_keys(shop, team):
    shop.sql("CREATE TABLE archive (id INT GENERATED ALWAYS AS IDENTITY PRIMARY KEY, score INT)")
    shop.apply(insert(shop.table("archive")).from_select(["score"], select(team.c.score)))
    assert shop.sql("SELECT min(id), max(id) FROM archive") == [(1, 40)]


@on_postgres
def test_a_role_that_may_delete_but_not_insert_is_refused_once(shop, team):
    shop.work_as("pg_monitor")
    shop.sql("GRANT SELECT, UPDATE, DELETE ON team, player TO pg_monitor")
    before, info = shop.dump(), shop.apply(delete(team), "failed").info()
    assert "permission denied for table team" in info.error
    assert (info.failed, shop.dump()) == (0, before)


def test_a_statement_whose_own_table_is_not_recorded_is_refused(shop, team):
    with pytest.raises(InvalidInput, match="team, which is not among the tables to record"):
        shop.start(delete(team), undoable=["player"])


@on_postgres
def test_a_delete_that_a_rule_turns_into_an_update_is_undone(shop, team):
    shop.sql(
        "CREATE RULE soft AS ON DELETE TO team "
        "DO INSTEAD UPDATE team SET score = -1 WHERE id = old.id"
    )
    before, run = shop.dump(), shop.apply(delete(team))
    assert shop.dump() != before
    shop.undo(run)
    assert shop.dump() == before


@on_postgres
def test_a_rule_that_only_notifies_is_no_obstacle(shop, team):
    shop.sql("CREATE RULE tell AS ON UPDATE TO team DO ALSO NOTIFY changes")
    before = shop.dump()
    shop.undo(shop.apply(update(team).values(score=0)))
    assert shop.dump() == before


@on_postgres
@pytest.mark.parametrize("dry_run", [False, True])
def test_a_change_that_breaks_a_deferred_constraint_fails_for_that_and_not_for_its_undo(
    shop, dry_run
):
    shop.sql(
        "CREATE TABLE seat (id INT PRIMARY KEY, place INT UNIQUE DEFERRABLE INITIALLY DEFERRED)",
        "INSERT INTO seat VALUES (1, 1), (2, 2)",
    )
    moving = update(shop.table("seat")).filter_by(id=1).values(place=2)
    run = shop.handle(lambda session, _: session.execute(moving), expect="failed", dry_run=dry_run)
    assert errors(run)["1"].startswith("IntegrityError: duplicate key")
