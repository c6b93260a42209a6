"""What the app's tasks share: the transfer, the record of a start, and the two releases."""

import inspect
import os
import random
import time

from sqlalchemy import func, select

from corral import App, Context, RunInfo
from tests.chaos import sabotage
from tests.chaos.app.tenants import PROBING, acting_for, present, tenant
from tests.chaos.ledger import BUSY_ACCOUNTS, Account, Answer, Effect, Ending, Intent, Kind, Part
from tests.chaos.paths import is_in_overflow, transaction_of

RELEASE = "CHAOS_RELEASE"
"""With the value "old", a worker lacks what the new release has added."""
IS_OLD = os.environ.get(RELEASE) == "old"

for part in os.environ.get(sabotage.VARIABLE, "").split():
    sabotage.PARTS[part]()

app = App(max_iterations=None, tenant=tenant)


class Stumble(Exception):
    """A planned failure of a first attempt, after its writes."""


def memo_is_new(fn):
    """In the old release, the handler has no parameter `memo`."""
    if IS_OLD:
        signature = inspect.signature(fn)
        former = [each for each in signature.parameters.values() if each.name != "memo"]
        fn.__signature__ = signature.replace(parameters=former)
    return fn


def start(session, task, kind, size, /, *, intent=None, **args):
    """Starts `task`, and records in the same transaction that it owes `size` effects."""
    run = task.using(session=session).start(**args)
    _intend(session, run, task, kind=kind, size=size, memo=args.get("memo", ""), **(intent or {}))
    return run


def start_once(session, task, kind, dedupe_key, /, **args):
    """As `start`, for one effect. It gives a list of the run, which is empty unless that is new."""
    run = task.using(session=session, dedupe_key=dedupe_key).start(**args)
    session.add(Answer(tenant=present(), dedupe_key=f"{task.name} {dedupe_key}", run_id=run.id))
    if session.scalar(select(Intent.seq).filter_by(run_id=run.id)):
        return []
    _intend(session, run, task, kind=kind, size=1)
    return [run]


def _intend(session, run, task, **owes):
    reports = bool(task.definition.on_finish)
    session.add(Intent(run_id=run.id, tenant=present(), reports=reports, **owes))
    session.flush()


def move_money(session, run_id, position, *, line=None, memo="", part=Part.OWN, call=None):
    """Reads two balances and writes them back, so that a lost update would show."""
    dice = random.Random(f"{run_id} {part} {position}")
    pair = dice.sample(range(1, BUSY_ACCOUNTS + 1), 2)
    latest = select(func.max(Effect.seq)).filter_by(tenant=present(), line=line)
    effect = Effect(
        run_id=run_id,
        part=part,
        position=position,
        source=pair[0],
        target=pair[1],
        cents=dice.randint(1, 99),
        tenant=present(),
        line=line,
        previous=line and session.scalar(latest),
        memo=memo,
        made_in=transaction_of(session),
        call=call,
        overflowed=is_in_overflow(),
    )
    found = {each.id: each for each in session.scalars(select(Account).where(Account.id.in_(pair)))}
    found[effect.source].balance -= effect.cents
    found[effect.target].balance += effect.cents
    session.add(effect)
    session.flush()
    return dice


def linger(session, dice):
    """How long to keep the transaction open for faults to find. On SQLite, all others wait."""
    longest = 0.005 if session.get_bind().dialect.name == "sqlite" else 0.1
    return dice.uniform(0, longest) if dice.random() < 0.2 else 0


def stumble(ctx, dice):
    if ctx.attempt == 1 and dice.random() < 0.01:
        raise Stumble


def transfer(ctx, position, *, run_id=None, **details):
    dice = move_money(ctx.session, run_id or ctx.run_id, position, **details)
    time.sleep(linger(ctx.session, dice))
    stumble(ctx, dice)


@app.action(needs_tenant=False)
def report(ctx: Context, info: RunInfo) -> None:
    ctx.session.add(
        Ending(run_id=info.id, tenant=present(), status=info.status.value, done=info.done)
    )


USUAL = {"retries": 1, "on_finish": report}


probes = app.queue("probes", key="number")


@probes.task
def probe(ctx: Context, number: int) -> None:
    """It shares no row and no line with other work, and nobody steers it."""
    ctx.session.add(Effect(run_id=ctx.run_id, tenant=present(), position=1, at=time.time()))


def start_probe(session, number):
    with acting_for(PROBING):
        return start(session, probe, Kind.PROBE, 1, intent={"at": time.time()}, number=number)
