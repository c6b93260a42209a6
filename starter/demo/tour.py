"""Starts each of the shop's tasks on a scratch database, and checks what it did."""

from __future__ import annotations

import os
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import typer
from sqlalchemy import Engine, create_engine, insert, text

from corral.api.run import Run
from corral.ops.words import span
from corral.starter import progress
from corral.starter.common import say
from corral.starter.running import own_workers


@dataclass
class _Tour:
    engine: Engine
    tend: Callable[[], bool]
    faults: int = 0

    def step(
        self, title: str, start: Callable[[], list[Run[Any]]], query: str, *right: object
    ) -> None:
        began = time.monotonic()
        ended = {progress.follow(run, self.tend).status.value for run in start()}
        took = time.monotonic() - began
        with self.engine.connect() as connection:
            found = tuple(connection.execute(text(query)).one())
        fault = found != right or ended != {"complete"}
        self.faults += fault
        verdict = f"WRONG: {ended} with {found}, not {right}" if fault else "checked"
        say(f"{title}: {span(took)}, {verdict}")


def demo(rows: Annotated[int, typer.Option(min=1, help="Products in the shop.")] = 100_000) -> None:
    """Run each kind of task on a scratch SQLite shop, through Temporal, and check the results."""
    from corral.starter.demo import shop  # it defines models, which other commands don't need

    with tempfile.TemporaryDirectory(prefix="corral-demo-") as folder:
        url = os.environ["CORRAL_DATABASE_URL"] = f"sqlite:///{folder}/shop.db"
        engine = create_engine(url)
        shop.Base.metadata.create_all(engine)
        with engine.begin() as connection:
            products = [{"id": n, "name": f"Product {n}", "price": n} for n in range(rows)]
            connection.execute(insert(shop.Product), products)
            connection.execute(insert(shop.Customer), [{"id": n} for n in range(7)])
        with own_workers(shop.app, shop.__name__) as tend:
            while not tend():
                time.sleep(0.05)
            tour = _Tour(engine, tend)
            _bulk(tour, shop, rows)
            _others(tour, shop)
    say("Some results were wrong." if tour.faults else "Every change landed exactly once.")
    raise typer.Exit(int(tour.faults > 0))


def _bulk(tour: _Tour, shop: Any, rows: int) -> None:
    raised = "SELECT count(*), sum(price = id + 10) FROM"
    mistake: list[Run[Any]] = []

    def give_away() -> list[Run[Any]]:
        mistake.append(shop.give_discount.start(percent=100))
        return mistake

    title = f"Bulk: a handler raises {rows:,} prices"
    tour.step(title, lambda: [shop.raise_price.start(cents=10)], f"{raised} product", rows, rows)
    title = "Statement: a discount of 100% where 10% was meant"
    tour.step(title, give_away, "SELECT max(price) FROM product", 0)
    title = "Undo: every price is back"
    tour.step(title, lambda: [mistake[0].undo()], f"{raised} product", rows, rows)
    title = f"Statement: copy {rows:,} rows"
    tour.step(title, lambda: [shop.archive.start()], f"{raised} archived", rows, rows)
    title = f"Statement: delete {rows:,} rows"
    tour.step(title, lambda: [shop.remove.start()], "SELECT count(*) FROM product", 0)


def _others(tour: _Tour, shop: Any) -> None:
    def jobs() -> list[Run[Any]]:
        return [
            shop.append_digit.start(key, digit) for digit in range(1, 10) for key in range(2, 7)
        ]

    def approved_refund() -> list[Run[Any]]:
        run = shop.refund.start(customer_id=1, cents=2500)
        while tour.tend() and run.info().waiting_for in (None, "its turn"):
            time.sleep(0.05)
        run.send("approved", True)
        return [run]

    tour.step(
        "Chain: 500 instalments, each scheduling the next",
        lambda: [shop.pay_off.start(customer_id=0, owed=50_000)],
        "SELECT balance FROM customer WHERE id = 0",
        50_000,
    )
    in_order = "SELECT count(*) FROM customer WHERE balance = 123456789"
    tour.step("Queue: 9 jobs in order for each of 5 customers", jobs, in_order, 5)
    paid = "SELECT refund, balance FROM customer WHERE id = 1"
    tour.step("Flow: a refund that waits for approval", approved_refund, paid, "paid", 2500)
