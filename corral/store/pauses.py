"""Lists the pauses of lines and queues. They are stored by name, whether or not a job waits."""

from collections import Counter
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, Select, exists, func, or_, select

from corral.db.database import Database
from corral.model import naming
from corral.model.text import digest
from corral.store import holds, lines, outbox


@dataclass(frozen=True)
class Pause:
    target: str
    queue: str
    tenant: str | None
    key: str | None
    is_exact: bool
    """If not, the line has no stored job, and its key and tenant are as its name spells them."""
    detail: str | None

    @property
    def line(self) -> str | None:
        """The name of its workflow, unless a whole queue is paused."""
        return self.target.removeprefix(holds.LINE) if self.target.startswith(holds.LINE) else None


@dataclass(frozen=True)
class Blocking:
    queue: str
    is_whole: bool
    lines: int


def _targets(db: Database, prefix: str, tenant: str | None) -> Select[str]:
    """The holds are shared by all tenants, so this is where one tenant's are picked out."""
    target = db.tables.holds.c.target
    query = select(target).where(db.tables.holds.c.reason == holds.PAUSED, _begins(target, prefix))
    if tenant and prefix == holds.LINE:
        its = naming.divided("", tenant).removesuffix("~")
        return query.where(func.replace(target, its, "") != target)
    if tenant:  # A queue's name has no slash, though a tenant's may.
        queue = func.substr(target, 1, func.length(target) - len(tenant) - 1)
        is_its = (target == queue.concat(f"/{tenant}")) & ~queue.contains("/")
        return query.where(or_(~target.contains("/"), is_its))
    return query


def _begins(text: ColumnElement[str], start: str) -> ColumnElement[bool]:
    """SQLite's LIKE would ignore the letters' case."""
    return func.substr(text, 1, len(start)) == start


def queue_of(target: str) -> str:
    return naming.group_of(target.partition(" ")[2])


def _lines_with_jobs(db: Database, tenant: str | None) -> Select[str]:
    runs, line = db.tables.runs, func.substr(db.tables.holds.c.target, len(holds.LINE) + 1)
    has_jobs = exists().where(runs.c.workflow == line, runs.c.stage.is_not(None))
    return _targets(db, holds.LINE, tenant).where(has_jobs)


def _queues_with_jobs(db: Database, connection: Connection, tenant: str | None) -> list[str]:
    runs, found = db.tables.runs, []
    for target in connection.scalars(_targets(db, holds.QUEUE, tenant)).all():
        queue, _, whose = target.removeprefix(holds.QUEUE).partition("/")
        jobs = select(runs.c.seq).where(runs.c.status == "pending", runs.c.queue == queue)
        if connection.scalar((jobs.where(runs.c.tenant == whose) if whose else jobs).limit(1)):
            found.append(target)
    return found


def blocking(db: Database, connection: Connection, tenant: str | None) -> list[Blocking]:
    """The queues in which jobs wait behind a pause."""
    whole = set(map(queue_of, _queues_with_jobs(db, connection, tenant)))
    counts = Counter(map(queue_of, connection.scalars(_lines_with_jobs(db, tenant))))
    return [Blocking(each, each in whole, counts[each]) for each in sorted({*whole, *counts})]


def matching(
    db: Database,
    connection: Connection,
    tenant: str | None,
    queue: str | None = None,
    key: str | None = None,
    with_jobs: bool = False,
) -> list[str]:
    """The targets, with whole queues first. With a `key`, the pauses that would hold its line."""
    if with_jobs:
        whole, some = _queues_with_jobs(db, connection, tenant), _lines_with_jobs(db, tenant)
    else:
        whole = list(connection.scalars(_targets(db, holds.QUEUE, tenant)))
        some = _targets(db, holds.LINE, tenant)
    if key is not None:
        some = some.where(db.tables.holds.c.target.endswith(f"~{digest(key)}"))
    found = sorted(whole) + sorted(connection.scalars(some))
    return [target for target in found if queue in (None, queue_of(target))]


def described(db: Database, connection: Connection, targets: list[str]) -> list[Pause]:
    """It reads a job of each line, so give it a page of targets."""
    table = db.tables.holds
    query = select(table.c.target, table.c.detail).filter_by(reason=holds.PAUSED)
    details = {
        row[0]: row[1] for row in connection.execute(query.where(table.c.target.in_(targets)))
    }
    return [
        Pause(target, queue_of(target), *_whose(db, connection, target), details[target])
        for target in targets
        if target in details
    ]


def _whose(
    db: Database, connection: Connection, target: str
) -> tuple[str | None, str | None, bool]:
    if target.startswith(holds.QUEUE):
        return target.partition("/")[2] or None, None, True
    runs, line = db.tables.runs, target.removeprefix(holds.LINE)
    spelled, _, key_digest = naming.undivided(line).partition("/")[2].rpartition("~")
    jobs = select(runs.c.tenant, runs.c["key"]).where(runs.c.workflow == line).limit(1)
    stored = runs.c.key_digest == key_digest if key_digest else runs.c.stage.is_not(None)
    if job := connection.execute(jobs.where(stored)).first():
        return job[0] or None, job[1], True
    tenant = naming.tenant_of(line)
    is_exact = "+" not in tenant and (not key_digest or digest(spelled) == key_digest)
    return tenant or None, spelled if key_digest else None, is_exact


def lift_from_line(db: Database, connection: Connection, line: str) -> None:
    """Resumes a line that is known only by its name."""
    holds.lift(db, connection, holds.LINE + line)
    waiting = lines.live_workflows(db, connection, workflow=line)
    outbox.add(db, connection, [outbox.row(*each) for each in waiting])
