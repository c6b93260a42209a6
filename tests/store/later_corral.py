"""`corral migrate` of a Corral that has one more step. Its argument is that step's `oldest`."""

import sys

from sqlalchemy import Column, Text

from corral import App
from corral.store import schema
from corral.store.migrations.builder import counter, run_id
from corral.store.migrations.steps import STEPS, Step

TABLES = sorted(
    (
        name.removeprefix("corral_")
        for name in App("sqlite:///x").binding.unprepared.tables.metadata.tables
    ),
    key=lambda name: name != "runs",
)


def upgrade(build):
    for table in (*TABLES, "version"):
        build.add_columns(table, Column("remark", Text), counter("weight"))
    build.table("remarks", run_id(), Column("remark", Text))


def afterwards(begin):
    with begin() as build:
        build.add_index("runs", "runs_remark", "remark, seq")


if __name__ == "__main__":
    oldest, alters = int(sys.argv[1]), (*TABLES, "version")
    STEPS.append(Step(upgrade=upgrade, oldest=oldest, alters=alters, afterwards=afterwards))
    schema.VERSION += 1
    schema.finish(App().binding.db)
