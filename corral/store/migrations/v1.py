"""Version 1: the first tables."""

import secrets
from typing import Any

from sqlalchemy import BigInteger, Boolean, Column, Double, Integer, Text

from corral.store.migrations.builder import Builder, counter, moment, part, required, run_id, serial


def claimable() -> list[Column[Any]]:
    counters = map(counter, ["epoch", "crashes", "attempt", "calls", "transactions"])
    return [Column("owner", Text), *counters, counter("seconds", Double)]


def upgrade(build: Builder) -> None:
    table, index = build.table, build.index
    meta = table("meta", Column("app_id", Text, primary_key=True))
    table(
        "runs",
        Column("seq", serial, primary_key=True),
        required("id"),
        required("task"),
        required("kind"),
        required("status"),
        required("line"),
        Column("stage", Text),
        Column("joins_at", moment),
        Column("queue", Text),
        Column("key", Text),
        Column("key_digest", Text),
        Column("dedupe", Text),
        Column("parent", Text),
        counter("depth"),
        required("created_at", moment),
        required("scheduled_at", moment),
        Column("step_at", moment),
        Column("started_at", moment),
        Column("finished_at", moment),
        Column("finisher", Text),
        Column("waiting_for", Text),
        Column("awaits", Text),
        Column("endless", Boolean),
        counter("iterations"),
        Column("total", BigInteger),
        counter("handed"),
        Column("next_at", moment),
        *claimable(),
        required("options"),
        required("args"),
        Column("step", Text),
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

    table(
        "holds",
        Column("target", Text, primary_key=True),
        Column("reason", Text, primary_key=True),
    )

    table(
        "wakes",
        Column("seq", serial, primary_key=True),
        required("line"),
        required("kind"),
        Column("run_id", Text),
        required("at", moment),
        Column("leased_until", moment),
        index("wakes_run", "run_id"),
        sqlite_autoincrement=True,
    )

    table("pages", run_id(), part("first"), required("size", Integer), required("content"))

    table(
        "lanes",
        run_id(),
        part("lane"),
        counter("next"),
        counter("end"),
        counter("done"),
        counter("failed"),
        counter("skipped"),
        Column("ended_at", moment),
        Column("careful", Boolean),
        *claimable(),
        Column("changes", Text),
    )

    table(
        "setbacks",
        run_id(),
        part("position"),
        Column("due", moment),
        counter("attempt"),
        Column("line", BigInteger),
        required("item"),
        required("error"),
        required("traceback"),
        index("setbacks_waiting", "run_id", "due", "position", where="due IS NOT NULL"),
    )
    table("journal", run_id(), part("position"), required("entry"))
    table(
        "messages",
        Column("seq", serial, primary_key=True),
        required("run_id"),
        required("name"),
        required("sent_at", moment),
        Column("refused", Text),
        required("value"),
        index("messages_run", "run_id", "name", "seq"),
        sqlite_autoincrement=True,
    )
    table(
        "rebuilds",
        Column("line", Text, primary_key=True),
        counter("times"),
        required("progress"),
    )
    table(
        "workers",
        Column("id", Text, primary_key=True),
        required("seen_at", moment),
        required("tasks"),
        Column("ui", Text),
    )
    build.connection.execute(meta.insert().values(app_id=secrets.token_hex(16)))
