from datetime import date, timedelta

import pytest
from pydantic import BaseModel

from corral import Flow, InvalidInput, WrongState
from tests.shop import texts
from tests.support import on_both


@pytest.fixture
def approval(app, write):
    @app.flow
    async def approval(flow: Flow):
        began = flow.now()
        flow.do(write, "asked")
        try:
            approved = await flow.wait_for("approved", bool, timeout=timedelta(days=3))
            verdict = "granted" if approved else "refused"
        except TimeoutError:
            verdict = "expired"
        await flow.call(write, f"{verdict} on day {(flow.now() - began).days}")

    return approval


@on_both
@pytest.mark.parametrize(
    ("answer", "verdict"),
    [(True, "granted on day 2"), (False, "refused on day 2"), (None, "expired on day 3")],
)
def test_a_three_day_approval(skipping, approval, answer, verdict):
    run = approval.start()
    skipping.advance(timedelta(days=2, hours=1))
    assert (texts(skipping), run.info().waiting_for) == (["asked"], "the message approved")
    if answer is not None:
        run.send("approved", answer)
    skipping.finish(run)
    assert texts(skipping) == ["asked", verdict]


class Offer(BaseModel):
    day: date


@on_both
def test_messages_sent_early_come_in_order_and_once(app, kit):
    @app.flow
    async def collect(flow: Flow) -> list[int]:
        return [(await flow.wait_for("offer", Offer)).day.day for _ in range(3)]

    run = collect.start()
    run.send("offer", Offer(day=date(2027, 1, 1)))
    run.send("other", 0)
    run.send("offer", "no offer")
    with kit.session() as session:
        run.send("offer", {"day": "2027-01-09"}, session=session)
        session.rollback()
        run.send("offer", {"day": "2027-01-02"}, session=session)
    kit.settle()
    assert [each.item for each in run.failures()] == [{"offer": "no offer"}]
    with pytest.raises(InvalidInput, match="another type of 'offer'"):
        run.send("offer", 5)
    run.send("offer", {"day": date(2027, 1, 3)})
    kit.finish(run)
    assert run.result() == [1, 2, 3]
    with pytest.raises(WrongState, match="has ended complete"):
        run.send("offer", 5)


def test_a_retry_takes_the_branch_of_the_first_try(skipping, approval, broken):
    broken.add("expired on day 3")
    run = approval.start()
    skipping.finish(run, expect="failed")
    broken.clear()
    run.retry()
    run.send("approved", True)
    skipping.finish(run)
    assert texts(skipping) == ["asked", "expired on day 3"]


def test_a_message_after_the_deadline_is_too_late_in_a_pause_too(skipping, approval):
    run = approval.start()
    skipping.settle()
    run.pause()
    skipping.advance(timedelta(days=4))
    run.send("approved", True)
    assert (texts(skipping), run.info().status) == (["asked"], "paused")
    run.resume()
    skipping.finish(run)
    assert texts(skipping) == ["asked", "expired on day 4"]


@on_both
def test_a_sleep_keeps_its_deadline_through_cancel_and_retry(app, skipping, write):
    @app.flow
    async def remind(flow: Flow):
        flow.do(write, "before")
        await flow.sleep(timedelta(days=10))
        flow.do(write, "after")

    run = remind.start()
    skipping.advance(timedelta(days=6))
    run.cancel()
    skipping.advance(timedelta(days=2))
    run.retry()
    skipping.advance(timedelta(days=1))
    assert (texts(skipping), run.info().status) == (["before"], "pending")
    skipping.advance(timedelta(days=1, minutes=1))
    assert (texts(skipping), run.info().status) == (["before", "after"], "complete")


def test_a_refused_message_leaves_the_deadline_where_it_was(skipping, approval):
    run = approval.start()
    run.send("approved", "yes")
    run.send("approved", "sure")
    skipping.advance(timedelta(days=2))
    assert (len(run.failures()), run.info().waiting_for) == (2, "the message approved")
    skipping.finish(run)
    assert texts(skipping) == ["asked", "expired on day 3"]
