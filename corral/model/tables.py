"""Corral's tables: `corral_data.runs` and so on, or in SQLite `corral_runs`."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Dialect,
    Double,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    text,
)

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


def _claimable() -> list[Column[Any]]:
    """The columns of a row that a worker claims, and then updates in each handler's transaction."""
    return [
        Column("owner", Text),
        _counter("epoch"),  # every write by or against the owner raises it: the fence
        _counter("crashes"),  # of owners, since the last commit
        _counter("attempt"),  # failed attempts at the current step or item
        _counter("calls"),
        _counter("transactions"),
        _counter("seconds", Double),
    ]


class Tables:
    def __init__(self, schema: str | None, prefix: str) -> None:
        self.schema, self.prefix = schema, prefix
        self.metadata = MetaData(schema=schema)

        def table(name: str, *parts: Any, **options: Any) -> Table:
            return Table(prefix + name, self.metadata, *parts, **options)

        def index(name: str, *columns: str, where: str = "", unique: bool = False) -> Index:
            dialect = "postgresql" if schema else "sqlite"
            partial: dict[str, Any] = {f"{dialect}_where": text(where)} if where else {}
            return Index(prefix + name, *columns, unique=unique, **partial)

        def run_id() -> Column[str]:
            return Column("run_id", Text, primary_key=True)

        def part(name: str) -> Column[int]:
            return Column(name, BigInteger, primary_key=True, autoincrement=False)

        self.meta = table("meta", Column("app_id", Text, primary_key=True))

        self.runs = table(
            "runs",
            Column("seq", Serial, primary_key=True),
            _required("id"),
            _required("task"),
            _required("kind"),
            _required("status"),  # never 'paused': that is a row in holds
            _required("line"),  # names its workflow; shared by the jobs of one queue and key
            Column("stage", Text),  # 'later', 'ready', 'head', or NULL once it has left its line
            Column("joins_at", Moment),  # only while 'later'
            Column("queue", Text),
            Column("key", Text),
            Column("key_digest", Text),
            Column("dedupe", Text),
            Column("parent", Text),
            _counter("depth"),
            _required("created_at", Moment),
            _required("scheduled_at", Moment),
            Column("step_at", Moment),  # the step's own time, while that is a further attempt's
            Column("started_at", Moment),
            Column("finished_at", Moment),
            Column("finisher", Text),  # the run of on_finish
            Column("waiting_for", Text),
            Column("awaits", Text),  # the name and JSON Schema of the message that a flow awaits
            Column("endless", Boolean),  # that wait has no timeout
            _counter("iterations"),
            Column("total", BigInteger),
            _counter("handed"),  # how much of the list lanes have taken
            Column("next_at", Moment),  # of the next item, with an interval
            *_claimable(),
            _required("options"),
            _required("args"),
            Column("step", Text),  # a chain's next task, arguments and options
            Column("result", Text),
            Column("error", Text),
            Column("traceback", Text),
            index("runs_id", "id", unique=True),
            index("runs_live", "line", "stage", "joins_at", "seq", where="stage IS NOT NULL"),
            index("runs_one_head", "line", where="stage = 'head'", unique=True),
            index("runs_dedupe", "dedupe", unique=True),
            index("runs_key", "key_digest", "seq", where="key_digest IS NOT NULL"),
            index("runs_parent", "parent", where="parent IS NOT NULL"),
            index("runs_status", "status", "seq"),
            sqlite_autoincrement=True,
        )

        # A pause is a row of its own, so that it never conflicts with a handler's commit.
        self.holds = table(
            "holds",
            Column("target", Text, primary_key=True),  # a run's id, a line or a queue
            Column("reason", Text, primary_key=True),  # 'paused', or 'failing' past max_failures
        )

        # The outbox: lines whose workflow has something new to look at.
        self.wakes = table(
            "wakes",
            Column("seq", Serial, primary_key=True),
            _required("line"),
            _required("kind"),
            Column("run_id", Text),  # of a job that was started
            _required("at", Moment),
            Column("leased_until", Moment),
            index("wakes_run", "run_id"),
            sqlite_autoincrement=True,
        )

        # A bulk run's list, which never changes once the run has taken it.
        self.pages = table(
            "pages", run_id(), part("first"), _required("size", Integer), _required("content")
        )

        # One of a bulk run's parallel workers, and its range of items: from next, up to end.
        self.lanes = table(
            "lanes",
            run_id(),
            part("lane"),
            _counter("next"),
            _counter("end"),
            _counter("done"),
            _counter("failed"),
            _counter("skipped"),
            Column("ended_at", Moment),
            Column("careful", Boolean),  # the handler reaches beyond its own row
            *_claimable(),
            Column("changes", Text),
        )

        # Items that failed, and with a due time, those that wait for another attempt.
        self.setbacks = table(
            "setbacks",
            run_id(),
            part("position"),
            Column("due", Moment),
            _counter("attempt"),
            Column("line", BigInteger),
            _required("item"),
            _required("error"),
            _required("traceback"),
            index("setbacks_waiting", "run_id", "due", "position", where="due IS NOT NULL"),
        )

        self.journal = table("journal", run_id(), part("position"), _required("entry"))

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

        self.rebuilds = table(
            "rebuilds",
            Column("line", Text, primary_key=True),
            _counter("times"),
            _required("progress"),
        )

        self.workers = table(
            "workers",
            Column("id", Text, primary_key=True),
            _required("seen_at", Moment),
            _required("tasks"),
            Column("ui", Text),
        )
