"""How a refusal names an option of `File`: as the person who reads it would give that option."""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar

Wording = Callable[[str, str | None], str]
"""Gives the clause that advises an option's value, or for None, that advises leaving it out."""


def _in_python(name: str, value: str | None) -> str:
    if value is None:
        return f"leave out {name}= (--{name})"
    return f'pass File(..., {name}="{value}") or --{name} "{value}"'


def as_flag(name: str, value: str | None) -> str:
    return f"leave out --{name}" if value is None else f'pass --{name} "{value}"'


_wording: ContextVar[Wording] = ContextVar("wording", default=_in_python)


@contextlib.contextmanager
def worded(wording: Wording) -> Iterator[None]:
    token = _wording.set(wording)
    try:
        yield
    finally:
        _wording.reset(token)


def option(name: str, value: str | None) -> str:
    """A clause such as `pass --dates "day-first"`."""
    return _wording.get()(name, value)
