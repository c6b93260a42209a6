"""Runs a transaction's work inside the app's `@app.around` functions."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Generator, Sequence
from typing import Any

from corral.model.context import Work
from corral.model.errors import InvalidInput


def run(
    arounds: Sequence[Callable[[Work], Any]],
    work: Work,
    body: Callable[[], None],
    unseen: tuple[type[BaseException], ...],
) -> None:
    """Errors of `body` pass through each function, which may replace but not swallow them.

    Those of the classes `unseen` are Corral's own signals, and only close the generators.
    """
    if not arounds:
        return body()
    generator: Generator[None, None, None] = arounds[0](work)
    with contextlib.closing(generator):
        if _ends(generator.send, None):
            raise InvalidInput(
                f"The @app.around function {generator.__name__} returned before its `yield`, so "  # type: ignore[attr-defined]
                "the work was not done. To refuse work, raise an error."
            )
        try:
            run(arounds[1:], work, body, unseen)
        except unseen:
            raise
        except BaseException as error:
            _ends(generator.throw, error)
            raise
        if not _ends(generator.send, None):
            raise InvalidInput("An @app.around function must yield only once.")
    return None


def _ends(resume: Callable[[Any], None], given: object) -> bool:
    try:
        resume(given)
    except StopIteration:
        return True
    return False
