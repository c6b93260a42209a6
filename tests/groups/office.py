"""An app with the groups `default` and `pdf`. Each call writes down which worker has made it."""

import os
from types import SimpleNamespace

from sqlalchemy import select, update

from corral import ActionFailed, App, Flow, Next, RunInfo
from tests.shop import Account, Entry


def office(worker, moving="default"):
    """The app as the worker of that name has it. A deploy changes the group `moving`."""
    app, called = App(), []
    desk = app.queue("desk", key="line")

    def write(ctx, group, number=0):
        ctx.session.add(Entry(text=f"{group} in {worker}", number=number))

    @app.action
    def note(ctx, number: int = 0):
        write(ctx, "default", number)

    @app.action(worker_group="pdf")
    def render(ctx, number: int = 0):
        write(ctx, "pdf", number)

    @app.action(worker_group=moving)
    def move(ctx, number: int = 0):
        write(ctx, moving, number)

    @app.action(worker_group="pdf")
    def report(ctx, info: RunInfo):
        write(ctx, "pdf")

    @app.action(on_finish=report)
    def reported(ctx):
        write(ctx, "default")

    @desk.task(database_only=True)
    def file(ctx, line: int, number: int):
        write(ctx, "default", number)

    @desk.task(database_only=True, worker_group="pdf")
    def stamp(ctx, line: int, number: int):
        write(ctx, "pdf", number)

    @desk.task(debounce=0.1, worker_group="pdf")
    def preview(ctx, line: int, number: int):
        write(ctx, "pdf", number)

    @app.chain(database_only=True)
    def there(ctx, left: int) -> Next | None:
        write(ctx, "default")
        return back.next(left - 1) if left else None

    @app.chain(database_only=True, worker_group="pdf")
    def back(ctx, left: int) -> Next:
        write(ctx, "pdf")
        return there.next(left)

    def pages():
        called.append("pages")
        return range(12)

    @app.bulk(over=pages, worker_group="pdf", concurrency=3, database_only=True)
    def print_all(ctx, page: int):
        called.append("print_all")
        write(ctx, "pdf", page)

    @app.bulk(over=select(Account), worker_group="pdf", undoable=True)
    def credit(ctx, account: Account):
        account.balance += 1

    @app.statement(worker_group="pdf")
    def close_all():
        called.append("close_all")
        return update(Account).values(done=True)

    @app.flow
    async def publish(flow: Flow, fails: bool = False):
        await flow.call(note, 1)
        flow.compensate(render, 5)
        flow.compensate(note, 4)
        flow.do(render, 2)
        await flow.commit()
        await flow.call(note, 3)
        if fails:
            raise ValueError("withdrawn")

    @app.flow
    async def approve(flow: Flow):
        await flow.call(render)
        await flow.wait_for("go", bool)

    @app.flow
    async def muddle(flow: Flow):
        flow.do(note)
        try:
            await flow.call(render)
        except ActionFailed:
            return

    return SimpleNamespace(**locals())


app = office(os.environ.get("OFFICE_WORKER", "all")).app
