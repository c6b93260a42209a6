"""What the tests of steering from Temporal's side share."""

from concurrent.futures import ThreadPoolExecutor

from sqlalchemy import select
from temporalio.api.sdk.v1 import WorkflowMetadata
from temporalio.service import RPCError

from corral import Flow
from tests.shop import Account
from tests.support import until, with_temporal, workflow_of

KINDS = ["action", "bulk", "chain", "flow", "job"]


class Handle:
    """The latest execution of a run's workflow, or of one of its lanes."""

    def __init__(self, server, app, run, lane=None):
        self._server = server
        self.id = workflow_of(app, run).replace("@", f"/lane-{lane}@" if lane else "@")

    def call(self, method, *args, **options):
        def use(client):
            return getattr(client.get_workflow_handle(self.id), method)(*args, **options)

        with ThreadPoolExecutor(1) as thread:  # Playwright has an event loop in this one.
            return thread.submit(with_temporal, self._server, use).result()

    def status(self):
        try:
            return self.call("describe").status.name
        except RPCError:
            return None

    def await_status(self, status):
        until(lambda: self.status() == status)
        return self

    def execution(self):
        return self.call("describe").run_id

    def details(self):
        """As the UI's page fetches them."""
        query = "__temporal_workflow_metadata"
        return self.call("query", query, result_type=WorkflowMetadata).current_details

    def await_details(self, words):
        until(lambda: self.status() and words in self.details())


def task_of(app, kind, gate):
    """A task of any kind that adds 1 to account 1, and holds at `gate` on the way."""

    def add(ctx, account=None):
        ctx.session.get_one(Account, 1).balance += 1
        gate.hold()

    action = app.action(add)

    async def flow(flow: Flow):
        await flow.call(action)

    if kind in ("action", "flow"):
        return action if kind == "action" else app.flow(flow)
    decorators = {"bulk": app.bulk(over=select(Account), name=kind), "chain": app.chain(name=kind)}
    return decorators.get(kind, app.queue("jobs").task(name=kind))(add)
