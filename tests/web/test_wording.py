"""How pages word runs, rates, numbers and Corral's own sentences."""

import re
import time

import pytest
from sqlalchemy import select
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from corral import Context
from corral.model.waits import Wait, WaitKind
from corral.ops import progress, words
from corral.starter import previews, reports
from corral.starter.common import chosen
from corral.store import runs
from corral.web import rendering
from tests.support import on_both, until
from tests.web import store
from tests.web.test_findings import needs, stored_as, text_of
from tests.web.test_security import SHEET, client


@pytest.fixture
def halfway(kit):
    """A bulk run as a worker that has died leaves it."""
    rows = [store.NewPrice(product_id=1, price=1)] * 600
    run, db = store.import_prices.using(over=rows, concurrency=1).start(), kit.app.binding.db
    stored_as(kit.app, [run], status="calculating", total=600, started_at=kit.app.now())
    with db.write() as connection:
        lane = {"run_id": run.id, "lane": 0, "done": 100, "seconds": 100}
        connection.execute(db.tables.lanes.insert(), lane)
    return run


def test_a_run_that_has_no_worker_shows_no_rate(kit, halfway, capsys, monkeypatch):
    monkeypatch.setitem(vars(chosen), "app", kit.app)
    page = client(kit).get(f"/runs/{halfway.id}").text
    reports.report(kit.app, halfway.info(), json=False)
    for said in (page, capsys.readouterr().out):
        assert "none is alive" in said and "Time left" not in said and "Rate" not in said
    assert "<code>corral worker</code>" in page and "`" not in page


def test_only_a_run_that_is_seen_to_move_has_a_rate_while_it_waits(kit, halfway, monkeypatch):
    row, meter, clock = kit.app.read(runs.get, halfway.id), progress.Meter(), time.monotonic()

    def pace(seconds, done, kind=None):
        changed = {"iterations": done, "wait": kind and Wait(kind=kind)}
        info = halfway.info().model_copy(update=changed)
        with monkeypatch.context() as patch:
            patch.setattr(time, "monotonic", lambda: clock + seconds)
            measured = meter.rate(info)
        return str(progress.Pace.of(kit.app, row, info, measured))

    assert pace(0, 100) == "1/s, 8.3 min left"
    assert pace(2, 200, WaitKind.LIMIT) == "50/s, 8.0 s left"
    assert pace(6, 200, WaitKind.LIMIT) == ""
    assert pace(7, 300, WaitKind.THROTTLE) == pace(8, 400, WaitKind.ANY_WORKER) == ""


@pytest.mark.long
def test_previews_and_undos_are_called_what_they_are(kit):
    user = client(kit)
    preview = user.post("/tasks/import_prices", files={"file": SHEET}).headers["location"]
    kit.settle()
    history = text_of(user.get("/").text).partition("Who did what")[2]
    assert "Ada previewed" in history and "Ada started" not in history
    assert "Ada previewed" in text_of(user.get(preview).text)

    rows = [store.NewPrice(product_id=n, price=5) for n in (1, 2)]
    run = store.import_prices.using(over=rows).start()
    kit.finish(run)
    with kit.session() as session:
        session.get(store.Product, 1).price = 7
    kit.finish(run.undo(), expect="failed")
    assert "1 undo of import_prices failed in the last week" in needs(user)
    user.post(f"/runs/{run.id}/undo")
    until(lambda: all(each.status.final for each in kit.app.list_runs()))
    for page in ("/", "/runs"):
        said = text_of(user.get(page).text)
        assert "Undo of import_prices" in said and "corral.undo" not in said
    kit.finish(run.undo(force=True))
    assert not any("undo" in title for title in needs(user))


def test_backticks_become_code_only_in_corrals_own_words(kit):
    prose = rendering._prose
    assert prose("It's `<b>`, not 'a `b` c' or `d") == (
        "It&#39;s <code>&lt;b&gt;</code>, not &#39;a `b` c&#39; or `d"
    )
    user, job = client(kit), store.charge.start("`ann`", 1)
    for page in ("/", "/workers", "/runs", "/queues/ledger", f"/runs/{job.id}"):
        said = user.get(page).text
        assert "<code>corral worker</code>" in said and "`" not in said.replace("`ann`", ""), page
        assert not re.search(r"<code>ann</code>", said)


@pytest.mark.parametrize(
    ("before", "after", "shown"),
    [
        (206.3, 226.92999999999998, "206.3 -> 226.93"),
        (226.93, 226.92999999999998, "226.93 -> 226.92999999999998"),
        (0.1 + 0.2, 0.29999999999999993, "0.30000000000000004 -> 0.29999999999999993"),
        (1, 0.9999999999999999, "1 -> 0.9999999999999999"),
        (None, 9007199254740992.0, "None -> 9007199254740992.0"),
        ("0.30000000000000004", 1e-20, "0.30000000000000004 -> 1e-20"),
    ],
)
def test_a_float_loses_its_noise_unless_that_is_the_whole_change(before, after, shown):
    assert f"{words.tidy(before, after)} -> {words.tidy(after, before)}" == shown
    row = {"change": "changed", "key": [1], "before": {"p": before}, "after": {"p": after}}
    assert [*previews.sample_lines([row])] == [f"  changed 1: p {shown}"]


def test_one_call_is_singular(app, database, corral):
    app.limit("slow", rate=1)
    assert "1 call in 1s" in client(corral(app, database=database)).get("/schedules").text


@pytest.mark.long
@on_both
def test_a_preview_shows_a_computed_float_without_its_noise(app, database, corral):
    class Base(DeclarativeBase): ...

    class Lamp(Base):
        __tablename__ = "lamp"
        id: Mapped[int] = mapped_column(primary_key=True)
        price: Mapped[float]

    @app.bulk(over=select(Lamp), database_only=True)
    def mark_up(ctx: Context, lamp: Lamp) -> None:
        lamp.price *= 1.1

    kit = corral(app, Base.metadata, database=database)
    kit.add(Lamp(id=1, price=227.3))
    preview = kit.finish(mark_up.using(dry_run=True).start())
    assert "<ins>250.03</ins>" in client(kit).get(f"/runs/{preview.id}").text
