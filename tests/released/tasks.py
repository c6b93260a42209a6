"""The app whose work the recordings hold. Its names and its flow's steps must not change."""

from contextvars import ContextVar
from datetime import timedelta

from sqlalchemy import select, update

from corral import App, Context, Flow, Next, Retry, RunInfo
from tests.shop import Account, Entry

DECADE = timedelta(days=3650)

tenant = ContextVar("tenant")
app = App(carry=[tenant])
ledger = app.queue("ledger", key="key", on_failure="hold")
recording = False


@app.action
def note(ctx: Context, text: str) -> str:
    ctx.session.add(Entry(text=text))
    return text.upper()


@app.action
def report(ctx: Context, info: RunInfo) -> None:
    note.fn(ctx, f"{info.task} {info.status}")


@app.bulk(over=select(Account), on_finish=report, concurrency=2)
def add(ctx: Context, account: Account, amount: int) -> None:
    if recording and account.id == 2:
        raise ValueError("broken")
    if recording and account.id == 3:
        raise Retry(after=DECADE)
    account.balance += amount


@app.bulk(in_order=True, database_only=True)
def spell(ctx: Context, word: str) -> None:
    if recording and word == "two":
        raise ValueError("broken")
    note.fn(ctx, word)


@app.chain
def step(ctx: Context, number: int) -> Next | int:
    note.fn(ctx, f"step {number}")
    return (
        step.using(after=DECADE if number == 2 else 1.5).next(number + 1) if number < 3 else number
    )


@ledger.task
def post(ctx: Context, key: str, number: int) -> None:
    if recording and number == 2:
        raise ValueError("broken")
    note.fn(ctx, f"job {number}")


@app.flow
async def approve(flow: Flow) -> list[str]:
    said = await flow.call(note, "asked")
    await flow.sleep(0.1)
    answers = [await flow.wait_for(name, str, timeout=DECADE) for name in ("first", "second")]
    flow.do(note, "answered")
    return [said, *answers, str(flow.patched("late"))]


# The rest is in the recordings from version 2 on.


@app.bulk(undoable=True, keep_results=True)
def sign(ctx: Context, word: str) -> str:
    ctx.session.add(Entry(text=word, code=word))
    return f"{word} for {tenant.get()}"


@app.statement(undoable=True)
def close_all():
    return update(Account).values(done=True)


@app.flow
async def book(flow: Flow) -> None:
    flow.do(note, "booked")
    flow.compensate(note, "unbooked")
    await flow.wait(flow.start(note.using(after=DECADE), "reminder"))


yearly = app.schedule("yearly", note, cron="0 0 29 2 *", args={"text": "leap"}, missed="none")
