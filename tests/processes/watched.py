"""An app whose workers the tests scrape, probe and wedge. Files in their folder steer it."""

import os
import signal
import time
from pathlib import Path

from sqlalchemy import create_engine, text

from corral import App, Context, Flow, Retry
from corral.model import timing
from corral.runtime.relay import Relay
from tests.bank import first_time, hold
from tests.shop import Account

app = App()

if os.environ.get("WATCHED_LOADS_SLOWLY"):
    hold("command" if first_time("loaded") else "process")

if os.environ.get("WATCHED_IS_IMPATIENT"):
    timing.STUCK_LOOP, timing.STUCK_CHORE, timing.VITALS_TICK = 6, 6, 0.5
    signal.signal(signal.SIGUSR1, lambda *_: hold("loop"))  # It runs in the event loop's thread.
    lease = Relay._lease

    def lease_unless_wedged(relay, which):
        if Path("wedge").exists():
            hold("relay")
        return lease(relay, which)

    Relay._lease = lease_unless_wedged


@app.action
def nap(ctx: Context, seconds: float) -> None:
    time.sleep(seconds)


@app.action
def occupy(ctx: Context) -> None:
    ctx.session.execute(text("UPDATE entry SET number = 1"))
    hold("occupy")


@app.action(retries=1)
def stumble(ctx: Context) -> None:
    if ctx.attempt == 1:
        raise Retry(after=0)


@app.action
def collide(ctx: Context) -> None:
    ctx.session.get_one(Account, 1).balance += 1
    if first_time("collided"):
        with create_engine(os.environ["CORRAL_DATABASE_URL"]).begin() as other:
            other.execute(text("UPDATE account SET balance = 10"))


@app.bulk(database_only=True)
def each(ctx: Context, number: int) -> None: ...


@app.queue("posts").task(database_only=True)
def post(ctx: Context, number: int) -> None: ...


@app.flow
async def two_naps(flow: Flow) -> None:
    await flow.call(nap, 0)
    await flow.call(nap, 0)
