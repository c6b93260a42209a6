"""Version 2: waits as data, an outbox with due times, and tables for the new features."""

from sqlalchemy import Boolean, Column, Integer, LargeBinary, Text

from corral.model.text import digest
from corral.store.migrations.builder import Builder, counter, moment, part, required, run_id, serial


def upgrade(build: Builder) -> None:
    _change_tables(build)
    _add_tables(build)
    _add_schedules_and_limits(build)
    _retire_workflows(build)


def _change_tables(build: Builder) -> None:
    build.alter("runs", "RENAME COLUMN line TO workflow")
    build.alter("runs", "RENAME COLUMN waiting_for TO wait")
    build.sql(f"UPDATE {build.name('runs')} SET wait = NULL WHERE wait IS NOT NULL")
    build.add_columns("runs", Column("context", Text), Column("trace", Text))
    build.add_columns("runs", Column("ending", Text))
    build.add_columns("runs", Column("schedule", Text))
    build.add_index("runs", "runs_schedule", "schedule, seq", "schedule IS NOT NULL")
    build.add_index("runs", "runs_task", "task, seq", "queue IS NULL")
    build.add_index("runs", "runs_later", "joins_at", "stage = 'later'")
    build.add_index("runs", "runs_waiting", "seq", "wait IS NOT NULL")
    build.add_columns("holds", Column("detail", Text))
    build.alter("lanes", "DROP COLUMN careful")
    build.add_columns("lanes", Column("sharing", Text))
    build.sql(f"DROP INDEX {build.name('setbacks_waiting')}")
    build.rename("setbacks", "failures")
    build.add_index("failures", "failures_waiting", "run_id, due, position", "due IS NOT NULL")
    build.alter("rebuilds", "RENAME COLUMN line TO workflow")
    build.add_columns(
        "workers",
        Column("name", Text),
        Column("started_at", moment),
        Column("slots", Integer),
        Column("retrying", Text),
    )
    build.sql(f"DROP TABLE {build.name('wakes')}")


def _add_tables(build: Builder) -> None:
    table, index = build.table, build.index
    table(
        "outbox",
        Column("seq", serial, primary_key=True),
        required("workflow"),
        required("kind"),
        required("reason"),
        Column("run_id", Text),
        required("at", moment),
        required("due", moment),
        Column("leased_until", moment),
        Column("overflow", Text),
        index("outbox_due", "due", "seq", where="reason <> 'timer' AND overflow IS NULL"),
        index("outbox_timers", "due", "seq", where="reason = 'timer' AND overflow IS NULL"),
        index("outbox_overflow", "overflow", "seq", where="overflow IS NOT NULL"),
        index("outbox_run", "run_id", where="run_id IS NOT NULL"),
        sqlite_autoincrement=True,
    )
    table("results", run_id(), part("first"), required("content"))
    table(
        "started",
        run_id(),
        Column("child", Text, primary_key=True),
        required("owned", Boolean),
        required("retry", Boolean),
        index("started_child", "child"),
    )
    table(
        "compensations",
        run_id(),
        part("iteration"),
        required("action"),
        required("args"),
        Column("done_at", moment),
        Column("error", Text),
    )
    table("identities", Column("identity", Text, primary_key=True), required("place"))
    table(
        "events",
        Column("seq", serial, primary_key=True),
        required("target"),
        required("at", moment),
        *map(required, ("who", "via", "action", "detail")),
        index("events_target", "target", "seq"),
        sqlite_autoincrement=True,
    )
    table(
        "tallies",
        part("minute"),
        Column("task", Text, primary_key=True),
        counter("done"),
        counter("failed"),
    )
    table(
        "old_values",
        Column("seq", serial, primary_key=True),
        required("run_id"),
        required("size", Integer),
        required("remaining", Integer),
        Column("undone", Text, nullable=False, server_default="0"),
        required("shapes"),
        required("content", LargeBinary),
        index("old_values_run", "run_id", "seq"),
        sqlite_autoincrement=True,
    )


def _add_schedules_and_limits(build: Builder) -> None:
    table, index = build.table, build.index
    table(
        "schedules",
        Column("name", Text, primary_key=True),
        *map(required, ("definition", "versions", "beside")),
        required("changed_at", moment),
        required("declared_at", moment),
        Column("removed_at", moment),
        required("cursor", moment),
        Column("chain", Text),
    )
    table(
        "skipped_ticks",
        Column("schedule", Text, primary_key=True),
        Column("first", moment, primary_key=True),
        required("last", moment),
        counter("ticks"),
        *map(required, ("reason", "detail")),
    )
    table("limits", Column("name", Text, primary_key=True), Column("last_at", moment))
    table(
        "permits",
        Column("seq", serial, primary_key=True),
        *map(required, ("name", "holder", "run_id", "task", "state")),
        Column("worker", Text),
        required("at", moment),
        index("permits_line", "name", "state", "task", "seq"),
        index("permits_run", "run_id"),
        sqlite_autoincrement=True,
    )


def _retire_workflows(build: Builder) -> None:
    """Records version 1's identity. The first worker ends its workflows and starts new ones."""
    if build.sql(f"SELECT 1 FROM {build.name('runs')} LIMIT 1").first():
        app_id = build.sql(f"SELECT app_id FROM {build.name('meta')}").scalar_one()
        place = digest(f"{app_id} {build.db.place(build.connection)}")
        insert = f"INSERT INTO {build.name('identities')} VALUES (:identity, :place)"
        build.sql(insert, identity=place[:12], place=place)
