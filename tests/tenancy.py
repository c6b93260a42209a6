"""The tenant and the user of the tests on tenants."""

import contextlib
from contextvars import ContextVar

tenant: ContextVar[object] = ContextVar("tenant")
user: ContextVar[str] = ContextVar("user")


@contextlib.contextmanager
def acting_for(name, variable=tenant):
    token = variable.set(name)
    try:
        yield
    finally:
        variable.reset(token)


def of(name, task):
    """The task, as it is started for a tenant."""
    return task.using(context={"tenant": name})
