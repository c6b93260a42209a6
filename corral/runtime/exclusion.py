"""Notices that a newer Corral has changed the tables so that this worker must stop."""

import asyncio

from corral.db.database import Database
from corral.engine.threads import in_thread
from corral.engine.worker import log
from corral.model import timing
from corral.store import schema


async def until_excluded(db: Database) -> None:
    """It ends only by raising `Excluded`."""
    while True:
        await asyncio.sleep(timing.WORKER_BEAT)
        try:
            await in_thread(lambda: schema.check(db))
        except schema.Excluded as refusal:
            log.error("This worker takes no more work. %s", refusal)
            raise
        except Exception as error:  # The worker's sign of life reports an outage.
            log.debug("The tables' version can't be read: %s", db.scrub(str(error)))
