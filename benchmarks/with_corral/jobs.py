"""The chain, the queue and the action, with or without `database_only`."""

from collections.abc import Callable

from benchmarks import work
from benchmarks.load import Load
from benchmarks.with_corral.common import start_many
from benchmarks.work import Account
from corral import App, Context, Next


def define(app: App, **options: bool) -> Callable[[Load], Callable[[], object]]:
    """Gives the function that starts a load of them."""

    @app.chain(max_iterations=None, **options)
    def step(ctx: Context, account_id: int, place: int, steps: int) -> Next | None:
        work.post(ctx.session, account_id, place)
        if place + 1 == steps:
            return None
        return step.next(account_id=account_id, place=place + 1, steps=steps)

    @app.queue("ledger", key="account_id").task(**options)
    def post(ctx: Context, account_id: int, place: int) -> None:
        work.post(ctx.session, account_id, place)

    @app.action(**options)
    def credit(ctx: Context, account_id: int) -> None:
        work.modify(ctx.session, ctx.session.get_one(Account, account_id))

    def start(load: Load) -> Callable[[], object]:
        if load.kind == "queue":
            jobs = ({"account_id": key, "place": place} for _, key, place in work.jobs(load))
            return start_many(post, jobs)[-1].result
        if load.kind == "action":
            return start_many(credit, ({"account_id": key} for key in load.ids))[-1].result
        return step.start(account_id=load.first_id, place=0, steps=load.items).result

    return start
