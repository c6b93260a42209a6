"""Times the diff of runs that change 1,000,000 rows, and measures the download's memory.

python -m benchmarks.diff URL_OF_AN_EMPTY_DATABASE [ROWS]
"""

import multiprocessing
import random
import re
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from decimal import Decimal
from pathlib import Path
from typing import Any

import anyio
from sqlalchemy import Numeric, Update, create_engine, select, text, update
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column
from starlette.testclient import TestClient

from corral import App, Context
from corral.web import dashboard

LIMIT_SECONDS = 1.0


class Base(DeclarativeBase): ...


class Product(Base):
    __tablename__ = "product"
    id: Mapped[int] = mapped_column(primary_key=True)
    sku: Mapped[str] = mapped_column(unique=True)
    name: Mapped[str]
    price: Mapped[Decimal] = mapped_column(Numeric(10, 2))


app = App()
site = dashboard(app, authorize=lambda *_: "benchmark")


@app.statement(undoable=True)
def reprice() -> Update:
    return update(Product).values(price=Product.price + 1)


@app.bulk(over=select(Product), database_only=True, undoable=True)
def reprice_each(ctx: Context, product: Product) -> None:
    product.price += 1


def fill(url: str, rows: int) -> None:
    engine = create_engine(url)
    Base.metadata.create_all(engine)
    series = f"SELECT 1 UNION ALL SELECT n + 1 FROM series WHERE n < {rows}"
    values = "SELECT n, 'SKU-' || n, 'Product ' || n, 10 FROM series"
    with engine.begin() as connection:
        connection.execute(
            text(f"INSERT INTO product WITH RECURSIVE series(n) AS ({series}) {values}")
        )
        connection.execute(text("ANALYZE product"))


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    began, result = time.perf_counter(), work()
    return time.perf_counter() - began, result


def peak() -> int:
    """The process's largest resident size so far, in MB. It needs Linux."""
    found = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(found[1]) // 1024 if found else 0


def download(url: str, run_id: str) -> tuple[int, float, int]:
    """In a new process. Gives the lines, the seconds, and by how many MB the peak has grown."""
    app.bind(url)
    TestClient(site).get("/tasks")
    lines, before, began = 0, peak(), time.perf_counter()

    async def send(message: Any) -> None:  # The test client would keep the whole body.
        nonlocal lines
        lines += message.get("body", b"").count(b"\n")

    scope = {"type": "http", "method": "GET", "path": f"/runs/{run_id}/diff.csv"}
    anyio.run(site, {**scope, "headers": [], "query_string": b""}, anyio.sleep_forever, send)
    return lines, time.perf_counter() - began, peak() - before


def measure(url: str, name: str, run: Any, seconds: float, rows: int) -> float:
    browser, page = TestClient(site), f"/runs/{run.id}/diff"
    by_key, by_sku = [], []
    for key in random.Random(1).sample(range(1, rows + 1), 5):
        took, found = timed(lambda key=key: list(run.diff(table="product", key=key)))
        by_key.append(took)
        took, html = timed(lambda key=key: browser.get(page, params={"find": f"SKU-{key}"}).text)
        by_sku.append(took)
        assert [each.key for each in found] == [key] and f"Product {key} " in html
    first, _ = timed(lambda: browser.get(page).raise_for_status())
    sums, html = timed(lambda: browser.get(page, params={"sums": 1}).text)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        lines, downloading, grown = pool.submit(download, url, run.id).result()
    assert lines == rows + 1 and f"{rows:,} changed" in html
    times = (f"{each:.2f} s" for each in (max(by_key), max(by_sku), first))
    longer = (f"{each:.0f} s" for each in (sums, downloading))
    print(f"| {name} | {seconds:.0f} s", *times, *longer, f"{grown} MB |", sep=" | ", flush=True)
    return max(*by_key, *by_sku)


def main(url: str, rows: str = "1000000") -> int:
    fill(url, int(rows))
    app.bind(url)
    tasks = {
        "statement, preview": reprice.using(dry_run=True, undoable=False),
        "statement, undoable": reprice,
        "handler, preview": reprice_each.using(dry_run=True, undoable=False),
        "handler, undoable": reprice_each,
    }
    print("| Run | Took | By key | By SKU | First page | Sums | Download | Its memory |")
    print("|---" * 8 + "|")
    slowest = 0.0
    for name, task in tasks.items():
        with app.worker(local=True):
            seconds, _ = timed((run := task.start()).result)
        slowest = max(slowest, measure(url, name, run, seconds, int(rows)))
    return int(slowest > LIMIT_SECONDS)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
