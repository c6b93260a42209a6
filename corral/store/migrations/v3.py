"""Version 3: what a checked undo keeps, how a lane has worked, roles, tenants, turns, and the
options of jobs.
"""

import json

from sqlalchemy import Column, Text, text

from corral.store.migrations.builder import Builder, counter, moment, part, required, run_id


def upgrade(build: Builder) -> None:
    _extend_undo(build)
    build.add_columns("lanes", Column("gaps", Text), Column("exactness", Text), Column("way", Text))
    _add_roles(build)
    build.add_columns("workers", Column("calls", Text))
    _add_tenants(build)
    _add_turns(build)
    _add_turns_at_limits(build)
    _add_options_of_jobs(build)
    _adopt_runs_in_flight(build)
    if build.db.name == "postgresql":  # It comes last, so that the rows from before have no role.
        _stamp_roles(build)


def _extend_undo(build: Builder) -> None:
    build.add_columns("old_values", counter("bytes"), Column("added", Text))
    build.table("left_rows", run_id(), Column("digest", Text, primary_key=True), part("position"))


def _add_roles(build: Builder) -> None:
    optional = (Column(name, Text) for name in ("previewed", "stage", "login", "role"))
    build.table("authors", run_id(), required("terms"), *optional)
    build.add_columns("old_values", Column("role", Text))
    build.add_columns("pages", Column("role", Text))
    build.add_columns("workers", Column("login", Text), Column("role", Text))


def _add_tenants(build: Builder) -> None:
    build.add_columns("runs", Column("tenant", Text))
    build.add_index("runs", "runs_tenant", "tenant, seq", "context IS NOT NULL")
    build.add_columns("events", Column("tenant", Text))
    build.add_index("events", "events_tenant", "tenant, seq", "tenant IS NOT NULL")
    tenant, task = (Column(name, Text, primary_key=True) for name in ("tenant", "task"))
    build.table("tenant_tallies", tenant, part("minute"), task, counter("done"), counter("failed"))


def _add_turns(build: Builder) -> None:
    build.add_columns("runs", counter("priority"))
    build.add_columns("outbox", _text("share"), _text("tenant"))
    find = "strpos" if build.db.name == "postgresql" else "instr"
    group = f"substr(workflow, 1, {find}(workflow || '/', '/') - 1)"
    build.sql(f"UPDATE {build.name('outbox')} SET share = {group}")
    build.sql(f"DROP INDEX {build.name('outbox_overflow')}")
    build.add_index("outbox", "outbox_overflow", "overflow, tenant, seq", "overflow IS NOT NULL")
    for name, test in (("outbox_due_turns", "<>"), ("outbox_timer_turns", "=")):
        where = f"reason {test} 'timer' AND overflow IS NULL"
        build.add_index("outbox", name, "share, tenant, due, seq", where)


def _add_turns_at_limits(build: Builder) -> None:
    build.add_columns("limits", Column("turns", Text))
    build.add_columns("permits", counter("level"), _text("tenant"), counter("round"))
    permits = build.name("permits")
    build.sql(
        f"UPDATE {permits} AS old SET round = new.round FROM (SELECT seq, row_number() OVER "
        f"(PARTITION BY name, task ORDER BY seq) AS round FROM {permits}) AS new "
        "WHERE old.seq = new.seq"
    )
    build.sql(f"DROP INDEX {build.name('permits_line')}")
    build.add_index("permits", "permits_line", "state, name, level, task, round, seq")
    build.add_index("permits", "permits_rounds", "tenant, task, level, name, round")


def _add_options_of_jobs(build: Builder) -> None:
    build.add_columns("runs", Column("expires_at", moment), Column("debounce_until", moment))
    build.add_columns("runs", Column("served_by", Text))
    build.add_index("runs", "runs_expiring", "expires_at", "expires_at IS NOT NULL")
    build.add_columns("workers", Column("groups", Text))
    build.table("progress", run_id(), counter("epoch"), counter("call"), required("content"))


def _text(name: str) -> Column[str]:
    return Column(name, Text, nullable=False, server_default=text("''"))


def _adopt_runs_in_flight(build: Builder) -> None:
    """Nobody knows who started them, so any worker may go on with them, as before."""
    found = build.sql(
        f"SELECT id, task, args, context, options, total FROM {build.name('runs')} "
        "WHERE task IN ('corral.modify', 'corral.delete', 'corral.copy') AND status <> 'complete'"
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
