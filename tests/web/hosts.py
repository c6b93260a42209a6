"""A host application, whose middleware sets the tenant of each request."""

import contextlib

from starlette.testclient import TestClient

from corral.web import dashboard

OURS = {"Sec-Fetch-Site": "same-origin"}


@contextlib.contextmanager
def acting_for(variable, tenant):
    token = variable.set(tenant)
    try:
        yield
    finally:
        variable.reset(token)


def hosted(app, tenant, authorize=lambda request, action, task: "Ada"):
    """A browser whose requests have `tenant`, which may be None."""
    site = dashboard(app, authorize=authorize)

    async def host(scope, receive, send):
        with acting_for(app.registry.tenant, tenant):
            await site(scope, receive, send)

    return TestClient(host, headers=OURS, follow_redirects=False)
