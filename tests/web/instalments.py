"""An app whose runs a stale page could harm."""

from datetime import timedelta

from corral import App, Context, Flow, Next

app = App()
ledger = app.queue("ledger", key="customer", on_failure="hold")
calls = []
mended = set()


@ledger.task
def charge(ctx: Context, customer: str, cents: int) -> None:
    calls.append(customer)
    if cents < 0 and customer not in mended:
        raise ValueError("The card was declined")


@app.action
def sync(ctx: Context) -> None:
    calls.append("sync")
    raise ConnectionError("The warehouse does not answer")


@app.flow
async def pay(flow: Flow, parts: int) -> list[bool]:
    return [await flow.wait_for("approved", bool) for _ in range(parts)]


@app.flow
async def order(flow: Flow) -> str:
    try:
        return str(await flow.wait_for("approved", bool, timeout=timedelta(days=3)))
    except TimeoutError:
        return "refunded"


@app.chain
def bill(ctx: Context) -> Next:
    return bill.using(at=ctx.scheduled_at + timedelta(days=1)).next()


app.schedule("nightly", sync, cron="0 2 1 7 *")
