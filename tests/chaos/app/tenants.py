"""The tenants. They all use the same queue keys and dedupe keys."""

import contextlib
from contextvars import ContextVar

TENANTS = ("acme", "bolt", "Café & Co")
"""The last can't stand in a workflow's name as it is."""
PROBING = TENANTS[0]
PRIORITIES = ("high", "normal", "low")

tenant = ContextVar("tenant")


def present():
    return tenant.get("")


@contextlib.contextmanager
def acting_for(name):
    token = tenant.set(name)
    try:
        yield
    finally:
        tenant.reset(token)
