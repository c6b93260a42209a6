"""A connection goes silent at moments that are too short for random faults to find often."""

import pytest
from sqlalchemy import update

from corral import Unavailable
from corral.model import timing
from tests.shop import Entry, numbers

pytestmark = pytest.mark.long


@pytest.fixture(autouse=True)
def _impatient(monkeypatch):
    monkeypatch.setattr(timing, "SILENT_CONNECTION", 0.5)
    monkeypatch.setattr(timing, "PROMPT_ANSWER", 2)


def test_a_rollback_that_never_arrives_leaves_no_row_locked(app, proxied):
    kit, proxy = proxied
    kit.add(Entry(number=0))

    @app.action(retries=1)
    def stumble_once(ctx):
        ctx.session.execute(update(Entry).values(number=Entry.number + 1))
        if ctx.attempt == 1:
            proxy.silence_at = b"ROLLBACK\0"
            raise ValueError

    kit.run(stumble_once)
    assert proxy.silence_at is None
    assert numbers(kit) == [1]


def test_a_pipeline_that_is_cut_short_is_given_up(app, proxied):
    kit, proxy = proxied
    kit.add(Entry(number=0))
    proxy.silence_at = b"the last of many"
    rows = [("x" * 100,)] * 2000 + [("the last of many",)]

    @app.action
    def write(ctx):
        add = "UPDATE entry SET number = number + 1, text = %s"
        ctx.session.connection().exec_driver_sql(add, rows)

    kit.patience = 60
    kit.run(write)
    assert (proxy.silence_at, numbers(kit)) == (None, [2001])


def test_a_new_connection_whose_first_query_is_never_answered_is_given_up(app, proxied):
    _, proxy = proxied
    app.binding.db.close()
    proxy.silence_at = b"pg_backend_pid()"
    with pytest.raises(Unavailable):
        app.list_runs()
    assert app.list_runs() == []
