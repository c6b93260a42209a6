"""Steering by a filter, which grips all its runs at once and finishes in sets."""

import collections
import contextlib
import json
from datetime import datetime

import pytest
from sqlalchemy import select

from corral import Context
from corral.model import limits
from corral.model.errors import WrongState
from corral.ops import many, steering
from corral.ops.audit import Actor
from corral.starter import common
from corral.store import searches
from corral.store.searches import Search
from tests.reference import ACME, GLOBEX, deployed
from tests.starter import clinic as tasks
from tests.starter.clinic import start
from tests.support import Gate, histories, on_both, on_postgres, until, with_temporal, workflow_of


def stored(app, table):
    with app.reading(app.binding.db) as (db, connection):
        return connection.execute(select(getattr(db.tables, table))).all()


def scene(whom):
    """Runs in many states. The first of the two lists must be worked on before the second."""
    yield [
        start(tasks.chart, whom, 1, True),
        start(tasks.chart, whom, 1),
        start(tasks.whose, whom),
        start(tasks.whose, whom, after=3600),
        start(tasks.endless, whom),
        start(tasks.admit, whom),
        start(tasks.chart, whom, 4, True, retries=3),
    ]
    later = [start(tasks.chart, whom, key) for key in (2, 2, 2, 3, 3)]
    later += [start(task, whom) for task in (tasks.whose, tasks.reported, tasks.bill) * 2]
    later += [start(tasks.letter, whom, after=after) for after in (0, 60, 0)]
    for run in (later[1], later[3], later[5]):
        run.pause()
    for run in (later[2], later[8], later[10], later[12]):
        run.cancel()
    with acting_for(whom):
        tasks.charts.pause(3)
    yield later


@contextlib.contextmanager
def acting_for(whom):
    token = tasks.tenant.set(whom)
    yield
    tasks.tenant.reset(token)


def state(app, whom, before):
    """What differs in a tenant's runs from `before`, without what is each tenant's own."""
    parts = collections.defaultdict(list)
    for hold in stored(app, "holds"):
        parts[hold.target].append((hold.reason, hold.detail))
    for event in stored(app, "events"):
        parts[event.target].append((event.action, event.detail, event.tenant == whom))
    found = []
    for run in sorted(stored(app, "runs"), key=lambda run: run.seq):
        if run.tenant == whom:
            old = before[run.id]._asdict() if run.id in before else run._asdict()
            changes = {name: value for name, value in run._asdict().items() if value != old[name]}
            changes["epoch"] = run.epoch - old["epoch"]
            for name in {"finished_at", "finisher", "scheduled_at", "joins_at"} & changes.keys():
                value = changes[name]
                changes[name] = value if getattr(value, "year", 0) == 2090 else bool(value)
            # A pause on a cancelled run means nothing, and a retry lifts it.
            its = [p for p in parts[run.id] if p[0] != "paused" or run.status != "cancelled"]
            found.append((run.task, run.status, changes, its))
    return json.loads(json.dumps(found, default=str))


@on_both
@pytest.mark.long
def test_sets_end_as_the_plain_way_does(clinic, operator, temporal, monkeypatch):
    monkeypatch.setattr(many, "SET", 4)
    app, scenes = clinic.app, [scene(whom) for whom in ("plain", "sets", "other")]
    for each in scenes:
        next(each)
    with clinic.app.worker():
        until(
            lambda: (
                sum(
                    bool(run.finished_at or run.awaits or run.attempt)
                    for run in stored(app, "runs")
                )
                == 18
            )
        )
    for each in scenes:
        next(each)
    at = "2090-01-01T09:00Z"
    for name, flags, given, statuses in [
        ("adjust", ["--priority", "low"], {"priority": "low"}, ()),
        ("resume", [], {}, ()),
        ("retry", [], {}, ("failed", "capped", "cancelled")),
        ("pause", ["--task", "chart"], {}, ()),
        ("reschedule", ["--at", at], {"at": datetime.fromisoformat(at)}, ("pending", "paused")),
        ("cancel", [], {}, ("pending", "paused", "calculating", "failed")),
        ("retry", [], {}, ("cancelled",)),
    ]:
        before, verb = {run.id: run for run in stored(app, "runs")}, steering.VERBS[name]
        told = {row.seq for row in stored(app, "outbox")}
        untouched, task = state(app, "other", before), "chart" if "chart" in flags else None
        count = refused = 0
        with acting_for("plain"):
            runs = app.list_runs(status=statuses or verb.usual, task=task)
            for run in runs if name == "cancel" else runs[::-1]:
                try:
                    count += steering.steer(app, Actor("Ada", ""), verb, run.id, **given)
                except WrongState:
                    refused += 1
        flags += [word for status in statuses for word in ("--status", status)]
        said = operator(name, *flags, "--tenant", "sets", "--yes", "--json", status=bool(refused))
        assert count and said == {"runs": count, "refused": refused}, name
        assert state(app, "sets", before) == state(app, "plain", before), name
        assert state(app, "other", before) == untouched
        woken = collections.defaultdict(set)
        order = {}
        for run in sorted(stored(app, "runs"), key=lambda run: run.seq):
            its = order.setdefault(run.tenant, {})
            its.setdefault(run.workflow, len(its))
        for row in stored(app, "outbox"):
            if row.seq not in told:
                share = None if name == "cancel" else row.share  # One wake serves a whole line.
                woken[row.tenant].add((order[row.tenant][row.workflow], share, row.reason))
        assert woken["sets"] >= woken["plain"] and not woken["other"], name


@on_both
def test_a_cancel_that_dies_leaves_paused_runs_and_can_be_repeated(clinic, operator, monkeypatch):
    monkeypatch.setattr(many, "SET", 2)
    runs = [start(tasks.whose, "acme") for _ in range(6)]
    runs[0].pause()
    finish, cancel = many.Many.finish, ("cancel", "--task", "whose", "--status", "pending")

    def dying(*arguments):
        for _ in finish(*arguments):
            raise KeyboardInterrupt
        yield from ()

    with monkeypatch.context() as patch:
        patch.setattr(many.Many, "finish", dying)
        assert "stopped with 2 cancelled" in operator(*cancel, "--yes", status=130)
    assert [run.info().status for run in runs] == ["paused"] * 4 + ["cancelled"] * 2
    assert "a cancel of many runs has taken hold of it" in operator("show", runs[1].id)
    runs[1].resume()
    clinic.finish(runs[1])
    assert "matches 2 runs" in operator(*cancel, status=2)
    assert operator(*cancel, "--yes", "--json")["runs"] == 2
    assert [run.info().status for run in runs] == ["paused", "complete"] + ["cancelled"] * 4


def test_a_pause_that_comes_during_a_reschedule_stays(clinic):
    runs = [start(tasks.whose, "acme") for _ in range(2)]
    verb, given = steering.VERBS["reschedule"], {"at": clinic.app.now()}
    work = many.Many(clinic.app, verb, lambda _: Actor("Ada", ""), pytest.fail, given)
    gripped = work.take(Search(), span := (0, clinic.app.read(searches.last)))
    runs[0].pause()
    list(work.finish(gripped, span))
    assert [run.info().waiting_for == "resume" for run in runs] == [True, False]
    assert runs[1].info().status == "pending"


@on_both
def test_a_cancel_ends_sleeping_workflows_and_starts_none(clinic, operator, temporal):
    def status_of(run):
        async def describe(client):
            return await client.get_workflow_handle(workflow_of(clinic.app, run)).describe()

        return with_temporal(temporal, describe).status.name

    asleep = [start(tasks.whose, "acme", after=3600), start(tasks.chart, "acme", 1, after=3600)]
    with clinic.app.worker():
        until(lambda: [row.reason for row in stored(clinic.app, "outbox")] == ["timer"] * 2)
    start(tasks.chart, "acme", 1, after=3600)
    for key in range(2, 6):
        start(tasks.whose, "acme")
        start(tasks.chart, "acme", key)
    assert operator("cancel", "--tenant", "acme", "--yes", "--json")["runs"] == 11
    with clinic.app.worker():
        until(lambda: "RUNNING" not in map(status_of, asleep))
        until(lambda: {row.reason for row in stored(clinic.app, "outbox")} <= {"timer"})
    started = {each.workflow_id for each in histories(temporal, clinic.app)}
    assert started == {workflow_of(clinic.app, run) for run in asleep}


@on_postgres
@pytest.mark.long
def test_no_run_begins_once_a_cancel_has(database, temporal, command_on, monkeypatch):
    """The calls under way end while the command is held, so workers are free to begin others."""
    monkeypatch.setattr(many, "SET", 50)
    gate, calls, finish = Gate(), [], many.Many.finish
    with deployed(database) as tracker:
        app = tracker.app

        @app.action
        def export(ctx: Context, number: int) -> None:
            calls.append(number)
            gate.hold()

        def statuses():
            return collections.Counter(run.status for run in stored(app, "runs"))

        def held_up(*arguments):
            if not late:
                gate.open()
                late.append(export.using(context={"tenant": GLOBEX}).start(-1))
                late[0].wait(90)
            yield from finish(*arguments)

        late = []
        monkeypatch.setattr(common, "load", lambda _: app)
        monkeypatch.setattr(many.Many, "finish", held_up)
        for tenant in (ACME, GLOBEX):
            export.using(context={"tenant": tenant}).start_many({"number": n} for n in range(150))
        with app.worker():
            until(lambda: len(calls) >= limits.SLOTS)
            under_way = len(calls)
            said = command_on("tracker", "cancel", "--task", "export", "--yes", "--json")
            until(lambda: statuses().keys() == {"complete", "cancelled"})
        assert calls[under_way:] == [-1]
        assert said["runs"] == statuses()["cancelled"] >= 300 - under_way
