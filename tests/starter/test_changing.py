import shlex
import shutil
from dataclasses import replace

import pytest
from sqlalchemy import create_engine, text

from corral import CorralError, InvalidInput
from corral.bulk.statements.no_code import NoCode
from corral.starter import previews
from tests.bulk.worlds import dump
from tests.shop import open_accounts
from tests.support import on_both, on_postgres

UNDOABLE = {"undoable": True}


@pytest.mark.long
def test_chinook_is_changed_with_no_python_and_changed_back(shared, fleet, tmp_path):
    shutil.copyfile(shared / "chinook.sqlite", tmp_path / "chinook.db")
    engine = create_engine(url := f"sqlite:///{tmp_path}/chinook.db")
    fleet.environment |= {"CORRAL_APP": None, "CORRAL_DATABASE_URL": None}
    with engine.connect() as connection:
        first = dump(connection)

    declined = fleet.run("--database", url, "delete", "InvoiceLine", "--all", status=1)
    assert "This will delete 2,240 rows of InvoiceLine" in declined.stdout
    assert "Nothing was changed" in declined.stderr
    fleet.worker("--database", url)
    said = [
        fleet.run("--database", url, *shlex.split(command), "--yes").stdout
        for command in (
            "modify track --set 'UnitPrice = round(UnitPrice * 1.1, 2)' --all",
            "copy Invoice --into InvoiceArchive --create --all",
            "delete PlaylistTrack --where 'PlaylistId = 1'",
        )
    ]
    assert "changed 1: UnitPrice 0.99 -> 1.09" in said[0]
    with engine.connect() as connection:
        facts = """SELECT min(UnitPrice), (SELECT count(*) FROM InvoiceArchive),
                          (SELECT min(PlaylistId) FROM PlaylistTrack) FROM Track"""
        assert connection.execute(text(facts)).one() == (1.09, 412, 3)

    for each in said:
        _, *command = shlex.split(each.splitlines()[-1].removeprefix("To undo it: "))
        assert "This will take back" in fleet.run(*command, "--yes").stdout
    assert "already been undone" in fleet.run(*command, "--yes", status=2).stderr
    assert "already been undone" in fleet.run("--database", url, "show", command[-1]).stdout
    with engine.connect() as connection:
        assert dump(connection) == first | {"InvoiceArchive": []}
    engine.dispose()


def test_the_rows_must_be_named(bank, fleet):
    said = fleet.run("delete", "account", "--yes", status=2).stderr
    assert "--where SQL, or --all" in said


@on_both
def test_bad_names_and_fragments_are_refused_by_name(app, kit):
    def preview(verb="modify", table="account", where="id > 0", set=("balance = 1",), into=None):
        return previews.of_change(app, NoCode(verb, table, where, set, into), UNDOABLE, False).lines

    for given, cause in [
        ({"table": "acount"}, "no table acount. Did you mean account"),
        ({"table": "corral_runs"}, "no table corral_runs"),
        ({"verb": "copy", "into": "archive"}, "no table archive.*--create"),
        ({"set": ["balanse = 1"]}, "no column balanse. Did you mean balance"),
        ({"set": ["balance = 1, id = 2"]}, "id is in the primary key"),
        ({"set": ["balance = 1", "BALANCE = 2"]}, "balance twice"),
        ({"set": ["balance"]}, "column = value"),
        ({"set": ["balance = 1 WHERE id = 1"]}, "syntax error"),
        ({"set": ["balance = 1), done = (true"]}, "closes parentheses"),
        ({"set": []}, "sets no column"),
        ({"where": " "}, "needs some SQL"),
        ({"where": '"nope" <> 1'}, "nope"),
        ({"where": "id = 1; DELETE FROM entry"}, "second statement"),
        ({"where": "id = 1) OR (1 = 1"}, "closes parentheses"),
        ({"where": "id = 1 /* ( */) OR (1 = 1 /* ) */"}, "closes parentheses"),
        ({"where": "id IN (1"}, "leaves parentheses open"),
        ({"where": "id = 1 /* and"}, "comment open"),
    ]:
        with pytest.raises(InvalidInput, match=cause):
            preview(**given)
    odd = "'a;b)' <> ':c %s ?' -- and (; more"
    assert preview(where=odd, set=["balance = coalesce(NULL, 1), done = true"]) == [
        "This will modify 0 rows of account."
    ]


@on_postgres
def test_the_preview_refuses_a_trigger_that_changes_rows_and_warns_of_one_that_might(app, kit):
    def preview(change, undoable=True):
        return previews.of_change(app, change, {"undoable": undoable}, False).lines[-1]

    open_accounts(kit, 40)
    with kit.session() as session:
        session.execute(
            text("""INSERT INTO entry (text, number) VALUES ('', 0);
                    CREATE FUNCTION tally() RETURNS trigger LANGUAGE plpgsql
                    AS $$ BEGIN UPDATE Entry SET number = number + 1; RETURN old; END $$;
                    CREATE TRIGGER tally AFTER UPDATE OF balance ON account
                    FOR EACH ROW WHEN (new.id = 25) EXECUTE FUNCTION tally()""")
        )
    raising = NoCode("modify", "account", set=("balance = 1",))
    with pytest.raises(CorralError, match=r"writes rows of entry.*give --record account"):
        preview(raising)
    assert "Warning: the trigger tally" in preview(replace(raising, where="id < 9"))
    for harmless in (NoCode("delete", "account"), replace(raising, set=("done = true",))):
        assert "Warning" not in preview(harmless)
    assert "Warning" not in preview(raising, ["account"])


@on_postgres
def test_the_preview_does_not_wait_for_a_row_that_the_app_holds(app, kit):
    open_accounts(kit, 40)
    with kit.session() as session:
        session.execute(text("SELECT FROM account WHERE id = 3 FOR UPDATE"))
        preview = previews.of_change(app, NoCode("delete", "account"), UNDOABLE, False)
    assert preview.lines[0] == "This will delete 40 rows of account."
