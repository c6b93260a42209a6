"""Logging for Corral's own processes, where the app has set up none."""

from __future__ import annotations

import logging
from collections.abc import Callable

from corral.tasks.scope import scope


class _Formatter(logging.Formatter):
    """Marks what a handler logs with its run, task and item, and keeps passwords out."""

    def __init__(self, scrub: Callable[[str], str]) -> None:
        super().__init__("%(asctime)s %(levelname)s %(name)s%(place)s: %(message)s")
        self._scrub = scrub

    def format(self, record: logging.LogRecord) -> str:
        inside = scope.get()
        record.place = f" [{inside.run.task} {inside.run.id} {inside.item}]" if inside else ""
        return self._scrub(super().format(record))


def _is_unwritten(record: logging.LogRecord) -> bool:
    """False if a handler that the app gave one of its own loggers has written the line already."""
    logger = logging.getLogger(record.name)
    while logger.parent:
        writers = (each for each in logger.handlers if not isinstance(each, logging.NullHandler))
        if any(record.levelno >= each.level for each in writers):
            return False
        logger = logger.parent
    return True


def set_up(level: str, scrub: Callable[[str], str]) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(scrub))
    handler.addFilter(_is_unwritten)
    logging.basicConfig(level=level, handlers=[handler])
    for chatty in ("alembic", "temporalio"):
        logging.getLogger(chatty).setLevel(logging.WARNING)
