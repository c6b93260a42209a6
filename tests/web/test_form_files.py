"""A task's form keeps its file and its values, and warns of a file that has been run."""

import html
import re
from datetime import date, timedelta
from decimal import Decimal

import pytest
from starlette.datastructures import FormData

from corral import App, File
from corral.model import limits
from corral.store import erasing
from corral.web import alone
from corral.web.task_forms import TaskForm
from tests.support import on_both, until
from tests.tenancy import tenant
from tests.web import store
from tests.web.hosts import hosted
from tests.web.test_security import SHEET, client

ONE = ("one.csv", b"id\n2\n")
MISTYPED = {"max_failures": "many"}


def hidden(answer):
    found = re.findall(r'<input type="hidden" name="(\w+)" value="([^"]*)"', answer.text)
    return {name: html.unescape(value) for name, value in found}


def words(answer):
    return html.unescape(re.sub(r"<[^>]+>", "", answer.text))


def started(kit, answer):
    assert answer.status_code == 303, words(answer)
    return kit.app.get_run(answer.headers["location"].rpartition("/")[2])


def kept(kit):
    db = kit.app.binding.db
    with db.read() as connection:
        return connection.execute(db.tables.uploads.select()).all()


@on_both
def test_a_file_outlasts_errors_and_reaches_another_process(kit):
    answer = client(kit).post("/tasks/publish", data=MISTYPED, files={"file": ONE})
    answer = client(kit).post("/tasks/publish", data=hidden(answer) | MISTYPED)
    assert answer.status_code == 422 and "Using one.csv" in words(answer)
    runs = [started(kit, client(kit).post("/tasks/publish", data=hidden(answer))) for _ in "ab"]
    assert runs[0].id == runs[1].id and runs[0].info().total == 1


@pytest.mark.parametrize("why", ["old", "another's", "pushed out", "large", "no room", "garbled"])
def test_a_file_that_has_gone_is_never_replaced_by_the_tasks_list(kit, monkeypatch, why):
    if limit := {"large": "KEPT_FILE_BYTES", "no room": "KEPT_BYTES"}.get(why):
        monkeypatch.setattr(limits, limit, 4)
    user = client(kit)
    form = hidden(user.post("/tasks/publish", data=MISTYPED, files={"file": ONE}))
    if why == "old":
        monkeypatch.setattr("corral.model.timing.FILE_KEPT", timedelta(0))
    elif why == "another's":
        user = client(kit, lambda *_: "Bob")
    elif why == "pushed out":
        for _ in range(limits.KEPT_FILES):
            user.post("/tasks/publish", data=MISTYPED, files={"file": ONE})
    elif why == "garbled":
        form["kept"] = "run \0"
    for _ in range(2):
        answer = user.post("/tasks/publish", data=form)
        assert answer.status_code == 422 and "one.csv is no longer kept" in words(answer)
        form = hidden(answer)
    assert not kit.app.list_runs()
    run = started(kit, user.post("/tasks/publish", data=form | {"own_list": "on"}))
    assert run.info().total is None


@pytest.mark.long
def test_workers_remove_old_kept_files(kit, monkeypatch):
    client(kit).post("/tasks/publish", data=MISTYPED, files={"file": ONE})
    assert kept(kit)
    for name in ("FILE_KEPT", "KEPT_FILES_PRUNING"):
        monkeypatch.setattr(f"corral.model.timing.{name}", timedelta(0))
    kit.work()
    until(lambda: not kept(kit))


@on_both
def test_kept_files_and_warnings_are_each_tenants_own(database, corral):
    app = App(tenant=tenant)

    @app.bulk(over=[1, 2, 3])
    def mail(ctx, id: int) -> None: ...

    kit = corral(app, database=database)
    acme, zeta = hosted(app, "acme"), hosted(app, "zeta")
    form = hidden(acme.post("/tasks/mail", data=MISTYPED, files={"file": ONE}))
    assert "no longer kept" in words(zeta.post("/tasks/mail", data=form))
    run = started(kit, acme.post("/tasks/mail", data=form))
    assert zeta.get(f"/tasks/mail?like={run.id}").status_code == 404
    assert "no longer kept" in words(zeta.post("/tasks/mail", data={"kept": f"run {run.id}"}))
    started(kit, zeta.post("/tasks/mail", files={"file": ONE}))
    assert acme.post("/tasks/mail", files={"file": ONE}).status_code == 409

    staff = hosted(app, None)
    assert 'value="acme"' in staff.get(f"/tasks/mail?like={run.id}").text
    for name, status in (("acme", 409), ("third", 303)):
        sent = staff.post("/tasks/mail", data={f"context.{tenant.name}": name}, files={"file": ONE})
        assert sent.status_code == status
    erasing.remove_tenant(app.binding.db, "acme", None, [])
    assert [row.tenant for row in kept(kit) if row.name] == [None]


def test_a_file_that_was_run_needs_a_tick_under_any_name(kit):
    user = client(kit)
    started(kit, user.post("/tasks/publish", files={"file": ONE})).cancel()  # It never began.
    first = started(kit, user.post("/tasks/publish", files={"file": ONE}))
    answer = user.post("/tasks/publish", files={"file": ("copy.csv", ONE[1])})
    assert answer.status_code == 409 and "already been run. It was one.csv" in words(answer)
    ticked = hidden(answer) | {"again": first.id}
    assert started(kit, user.post("/tasks/publish", data=ticked)).info().total == 1
    assert user.post("/tasks/publish", data=ticked | {"once": "another page"}).status_code == 409
    assert len(kit.app.list_runs()) == 3


@pytest.mark.long
def test_a_preview_warns_of_a_file_that_was_run_but_not_of_one_that_was_previewed(kit):
    user = client(kit)

    def preview():
        run = started(kit, user.post("/tasks/import_prices", files={"file": SHEET}))
        kit.settle()
        return f"/runs/{run.id}"

    first, second = preview(), preview()
    assert "already been run" not in user.get(second).text
    real = started(kit, user.post(f"{second}/confirm"))
    assert started(kit, user.post(f"{second}/confirm")).id == real.id
    kit.settle()
    assert "1 of 2 done, 1 failed" in words(user.get(first))
    assert user.post(f"{first}/confirm").status_code == 409
    started(kit, user.post(f"{preview()}/confirm", data={"again": real.id}))


def test_a_list_from_code_is_kept_by_starting_over(kit):
    run = store.publish.using(over=[1, 2]).start()
    page = client(kit).get(f"/tasks/publish?like={run.id}")
    assert started(kit, client(kit).post("/tasks/publish", data=hidden(page))).info().total == 2
    assert client(kit).get(f"/tasks/import_prices?like={run.id}").status_code == 404
    assert client(kit).post("/tasks/import_prices", data=hidden(page)).status_code == 422


def test_a_refused_file_names_the_field_below_and_is_read_again_with_it(kit):
    file = ("a.csv", b"product_id;price\n1;2,000\n2;1.000\n")
    answer = client(kit).post("/tasks/import_prices", files={"file": file})
    assert 'set Decimal mark to "comma" below' in words(answer) and "File(" not in answer.text
    answer = client(kit).post("/tasks/import_prices", data=hidden(answer) | {"file.encoding": "x"})
    assert "This must be a text encoding" in words(answer)
    answer = client(kit).post(
        "/tasks/import_prices", data=hidden(answer) | {"file.decimal": "comma"}
    )
    assert started(kit, answer).info().total == 2


def test_a_group_of_failures_is_headed_by_what_they_share(kit, tmp_path):
    (tmp_path / "a.csv").write_text("product_id,price\n1,-1\n2,-20\n3,dear\n4,it's\n")
    run = store.import_prices.using(over=File(tmp_path / "a.csv")).start()
    kit.finish(run, expect="failed")
    page = html.unescape(client(kit).get(f"/runs/{run.id}").text)
    assert re.findall(r"<summary><span class=.badge failed.>2</span> <span>(.*?)<", page) == [
        "ValueError: A price of … would give it away",
        "column 'price', value …: not a number",
    ]


def read(annotation, text):
    def task(ctx, x): ...

    task.__annotations__["x"] = annotation
    form = TaskForm(App().action(task), [])
    filled = form.read(FormData({"arg.x": text}))
    return filled[1]["x"] if filled else form.arguments[0].error


@pytest.mark.parametrize(
    ("annotation", "text", "wanted"),
    [
        (Decimal, "12,50", Decimal("12.50")),
        (Decimal | None, " 1.250,5 ", Decimal("1250.5")),
        (Decimal, "0,125", Decimal("0.125")),
        (float, "-1,250.5", -1250.5),
        (int | float, "12,5", 12.5),
        (int, "1 250", 1250),
        (list[Decimal], "12,50\r\n3", [Decimal("12.50"), 3]),
        (Decimal, "1,250", "Does '1,250' mean 1250 or 1.25? Type one of those."),
        (float, "1.234", "Does '1.234' mean 1234 or 1.2340? Type one of those."),
        (int, "1,250", "Does '1,250' mean 1250? Type it with no separator."),
        (int, "12,50", "'12,50' is not a whole number."),
        (int, "$5", "'$5' is not a number. Type one such as 1250."),
        (float, "NaN", "'NaN' is not a number. Type one such as 12.50."),
        (list[int], "1\n\nfour", "Line 3: 'four' is not a number. Type one such as 1250."),
    ],
)
def test_a_clear_number_is_taken_and_a_doubtful_one_gets_a_question(annotation, text, wanted):
    assert read(annotation, text) == wanted


def test_errors_in_a_list_count_from_one():
    assert read(list[date], "2027-01-01\n\nsoon").startswith("Line 3: ")
    assert read(list[store.NewPrice], "[{}]").startswith("Item 1: product_id")
    assert read(list[int], "101,102,103").startswith("Line 1: Is '101,102,103' one number, or")


def test_the_stored_token_is_for_its_owner_alone(tmp_path):
    token = alone.lasting_token(tmp_path / "state")
    (path,) = (tmp_path / "state").iterdir()
    assert alone.lasting_token(path.parent) == token and path.stat().st_mode & 0o777 == 0o600
    path.chmod(0o644)
    assert alone.lasting_token(path.parent) != token and path.stat().st_mode & 0o777 == 0o600
