"""Corral's tables: `corral_data.runs` and so on, or in SQLite `corral_runs`.

The columns of runs, lanes and compensations are the fields of their classes in rows.py.
"""

from __future__ import annotations

from datetime import UTC, datetime
from typing import Any, get_args, get_type_hints

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Dialect,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    text,
)

from corral.model.rows import Compensation, LaneRow, RunRow

Serial = BigInteger().with_variant(Integer(), "sqlite")


class Moment(TypeDecorator[datetime]):
    """A time in UTC. SQLite stores it without the zone."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


def _required(name: str, kind: Any = Text) -> Column[Any]:
    return Column(name, kind, nullable=False)


def _counter(name: str, kind: Any = BigInteger) -> Column[Any]:
    return Column(name, kind, nullable=False, server_default="0")


def _text(name: str) -> Column[Any]:
    return Column(name, Text, nullable=False, server_default=text("''"))


def _columns_of(row: type, *key: Column[Any]) -> list[Column[Any]]:
    """A column for each field. A number that can't be None is a counter, which starts at 0."""
    types = {int: BigInteger, float: Double, bool: Boolean, datetime: Moment}

    def column(name: str, hint: Any) -> Column[Any]:
        if type(None) in get_args(hint):
            return Column(name, types.get(get_args(hint)[0], Text))
        return (_counter if hint in (int, float) else _required)(name, types.get(hint, Text))

    in_key = {each.name for each in key}
    return [*key, *(column(*each) for each in get_type_hints(row).items() if each[0] not in in_key)]


class Tables:
    def __init__(self, dialect: str, schema: str | None, prefix: str) -> None:
        self.schema, self.prefix = schema, prefix
        self.metadata = MetaData(schema=schema)

        def table(name: str, *parts: Any, **options: Any) -> Table:
            return Table(prefix + name, self.metadata, *parts, **options)

        def index(name: str, *columns: str, where: str = "", unique: bool = False) -> Index:
            partial: dict[str, Any] = {f"{dialect}_where": text(where)} if where else {}
            return Index(prefix + name, *columns, unique=unique, **partial)

        def run_id() -> Column[str]:
            return Column("run_id", Text, primary_key=True)

        def part(name: str) -> Column[int]:
            return Column(name, BigInteger, primary_key=True, autoincrement=False)

        self.meta = table("meta", Column("app_id", Text, primary_key=True))

        self.runs = table(
            "runs",
            *_columns_of(RunRow, Column("seq", Serial, primary_key=True)),
            index("runs_id", "id", unique=True),
            index("runs_live", "workflow", "stage", "joins_at", "seq", where="stage IS NOT NULL"),
            index("runs_one_head", "workflow", where="stage = 'head'", unique=True),
            index("runs_dedupe", "dedupe", unique=True),
            index("runs_key", "key_digest", "seq", where="key_digest IS NOT NULL"),
            index("runs_parent", "parent", where="parent IS NOT NULL"),
            index("runs_status", "status", "seq"),
            index("runs_task", "task", "seq", where="queue IS NULL"),
            index("runs_later", "joins_at", where="stage = 'later'"),
            index("runs_waiting", "seq", where="wait IS NOT NULL"),
            index("runs_schedule", "schedule", "seq", where="schedule IS NOT NULL"),
            index("runs_tenant", "tenant", "seq", where="context IS NOT NULL"),
            index("runs_expiring", "expires_at", where="expires_at IS NOT NULL"),
            index("runs_served", "served_by", where="served_by IS NOT NULL"),
            index("runs_finished", "finished_at", "seq", where="finished_at IS NOT NULL"),
            sqlite_autoincrement=True,
        )

        # A pause is a row of its own, so that it never conflicts with a handler's commit.
        self.holds = table(
            "holds",
            Column("target", Text, primary_key=True),  # a run's id, a line or a queue
            Column("reason", Text, primary_key=True),  # store/holds.py has them
            Column("detail", Text),  # why, if it was not a person's own pause
        )

        no_timer, timer = (f"reason {test} 'timer' AND overflow IS NULL" for test in ("<>", "="))
        # The workflows that have something new to look at. store/outbox.py explains the reasons.
        self.outbox = table(
            "outbox",
            Column("seq", Serial, primary_key=True),
            _required("workflow"),
            _required("kind"),
            _required("reason"),
            Column("run_id", Text),
            _required("at", Moment),
            _required("due", Moment),
            Column("leased_until", Moment),
            Column("overflow", Text),  # its share, once the overflow of that has taken it
            _text("share"),  # its queue or task, with its priority
            _text("tenant"),  # as its workflow's name spells it
            index("outbox_due", "due", "seq", where=no_timer),
            index("outbox_timers", "due", "seq", where=timer),
            index("outbox_due_turns", "share", "tenant", "due", "seq", where=no_timer),
            index("outbox_timer_turns", "share", "tenant", "due", "seq", where=timer),
            index("outbox_overflow", "overflow", "tenant", "seq", where="overflow IS NOT NULL"),
            index("outbox_run", "run_id", where="run_id IS NOT NULL"),
            sqlite_autoincrement=True,
        )

        # A bulk run's list, which never changes once the run has taken it.
        self.pages = table(
            "pages",
            run_id(),
            part("first"),
            _required("size", Integer),
            _required("content"),
            Column("role", Text),  # the database role that wrote it, set by a trigger
        )

        # The file from which that list was read. store/files.py explains the parts.
        self.files = table(
            "files",
            run_id(),
            part("part"),
            Column("digest", Text),
            _required("content", LargeBinary),
            index("files_digest", "digest", where="digest IS NOT NULL"),
        )

        # The files that forms keep for a while. Part 0 says whose one is, and the others hold it.
        self.uploads = table(
            "uploads",
            Column("id", Text, primary_key=True),
            part("part"),
            *(Column(name, Text) for name in ("person", "tenant", "task", "name")),
            Column("at", Moment),
            Column("size", BigInteger),
            Column("content", LargeBinary),
        )

        # One of a bulk run's parallel workers, and its range of items: from next, up to end.
        self.lanes = table("lanes", *_columns_of(LaneRow, run_id(), part("lane")))

        # Items that failed, and with a due time, those that wait for another attempt.
        self.failures = table(
            "failures",
            run_id(),
            part("position"),
            Column("due", Moment),
            _counter("attempt"),
            Column("line", BigInteger),
            _required("item"),
            _required("error"),
            _required("traceback"),
            index("failures_waiting", "run_id", "due", "position", where="due IS NOT NULL"),
        )

        # What each run's handler last gave to ctx.progress. store/progress.py explains it.
        self.progress = table(
            "progress", run_id(), _counter("epoch"), _counter("call"), _required("content")
        )

        # What one transaction's calls returned, in a run with keep_results.
        self.results = table("results", run_id(), part("first"), _required("content"))

        # What one transaction of an undoable run replaced, or one of a dry run would have.
        self.old_values = table(
            "old_values",
            Column("seq", Serial, primary_key=True),
            _required("run_id"),
            _required("size", Integer),
            _required("remaining", Integer),
            Column("undone", Text, nullable=False, server_default="0"),
            _required("shapes"),  # the tables and columns in the content
            _required("content", LargeBinary),
            _counter("bytes"),  # the content's size before compression
            Column("added", Text),  # as JSON, the names of the tables to which triggers added rows
            Column("role", Text),  # the database role that wrote it, set by a trigger
            index("old_values_run", "run_id", "seq"),
            sqlite_autoincrement=True,
        )

        # Which of those records has which rows. store/row_index.py explains the columns.
        self.row_index = table(
            "row_index",
            run_id(),
            part("digest"),
            part("seq"),
            Column("table_id", Text, primary_key=True),
            _required("digests", LargeBinary),
        )

        # The rows of the items that an undo has skipped. It must skip older changes to them too.
        self.left_rows = table(
            "left_rows", run_id(), Column("digest", Text, primary_key=True), part("position")
        )

        # Who started each no-code run. store/authors.py explains the columns.
        self.authors = table(
            "authors",
            run_id(),
            _required("terms"),
            *(Column(name, Text) for name in ("previewed", "stage", "login", "role")),
        )

        self.journal = table("journal", run_id(), part("position"), _required("entry"))

        # Links each flow to the runs that its flow.start calls returned.
        self.started = table(
            "started",
            run_id(),
            Column("child", Text, primary_key=True),
            _required("owned", Boolean),  # false if a dedupe key gave somebody else's run
            _required("retry", Boolean),  # whether a retry of the flow retries it too
            index("started_child", "child"),
        )

        self.compensations = table(
            "compensations", *_columns_of(Compensation, run_id(), part("iteration"))
        )

        self.messages = table(
            "messages",
            Column("seq", Serial, primary_key=True),
            _required("run_id"),
            _required("name"),
            _required("sent_at", Moment),
            Column("refused", Text),  # why the flow did not take it
            _required("value"),
            index("messages_run", "run_id", "name", "seq"),
            sqlite_autoincrement=True,
        )

        # How often in a row each workflow was lost and started again without making progress.
        self.rebuilds = table(
            "rebuilds",
            Column("workflow", Text, primary_key=True),
            _counter("times"),
            _required("progress"),
        )

        # Each worker's heartbeat, and what it reports with it.
        self.workers = table(
            "workers",
            Column("id", Text, primary_key=True),
            _required("seen_at", Moment),
            _required("tasks"),
            Column("ui", Text),
            Column("name", Text),  # its host and process
            Column("started_at", Moment),
            Column("slots", Integer),
            Column("retrying", Text),  # by workflow, what it is trying again and why
            Column("login", Text),
            Column("role", Text),
            Column("calls", Text),  # by tag, for how many seconds each has held a snapshot
            Column("groups", Text),  # the groups of workers that it belongs to
            Column("keep", Double),  # its app's `keep`, in seconds
        )

        # The identities that the database has had, under which workflows may still be open.
        self.identities = table(
            "identities", Column("identity", Text, primary_key=True), _required("place")
        )

        # Who started or steered what, from the dashboard or the command line.
        self.events = table(
            "events",
            Column("seq", Serial, primary_key=True),
            _required("target"),  # a run's id, or a line, queue or schedule, named as in holds
            _required("at", Moment),
            _required("who"),
            _required("via"),
            _required("action"),
            _required("detail"),
            Column("tenant", Text),  # who may see it
            index("events_target", "target", "seq"),
            index("events_tenant", "tenant", "seq", where="tenant IS NOT NULL"),
            sqlite_autoincrement=True,
        )

        # The items, steps and jobs that workers have ended, by minute since 1970 and by task.
        self.tallies = table(
            "tallies",
            part("minute"),
            Column("task", Text, primary_key=True),
            _counter("done"),
            _counter("failed"),
        )

        self.tenant_tallies = table(
            "tenant_tallies",
            Column("tenant", Text, primary_key=True),
            part("minute"),
            Column("task", Text, primary_key=True),
            _counter("done"),
            _counter("failed"),
        )

        # store/schedules.py explains the columns.
        self.schedules = table(
            "schedules",
            Column("name", Text, primary_key=True),
            _required("definition"),
            _required("versions"),
            _required("beside"),
            _required("changed_at", Moment),
            _required("declared_at", Moment),
            Column("removed_at", Moment),
            _required("cursor", Moment),
            Column("chain", Text),
        )

        # Each row is one tick of a schedule that started no run, or several in a row.
        self.skipped_ticks = table(
            "skipped_ticks",
            Column("schedule", Text, primary_key=True),
            Column("first", Moment, primary_key=True),
            _required("last", Moment),
            _counter("ticks"),
            _required("reason"),
            _required("detail"),
        )

        # The time of the last call that each waitlist has allowed, and who has had turns on it.
        # Its row is also the waitlist's lock.
        self.limits = table(
            "limits",
            Column("name", Text, primary_key=True),
            Column("last_at", Moment),
            Column("turns", Text),
        )

        # The calls that wait for a limit or are under way. store/permit_rows.py explains them.
        self.permits = table(
            "permits",
            Column("seq", Serial, primary_key=True),
            _required("name"),
            _required("holder"),
            _required("run_id"),
            _required("task"),
            _required("state"),
            Column("worker", Text),
            _required("at", Moment),
            _counter("level"),
            _text("tenant"),
            _counter("round"),
            index("permits_line", "state", "name", "level", "task", "round", "seq"),
            index("permits_rounds", "tenant", "task", "level", "name", "round"),
            index("permits_run", "run_id"),
            sqlite_autoincrement=True,
        )
