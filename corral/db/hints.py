"""What a query tells the planner about its conditions."""

from typing import Any

from sqlalchemy import ColumnElement
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement


def often(condition: ColumnElement[bool]) -> ColumnElement[bool]:
    """The same condition, for one that most rows may meet.

    Without statistics, SQLite takes an equality to match ten rows, and so prefers its index.
    """
    return _Often(condition)


class _Often(FunctionElement[bool]):
    inherit_cache = True


@compiles(_Often)
def _unchanged(element: _Often, compiler: SQLCompiler, **options: Any) -> str:
    return f"({compiler.process(element.clauses, **options)})"


@compiles(_Often, "sqlite")
def _likely(element: _Often, compiler: SQLCompiler, **options: Any) -> str:
    return f"likely({compiler.process(element.clauses, **options)})"
