"""Prunes runs by age, or erases those of a filter together with their workflows' histories."""

import asyncio
import functools
from dataclasses import dataclass

from corral.api.app import App
from corral.model.errors import InvalidInput, Unavailable
from corral.store import adoption, erasing, identities, pruning, schema
from corral.store.erasing import Erasure
from corral.store.pruning import Pruning
from corral.tasks import tenants

_OPEN = "its line's workflow is still open, so repeat this once a worker has ended that"


@dataclass
class Outcome:
    runs: int
    left: dict[str, int]
    """The runs that match and stay, by why."""
    unadopted: int
    """The runs that have not been given their tenant yet, and so may be that of the filter."""
    histories: int | None = None
    """The executions deleted from Temporal, if it was asked."""


def forecast(app: App, wanted: Pruning) -> Outcome:
    """It changes nothing, and does not ask Temporal."""
    with app.reading(app.binding.db) as (db, connection):
        left = wanted.tally(db, connection)
        has_tenant = wanted.which and wanted.which.tenant
        return Outcome(
            left.pop("", 0), left, erasing.unadopted(db, connection) if has_tenant else 0
        )


def prune(app: App, wanted: Pruning, *, histories: bool, local: bool) -> Outcome:
    """Only the filter confines it, so a caller who acts for one tenant must name that in it."""
    db, registry, deleted = app.binding.db, app.registry, None
    schema.finish(db)  # It needs the indexes.
    if (which := wanted.which) is None:
        removed = pruning.prune(db, wanted)
        return Outcome(removed, forecast(app, wanted).left, 0)
    if which.tenant and registry.tenant:
        while adoption.adopt_some(db, functools.partial(tenants.of_earlier, registry)):
            pass
    erasure = Erasure(db, wanted, which)
    if histories:
        deleted = _delete_histories(app, erasure, local)
    erasure.remove_wakes(has_workflows=not histories)
    if erasure.is_whole:
        erasure.remove_lines()
    removed = pruning.prune(db, wanted, erasure.spared)
    if erasure.is_whole and which.tenant and which.key is None:
        erasing.remove_tenant(db, which.tenant, which.queue, registry.queues)
    rest = forecast(app, wanted)
    left = rest.left | ({_OPEN: rest.runs} if erasure.spared and rest.runs else {})
    return Outcome(removed, left, rest.unadopted, deleted)


def _delete_histories(app: App, erasure: Erasure, local: bool) -> int:
    from temporalio.service import RPCError  # Temporal is slow to import.

    from corral.runtime.connect import Server, located
    from corral.runtime.histories import Histories

    db = app.binding.db

    async def delete(server: Server, identity: str) -> int:
        histories = Histories(await server.connect(), identity, erasure)
        for prefix in prefixes:
            await histories.delete(prefix)
        return histories.deleted

    if not (prefixes := erasure.prefixes()):
        return 0
    try:
        with located(db, local) as server:
            return asyncio.run(delete(server, identities.current(db)))
    except (Unavailable, InvalidInput, RPCError) as error:
        raise Unavailable(
            "No run was removed, since the workflows' histories must go first. "
            f"{str(error).rstrip('.')}. Repeat this once that is mended, or add --keep-histories."
        ) from None
