"""Version 3: what a checked undo keeps."""

from sqlalchemy import Column, Text

from corral.store.migrations.builder import Builder, counter, part, run_id


def upgrade(build: Builder) -> None:
    _extend_undo(build)


def _extend_undo(build: Builder) -> None:
    build.add_columns("old_values", counter("bytes"), Column("added", Text))
    build.table("left_rows", run_id(), Column("digest", Text, primary_key=True), part("position"))
