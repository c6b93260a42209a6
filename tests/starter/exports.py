"""An app whose tasks report their progress and have the everyday options."""

import time
from pathlib import Path

from corral import App, Context

app = App()


@app.action
def export(ctx: Context, note: str = "rendering") -> None:
    """Goes on until there is a file named go."""
    while not Path("go").exists():
        ctx.progress(1500, 6000, note)
        time.sleep(0.01)
    ctx.progress(6000, 6000)


@app.action(
    expires=600, retries=5, retry_on=(TimeoutError, OSError), backoff=(2, 300), worker_group="mail"
)
def send_reset(ctx: Context) -> None:
    """Sends a link."""


@app.queue("search").task(debounce=5, debounce_at_most=60)
def reindex(ctx: Context) -> None: ...
