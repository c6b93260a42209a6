"""An app with tenants, for the commands. Its variable has a default, as some apps' do."""

from contextvars import ContextVar

from sqlalchemy import select

from corral import App, Context, Flow, Next, RunInfo
from tests.shop import Account, Entry

tenant = ContextVar("clinic", default="main")
app = App(tenant=tenant)
charts = app.queue("charts", key="patient", on_failure="hold")
letters = app.queue("letters")


@charts.task
def chart(ctx: Context, patient: int, fails: bool = False) -> None:
    if fails:
        raise ValueError("The chart is unreadable.")


@letters.task
def letter(ctx: Context) -> None:
    pass


@app.action
def whose(ctx: Context) -> str | int:
    return tenant.get()


@app.action
def report(ctx: Context, run: RunInfo) -> None:
    ctx.session.add(Entry(text=run.status))


@app.action(on_finish=report)
def reported(ctx: Context) -> None:
    pass


@app.chain(max_iterations=1)
def endless(ctx: Context) -> Next:
    return endless.next()


@app.bulk(over=select(Account), undoable=True, database_only=True)
def bill(ctx: Context, account: Account) -> None:
    account.balance += 1


@app.flow
async def admit(flow: Flow) -> None:
    await flow.result(flow.start(whose))
    await flow.wait_for("bed", int)


def start(task, whom, *args, **options):
    return task.using(context={"clinic": whom}, **options).start(*args)
