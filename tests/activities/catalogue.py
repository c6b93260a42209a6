"""A debounced task for real worker processes. It logs its calls in the folder in which it runs."""

import os
import time
from pathlib import Path

from sqlalchemy import select

from corral import App, Context
from tests.shop import Entry

app = App()


def log(*words):
    with Path("calls.log").open("a") as file:
        file.write(" ".join(map(str, words)) + "\n")


@app.queue("search", key="product").task(debounce=0.1, debounce_at_most=0.4)
def reindex(ctx: Context, product: int, edit: str) -> list[str]:
    """Gives the edits that it has seen."""
    log("begin", product, os.getpid())
    edits = select(Entry.code).filter_by(text="edit", number=product)
    seen = list(ctx.session.scalars(edits))
    time.sleep(0.05)
    ctx.session.add(Entry(text="call", number=product, code=ctx.run_id))
    log("end", product, os.getpid())
    return [edit, *seen]
