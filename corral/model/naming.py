"""The names of workflows. They are readable in Temporal's UI, and say whose work they do.

    export/6a17…                 one run of the task `export`
    export/tenant=acme/6a17…     the same, for a tenant
    wallet/9~51c0…               the line of the key 9 in the queue `wallet`
    wallet/tenant=acme/9~51c0…   a tenant's own line of that key
    mail, mail/tenant=acme/~     the lines of a queue that has no key

A line with no `tenant=` is called undivided. Only an app that has no tenants starts jobs in one.
"""

from __future__ import annotations

import re

from corral.model.text import digest

_TENANT = re.compile(r"/tenant=([^/]*)(?=/)")


def of_run(task: str, run_id: str, tenant: str | None) -> str:
    return f"{task}/tenant={_spelled(tenant)}/{run_id}" if tenant else f"{task}/{run_id}"


def of_line(queue: str, key: str | None, tenant: str | None = None) -> str:
    """It is distinct for every key and tenant. `tenant` is as in a run's row."""
    readable = re.sub(r"[^\w.@-]+", "_", (key or "")[:40], flags=re.ASCII)
    line = queue if key is None else f"{queue}/{readable}~{digest(key)}"
    return line if tenant is None else divided(line, tenant)


def divided(line: str, tenant: str) -> str:
    """The tenant's own line for the key of an undivided one."""
    queue, _, key = line.partition("/")
    return f"{queue}/tenant={_spelled(tenant)}/{key or '~'}"


def undivided(line: str) -> str:
    return _TENANT.sub("", line).removesuffix("/~")


def _spelled(tenant: str) -> str:
    plain = re.sub(r"[^\w.-]+", "_", tenant[:40], flags=re.ASCII)
    return plain if plain == tenant else f"{plain[:20]}+{digest(tenant)}"


def is_line(workflow: str) -> bool:
    return "/" not in workflow or "~" in workflow


def group_of(workflow: str) -> str:
    """The queue or the task that a workflow belongs to."""
    return workflow.partition("/")[0]


def tenant_of(workflow: str) -> str:
    """The tenant as the name spells it, which is empty if it has none."""
    found = _TENANT.search(workflow)
    return found[1] if found else ""
