"""Which tenant the calling code acts for, and which one a run is started for."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator
from contextvars import ContextVar

from corral.model import limits
from corral.model.errors import InvalidInput
from corral.model.text import printable, shorten
from corral.tasks.definition import Definition
from corral.tasks.registry import Registry

_chosen: ContextVar[str | None] = ContextVar("corral_tenant", default=None)


def text(value: object) -> str:
    """The text that names a tenant, by which 7 and "7" are one."""
    is_plain = isinstance(value, str | int) and not isinstance(value, bool)
    name = str(json.loads(json.dumps(value))) if is_plain else ""  # An enum stands as its value.
    is_printable = printable(name) == name and "\n" not in name and "\t" not in name
    if not (is_printable and 0 < len(name) <= limits.TENANT_CHARACTERS):
        raise InvalidInput(
            f"A tenant must be a whole number, or 1 to {limits.TENANT_CHARACTERS} printable "
            f"characters, not {shorten(repr(value), 80)}. In the variable, put a UUID as "
            "text, an object as its id, and None where there is no tenant."
        )
    return name


def current(registry: Registry) -> str | None:
    """The tenant to whose runs the calling code is confined, if any."""
    if chosen := _chosen.get():
        return chosen
    with contextlib.suppress(LookupError):
        if registry.tenant and (value := registry.tenant.get()) is not None:
            return text(value)
    return None


@contextlib.contextmanager
def chosen(registry: Registry, tenant: str | None) -> Iterator[None]:
    """Confines the block to the runs of a tenant that a person has named, if they have.

    It needs none of the app's code, and starts are not affected. Code that is confined already
    stays so.
    """
    token = _chosen.set(current(registry) or (text(tenant) if tenant else None))
    try:
        yield
    finally:
        _chosen.reset(token)


def carried(registry: Registry, context: str | None) -> str | None:
    """The `tenant` for the row of a run with these carried values."""
    if registry.tenant is None:
        return None
    value = json.loads(context or "{}").get(registry.tenant.name)
    return "" if value is None else text(value)


def of_earlier(registry: Registry, context: str | None) -> str:
    """As `carried`, for a run from before the app had tenants, whose value nobody has checked."""
    try:
        return carried(registry, context) or ""
    except InvalidInput:
        return ""


def of_start(registry: Registry, definition: Definition, context: str | None) -> str | None:
    """As `carried`, but it refuses a start that lacks the tenant which its task needs."""
    tenant = carried(registry, context)
    if registry.tenant and not tenant and definition.options.get("needs_tenant", True):
        name = registry.tenant.name
        raise InvalidInput(
            f"{definition.name} needs a tenant, and the variable {name} is not set. Set it, or "
            f'give it with using(context={{"{name}": ...}}) or --tenant. If the task works for no '
            "one tenant, define it with needs_tenant=False."
        )
    return tenant
