"""`python -m tests.released.record NAME` records this version, once, into a new folder."""

import contextlib
import gzip
import io
import json
import re
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

from corral import File
from corral.ops import starting
from corral.ops.audit import Actor
from corral.runtime.connect import Server
from corral.testing.kit import Kit
from tests.released import tasks, tenanted
from tests.servers import Postgres, Temporal
from tests.shop import Base, open_accounts
from tests.support import histories, until, with_temporal, workflow_of
from tests.tenancy import acting_for


def leave_in_flight(kit, server):
    open_accounts(kit, 6)
    done = tasks.note.using(dedupe_key="once").start("done")
    kit.run(tasks.sign.using(over=["x", "y"], context={"tenant": "acme"}))
    kit.run(tasks.close_all)
    booking = tasks.book.start()
    until(lambda: "the run" in (booking.info().waiting_for or ""))
    tasks.yearly.pause()
    tasks.note.using(after=tasks.DECADE).start("later")
    steered = tasks.note.using(after=tasks.DECADE).start("cancelled")
    bulk = tasks.add.start(amount=5)
    tasks.spell.using(over=["one", "two", "three"]).start()
    chain = tasks.step.start(1)
    tasks.approve.start().send("second", "early")
    kit.finish(done)
    kit.run(tasks.post, "a/b", 1)
    for number in (2, 3):
        tasks.post.start("a/b", number)
    until(lambda: chain.info().iterations == 2)
    kit.settle()
    bulk.pause()

    async def steer(client):
        handle = client.get_workflow_handle(workflow_of(kit.app, steered))
        await handle.signal("pause")
        await handle.cancel()
        with contextlib.suppress(Exception):
            await handle.result()

    until(lambda: any(steered.id in each.workflow_id for each in histories(server, kit.app)))
    with_temporal(server, steer)
    kit.settle()


def leave_tenants_in_flight(kit, server):
    open_accounts(kit, 3)
    with acting_for("acme", tenanted.tenant):
        kit.run(tenanted.greet, "hello")
        tenanted.greet.using(after=tasks.DECADE).start("later")
        tenanted.search.pause("a")
        tenanted.reindex.start_many({"key": "a", "number": number} for number in (1, 2))
        rows = File(io.BytesIO(b"account,amount\n1,5\n2,many\n"), name="credits.csv")
        kit.finish(tenanted.credit.using(over=rows).start(), "failed")
        starting.start(kit.app, Actor("ana", "dashboard"), tenanted.close, {})
    with acting_for("bolt", tenanted.tenant):
        kit.run(tenanted.reindex, "a", 3)
    kit.settle()


def without_paths(dump):
    return re.sub(r'File "[^"]*/', 'File "', dump)


def record_tables(app, fill, folder, scratch, server):
    """Writes a dump of each database, and gives the histories."""
    with Postgres() as postgres:
        for url in (f"sqlite:///{scratch}/{folder.name}shop.db", postgres.url()):
            with contextlib.closing(Kit(app, Base.metadata, url, lambda: server)) as kit:
                fill(kit, server)
                recorded = histories(server, kit.app)
        dump = [Postgres.binaries() / "pg_dump", "--inserts", "--no-owner", "--no-privileges"]
        said = subprocess.check_output([*dump, postgres.url().replace("+psycopg", "")], text=True)
    with contextlib.closing(sqlite3.connect(scratch / f"{folder.name}shop.db")) as file:
        (folder / "sqlite.sql").write_text(without_paths("\n".join(file.iterdump())) + "\n")
    statements = re.sub(r"(?m)^(--|\\|SET |SELECT pg_catalog.set_config).*\n|^\n", "", said)
    (folder / "postgresql.sql").write_text(without_paths(statements))
    return recorded


def record(folder, scratch, server):
    (folder / "tenanted").mkdir()
    recorded = [
        *record_tables(tasks.app, leave_in_flight, folder, scratch, server),
        *record_tables(tenanted.app, leave_tenants_in_flight, folder / "tenanted", scratch, server),
    ]
    as_json = json.dumps([(each.workflow_id, each.to_json_dict()) for each in recorded])
    as_json = re.sub(r'"stackTrace": "(\\.|[^"\\])*"', '"stackTrace": ""', as_json)
    (folder / "histories.json.gz").write_bytes(gzip.compress(as_json.encode(), mtime=0))


if __name__ == "__main__":
    tasks.recording = True
    (target := Path(__file__).with_name(sys.argv[1])).mkdir()
    with tempfile.TemporaryDirectory() as name, Temporal(Path(name)) as temporal:
        options = {"target_host": temporal.address, "identity": "recorder"}
        record(target, Path(name), Server(options, None))
