"""Version 3: what a checked undo keeps, how a lane has worked, roles, tenants, turns, the
options of jobs, pruning by age, and which oldest Corral may use the tables.
"""

import collections
import itertools
import json
from collections.abc import Iterator

from sqlalchemy import BigInteger, Boolean, Column, Double, Integer, LargeBinary, Text, text

from corral.store.migrations.builder import Begin, Builder, counter, moment, part, required, run_id

ALTERS = (
    *("runs", "pages", "outbox", "events", "lanes", "old_values"),
    *("limits", "permits", "workers", "version"),
)
_INDEXES = (
    ("runs", "runs_tenant", "tenant, seq", "context IS NOT NULL"),
    ("runs", "runs_expiring", "expires_at", "expires_at IS NOT NULL"),
    ("runs", "runs_served", "served_by", "served_by IS NOT NULL"),
    ("runs", "runs_finished", "finished_at, seq", "finished_at IS NOT NULL"),
    ("events", "events_tenant", "tenant, seq", "tenant IS NOT NULL"),
    ("outbox", "outbox_overflow", "overflow, tenant, seq", "overflow IS NOT NULL"),
    *(
        ("outbox", name, "share, tenant, due, seq", f"reason {test} 'timer' AND overflow IS NULL")
        for name, test in (("outbox_due_turns", "<>"), ("outbox_timer_turns", "="))
    ),
    ("permits", "permits_line", "state, name, level, task, round, seq", ""),
    ("permits", "permits_rounds", "tenant, task, level, name, round", ""),
)
_ROWS = 5000


def upgrade(build: Builder) -> None:
    _extend_undo(build)
    build.add_columns("lanes", Column("gaps", Text), Column("exactness", Text), Column("way", Text))
    _add_roles(build)
    build.add_columns("workers", Column("calls", Text))
    _add_tenants(build)
    _add_turns(build)
    _add_turns_at_limits(build)
    _add_options_of_jobs(build)
    _add_files(build)
    build.add_columns("workers", Column("keep", Double))
    build.add_columns("version", Column("oldest", Integer), Column("is_finished", Boolean))
    _adopt_runs_in_flight(build)
    if build.db.name == "postgresql":  # It comes last, so that the rows from before have no role.
        _stamp_roles(build)


def afterwards(begin: Begin) -> None:
    """The indexes come first: starts wait for those, and filling in would double a table's size."""
    for index in _INDEXES:
        with begin() as build:
            build.add_index(*index)
    _fill_in_shares(begin)
    _fill_in_rounds(begin)


def _extend_undo(build: Builder) -> None:
    build.add_columns("old_values", counter("bytes"), Column("added", Text))
    build.table("left_rows", run_id(), Column("digest", Text, primary_key=True), part("position"))
    key = run_id(), part("digest"), part("seq"), Column("table_id", Text, primary_key=True)
    build.table("row_index", *key, required("digests", LargeBinary))


def _add_roles(build: Builder) -> None:
    optional = (Column(name, Text) for name in ("previewed", "stage", "login", "role"))
    build.table("authors", run_id(), required("terms"), *optional)
    build.add_columns("old_values", Column("role", Text))
    build.add_columns("pages", Column("role", Text))
    build.add_columns("workers", Column("login", Text), Column("role", Text))


def _add_tenants(build: Builder) -> None:
    build.add_columns("runs", Column("tenant", Text))
    build.add_columns("events", Column("tenant", Text))
    tenant, task = (Column(name, Text, primary_key=True) for name in ("tenant", "task"))
    build.table("tenant_tallies", tenant, part("minute"), task, counter("done"), counter("failed"))


def _add_turns(build: Builder) -> None:
    build.add_columns("runs", counter("priority"))
    build.add_columns("outbox", _text("share"), _text("tenant"))
    build.sql(f"DROP INDEX {build.name('outbox_overflow')}")


def _add_turns_at_limits(build: Builder) -> None:
    build.add_columns("limits", Column("turns", Text))
    build.add_columns("permits", counter("level"), _text("tenant"), counter("round"))
    build.sql(f"DROP INDEX {build.name('permits_line')}")


def _add_options_of_jobs(build: Builder) -> None:
    build.add_columns("runs", Column("expires_at", moment), Column("debounce_until", moment))
    build.add_columns("runs", Column("served_by", Text))
    build.add_columns("workers", Column("groups", Text))
    build.table("progress", run_id(), counter("epoch"), counter("call"), required("content"))


def _add_files(build: Builder) -> None:
    by_digest = build.index("files_digest", "digest", where="digest IS NOT NULL")
    content = required("content", LargeBinary)
    build.table("files", run_id(), part("part"), Column("digest", Text), content, by_digest)
    build.table(
        "uploads",
        Column("id", Text, primary_key=True),
        part("part"),
        *(Column(name, Text) for name in ("person", "tenant", "task", "name")),
        Column("at", moment),
        Column("size", BigInteger),
        Column("content", LargeBinary),
    )


def _ranges(begin: Begin, table: str) -> Iterator[dict[str, int]]:
    """Cuts the table's present rows into ranges of `seq`, from after `low` up to `high`."""
    with begin() as build:
        name, low = build.name(table), 0
        last = build.sql(f"SELECT max(seq) FROM {name}").scalar() or 0
    while low < last:
        with begin() as build:
            query = f"SELECT seq FROM {name} WHERE seq > :low ORDER BY seq LIMIT 1 OFFSET {_ROWS}"
            high = min(build.sql(query, low=low).scalar() or last, last)
        yield {"low": low, "high": high}
        low = high


def _fill_in_shares(begin: Begin) -> None:
    for some in _ranges(begin, "outbox"):
        with begin() as build:
            find = "strpos" if build.db.name == "postgresql" else "instr"
            group = f"substr(workflow, 1, {find}(workflow || '/', '/') - 1)"
            unset = "seq > :low AND seq <= :high AND share = ''"
            build.sql(f"UPDATE {build.name('outbox')} SET share = {group} WHERE {unset}", **some)


def _fill_in_rounds(begin: Begin) -> None:
    """Numbers each task's calls at each limit, in their order."""
    rounds: dict[tuple[str, str], Iterator[int]] = collections.defaultdict(
        lambda: itertools.count(1)
    )
    for some in _ranges(begin, "permits"):
        with begin() as build:
            permits = build.name("permits")
            query = f"SELECT seq, name, task FROM {permits} WHERE seq > :low AND seq <= :high"
            found = build.sql(f"{query} ORDER BY seq", **some).all()
            if rows := [
                {"seq": seq, "round": next(rounds[name, task])} for seq, name, task in found
            ]:
                update = text(f"UPDATE {permits} SET round = :round WHERE seq = :seq")
                build.connection.execute(update, rows)


def _text(name: str) -> Column[str]:
    return Column(name, Text, nullable=False, server_default=text("''"))


def _adopt_runs_in_flight(build: Builder) -> None:
    """Nobody knows who started them, so any worker may go on with them, as before."""
    found = build.sql(
        f"SELECT id, task, args, context, options, total FROM {build.name('runs')} "
        "WHERE task IN ('corral.modify', 'corral.delete', 'corral.copy') "
        # The `|| ''` and the condition on the queue keep the planner on the index of tasks.
        "AND queue IS NULL AND status || '' <> 'complete'"
    )
    insert = f"INSERT INTO {build.name('authors')} (run_id, terms, stage) VALUES (:id, :terms, :at)"
    for run in found.all():
        options = json.loads(run.options)
        fixed = [options.get(name) or False for name in ("dry_run", "undoable")]
        terms = json.dumps([run.task, run.args, run.context, *fixed])
        build.sql(insert, id=run.id, terms=terms, at=None if run.total is None else "listed")


def _stamp_roles(build: Builder) -> None:
    role = "NEW.role = current_user;"
    for name, body in (("stamp_role", role), ("stamp_login", f"{role} NEW.login = session_user;")):
        build.sql(
            f"CREATE FUNCTION {build.name(name)}() RETURNS trigger LANGUAGE plpgsql "
            f"AS $$ BEGIN {body} RETURN NEW; END $$"
        )
    for table, update, function in (
        ("authors", "UPDATE", "stamp_login"),
        ("pages", "UPDATE", "stamp_role"),
        ("old_values", "UPDATE OF seq, run_id, shapes, content, role", "stamp_role"),
    ):
        build.sql(
            f"CREATE TRIGGER stamp BEFORE INSERT OR {update} ON {build.name(table)} "
            f"FOR EACH ROW EXECUTE FUNCTION {build.name(function)}()"
        )
