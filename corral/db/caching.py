"""Keeps the statements that are built for a database no longer than that database."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Concatenate, ParamSpec, TypeVar

from corral.db.database import Database

P = ParamSpec("P")
R = TypeVar("R")


def per_database(
    build: Callable[Concatenate[Database, P], R],
) -> Callable[Concatenate[Database, P], R]:
    """As `functools.cache`, which would keep the database of every test, and its threads."""

    @functools.wraps(build)
    def cached(db: Database, /, *args: P.args, **kwargs: P.kwargs) -> R:
        key = (build, args, *kwargs.items())
        if key not in db.built:
            db.built[key] = build(db, *args, **kwargs)
        built: R = db.built[key]
        return built

    return cached
