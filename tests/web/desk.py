"""An app whose tasks need approval, one of each kind, and the steps of two people at its pages."""

import html
import re

from sqlalchemy import select, update

from corral import App, Context, Flow, Next
from corral.model.info import RunInfo
from tests.web.store import NewPrice, Product, region
from tests.web.test_security import client

app = App(carry=[region])
wallet = app.queue("wallet", key="customer")


def note(ctx, text):
    ctx.session.add(Product(id=100 + len(ctx.session.scalars(select(Product)).all()), name=text))


@app.action
def report(ctx: Context, info: RunInfo) -> None:
    note(ctx, f"report of {info.task}")


@app.bulk(
    over=select(Product).where(Product.price < 500),
    database_only=True,
    undoable=True,
    approval=True,
)
def raise_prices(ctx: Context, product: Product, by: int) -> None:
    """Raises the price of every cheap product."""
    product.price += by


@app.statement(undoable=True, approval=True)
def double_prices():
    return update(Product).where(Product.price < 500).values(price=Product.price * 2)


@app.bulk(database_only=True, approval=True)
def set_prices(ctx: Context, row: NewPrice) -> None:
    ctx.session.get_one(Product, row.product_id).price = row.price


@app.bulk(approval=True)
def mail_prices(ctx: Context, row: NewPrice) -> None:
    ctx.session.get_one(Product, row.product_id).name = "mailed"


def _no_list():
    raise LookupError("The supplier is gone")


@app.bulk(over=_no_list, database_only=True, approval=True)
def broken(ctx: Context, item: int) -> None: ...


@app.action(approval=True, on_finish=report, expires=3600)
def pay(ctx: Context, amount: int) -> None:
    note(ctx, f"paid {amount} in {region.get('no region')}")


@wallet.task(approval=True)
def credit(ctx: Context, customer: str, amount: int) -> None:
    note(ctx, f"credit {amount}")


@app.chain(approval=True, max_iterations=1)
def dun(ctx: Context, amount: int) -> Next:
    note(ctx, f"dunned {amount}")
    return dun.next(amount)


@app.flow(approval=True)
async def settle(flow: Flow, amount: int) -> None:
    await flow.call(pay, amount)


app.schedule(
    "yearly", raise_prices.using(context={"region": "north"}), cron="0 2 1 7 *", args={"by": 3}
)


def notes(kit):
    return kit.scalars("SELECT name FROM product WHERE id > 99 ORDER BY id")


def prices(kit):
    return kit.scalars("SELECT price FROM product WHERE id < 100 ORDER BY id")


class Person:
    """A browser without scripts, which sends a page's form with the state that the page names."""

    def __init__(self, kit, name, may=lambda action: True):
        self.kit, self.browser = kit, client(kit, lambda _, action, task: may(action) and name)

    def page(self, run):
        answer = self.browser.get(f"/runs/{run.id}")
        assert answer.status_code == 200
        return html.unescape(answer.text)

    def send(self, run, verb, page=None, **data):
        form = re.search(f'action="/runs/{run.id}/{verb}".*?</form>', page or self.page(run), re.S)
        state = form and re.search(r'name="shown" value="([^"]*)"', form[0])
        data |= {"shown": state[1]} if state else {}
        return self.browser.post(f"/runs/{run.id}/{verb}", data=data)

    def leads_to(self, answer):
        assert answer.status_code == 303, answer.text
        return self.kit.app.get_run(answer.headers["location"].rpartition("/")[2])

    def start(self, task, files=None, **arguments):
        data = {f"arg.{name}": str(value) for name, value in arguments.items()}
        return self.leads_to(self.browser.post(f"/tasks/{task.name}", data=data, files=files))

    def confirm(self, preview):
        self.kit.work()
        preview.wait(self.kit.patience)
        return self.leads_to(self.send(preview, "confirm"))

    def preview_undo(self, run, **data):
        return self.leads_to(self.browser.post(f"/runs/{run.id}/undo", data=data))

    def decide(self, run, verdict="approved", page=None, **data):
        return self.send(run, "decision", page, verdict=verdict, **data)
