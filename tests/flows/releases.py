"""Two releases of one flow. A worker process runs the one that RELEASE names."""

import os

from corral import App, Flow
from tests.shop import Entry


def old():
    app = App()

    @app.action
    def write(ctx, text: str):
        ctx.session.add(Entry(text=text))

    @app.flow
    async def order(flow: Flow):
        await flow.call(write, "1")
        await flow.wait_for("go", bool)

    return app, order


def new():
    app = App()

    @app.action
    def write(ctx, text: str, unit: str = "g"):
        ctx.session.add(Entry(text=f"{text} {unit}"))

    @app.flow
    async def order(flow: Flow, unit: str = "g"):
        flow.compensate(write, "undo", unit=unit)
        await flow.call(write, "1", unit=unit)
        await flow.wait_for("go", bool)
        await flow.wait(flow.start(write, "2", unit=unit))

    return app, order


app, _ = new() if os.environ.get("RELEASE") == "new" else old()
