"""Real workers of different groups, on one database."""

import collections
from datetime import timedelta

import pytest
from sqlalchemy import func, select

from corral import App, InvalidInput
from corral.runtime import relay
from corral.runtime.worker import Worker
from corral.store import outbox
from tests.groups.office import office
from tests.shop import balances, numbers, open_accounts, texts
from tests.support import Gate, histories, on_both, on_postgres, until

MANY = 2 * relay.BURST
FOR_PDF = "a worker of the group pdf, so start `corral worker --group pdf`"


def complete(*runs):
    assert [run.wait(120).status for run in runs] == ["complete"] * len(runs)


def calls(caller):
    return collections.Counter(texts(caller.kit))


def are_left(caller, *runs):
    """Whether a worker has looked at each run, and has found that its group is down."""
    with caller.app.reading() as (db, connection):
        table = db.tables.runs
        marked = set(connection.scalars(select(table.c.id).where(table.c.wait.is_not(None))))
    return all(run.id in marked and run.info().waiting_for == FOR_PDF for run in runs)


def fill_lines(caller, lines, length):
    """Jobs whose groups change within each line. Their numbers give the line and the place."""
    with caller.kit.session() as session:
        return [
            (caller.stamp if (line + place // 2) % 2 else caller.file)
            .using(session=session)
            .start(line, 100 * line + place)
            for place in range(length)
            for line in range(lines)
        ]


def assert_in_order(written, lines, length):
    for line in range(lines):
        assert [each % 100 for each in written if each // 100 == line] == list(range(length))


@pytest.mark.long
@on_both
def test_each_kind_of_task_runs_only_in_its_group(caller, hire):
    default, pdf = hire("default"), hire("pdf")
    open_accounts(caller.kit, 3)
    complete(*fill_lines(caller, 2, 6))
    assert_in_order(numbers(caller.kit), 2, 6)
    complete(
        *(caller.note.start(), caller.render.start(), caller.reported.start()),
        *(caller.there.start(3), caller.print_all.start()),
        *(caller.print_all.using(dry_run=True).start(), caller.close_all.start()),
    )
    assert calls(caller) == {"default in default": 6 + 2 + 4, "pdf in pdf": 6 + 2 + 3 + 12}
    assert (default.called, set(pdf.called)) == ([], {"pages", "print_all", "close_all"})


@pytest.mark.long
@on_both
def test_a_flows_actions_and_compensations_run_in_their_groups(caller, hire):
    hire("default")
    run = caller.publish.start(fails=True)
    until(lambda: run.info().waiting_for == FOR_PDF)
    assert numbers(caller.kit) == [1]
    hire("pdf")
    assert run.wait(120).error == "ValueError: withdrawn"
    assert numbers(caller.kit) == [1, 2, 3, 4, 5]
    assert calls(caller) == {"default in default": 3, "pdf in pdf": 2}


def test_a_batch_of_several_groups_fails_even_in_a_worker_of_all(caller):
    error = caller.kit.finish(caller.muddle.start(), expect="failed").error
    assert "note (group default) and render (group pdf) are in one batch" in error
    assert "`await flow.commit()`" in error
    caller.kit.run(caller.publish)
    assert numbers(caller.kit) == [1, 2, 3]


@pytest.mark.long
@on_both
def test_a_burst_goes_to_each_groups_overflow(caller, hire, corral_temporal):
    hire("default"), hire("pdf")
    complete(*fill_lines(caller, MANY, 4))
    assert_in_order(numbers(caller.kit), MANY, 4)
    complete(*caller.render.using(priority="high").start_many({} for _ in range(MANY)))
    assert calls(caller) == {"default in default": 2 * MANY, "pdf in pdf": 3 * MANY}
    wanted = {"desk/group=default", "desk/group=pdf", "render/group=pdf/high"}

    def overflows():
        found = histories(corral_temporal, caller.app, overflow=True)
        return {each.workflow_id.partition("/overflow@")[0] for each in found}

    until(lambda: overflows() >= wanted)


@pytest.mark.long
@on_both
def test_work_waits_at_rest_for_a_group_that_comes_later(caller, hire):
    default = hire("default")
    burst = caller.render.start_many({} for _ in range(MANY))
    others = [caller.print_all.start(), caller.there.start(1), caller.stamp.start(1, 1)]
    behind = caller.file.start(1, 2)
    until(lambda: are_left(caller, *burst, *others))
    assert behind.info().waiting_for == "its turn"
    complete(caller.reported.start())  # It does not wait for an `on_finish` that has no worker.

    def is_at_rest():
        with caller.app.reading() as (db, connection):
            in_overflows = select(func.count(db.tables.outbox.c.overflow))
            has_rows = connection.scalar(in_overflows) or outbox.oldest_due(
                db, connection, caller.app.now()
            )
        return not (has_rows or default.worker.state.activities)

    until(is_at_rest)
    assert calls(caller) == {"default in default": 2}
    hire("pdf")
    complete(*burst, *others, behind)
    until(lambda: calls(caller) == {"default in default": 4, "pdf in pdf": MANY + 12 + 3})


@pytest.mark.long
@on_both
def test_a_line_goes_on_after_a_cancel_while_its_front_jobs_group_is_down(caller, hire):
    hire("default")
    pdf = hire("pdf")
    later = caller.stamp.using(after=3600).start(1, 0)  # It keeps the line's workflow open.
    complete(*(caller.stamp.start(1, 1) for _ in range(3)))
    pdf.stop()
    front, behind = caller.stamp.start(1, 2), caller.file.start(1, 3)
    until(lambda: are_left(caller, front))
    front.cancel()
    complete(behind)
    assert (numbers(caller.kit), later.info().status) == ([1, 1, 1, 3], "pending")


@pytest.mark.long
@on_both
def test_a_deploy_moves_waiting_runs_to_another_group(caller, hire):
    hire("default", office("default", moving="pdf"))
    runs = caller.move.start_many({} for _ in range(3))
    until(lambda: are_left(caller, *runs))
    hire("pdf", office("pdf", moving="default"))  # Now each leaves the task to the other.
    complete(caller.render.start())
    assert {run.info().status for run in runs} == {"pending"}
    hire("default", office("new default", moving="default"))
    complete(*runs)
    assert calls(caller) == {"pdf in pdf": 1, "default in new default": 3}


@on_both
def test_the_overflow_of_a_group_that_has_gone_gives_its_rows_back(caller, hire):
    run = caller.move.start()
    with caller.app.writing(None) as (db, connection):
        connection.execute(db.tables.outbox.update().values(overflow="move/group=gone"))
    hire("default")
    complete(run)


@pytest.mark.long
def test_a_schedule_ticks_and_an_undo_waits_with_no_default_worker(caller, hire):
    its = office("pdf")
    its.app.schedule("often", its.render, every=1)
    hire("pdf", its)
    until(lambda: calls(caller)["pdf in pdf"] >= 2)
    open_accounts(caller.kit, 2)
    complete(run := caller.credit.start())
    undo = run.undo()
    until(lambda: "--group default" in (undo.info().waiting_for or ""))
    assert balances(caller.kit) == [1, 1]
    hire("default")
    complete(undo)
    assert balances(caller.kit) == [0, 0]


@pytest.mark.long
@on_postgres
def test_a_group_with_no_free_slot_holds_up_no_other_work(caller, hire):
    its, gates = office("pdf"), [Gate(), Gate()]
    hog = its.app.action(name="hog", worker_group="pdf")(lambda ctx, which: gates[which].hold())
    hire("default")
    hire("pdf", its, slots=2)
    flow = caller.approve.start()
    until(lambda: flow.info().waiting_for == "the message go")
    try:
        for which, gate in enumerate(gates):
            hog.start(which)
            gate.await_arrival()
        flow.send("go", True)
        complete(flow, *(caller.note.start() for _ in range(4)))
    finally:
        for gate in gates:
            gate.open()


@pytest.mark.long
@on_both
def test_expiry_and_debounce_hold_while_a_group_is_down(caller, hire):
    stale = caller.stamp.using(expires=2).start(1, 0)
    behind = caller.file.start(1, 1)
    previews = [caller.preview.start(1, number) for number in (2, 3, 4)]
    hire("default")
    complete(behind)
    assert stale.info().status == "expired"
    until(lambda: are_left(caller, previews[0]))
    hire("pdf")
    complete(*previews)
    assert (numbers(caller.kit), texts(caller.kit)[-1]) == ([1, 4], "pdf in pdf")


def test_a_run_that_is_put_off_waits_for_its_time_and_not_for_its_group(caller, hire):
    hire("default")
    run = caller.render.start()
    until(lambda: are_left(caller, run))
    run.reschedule(caller.app.now() + timedelta(hours=1))
    assert run.info().waiting_for == "its time"


def test_an_unknown_group_is_refused_with_the_known_ones(caller):
    said = "No task has worker_group='pfd'. Did you mean pdf. The app's groups are: default, pdf."
    with pytest.raises(InvalidInput, match=said):
        Worker(caller.app.registry, caller.app.binding.db, groups=["default", "pfd"])


def test_an_app_with_no_groups_polls_no_further_task_queue(corral):
    app = corral(App()).app
    for chosen in (None, ["default"]):
        groups = Worker(app.registry, app.binding.db, groups=chosen).state.groups
        assert (groups.served, groups.left) == ([], {})
