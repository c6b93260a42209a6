"""Text on its way to storage, ids and terminals."""

from __future__ import annotations

import hashlib
import re

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_URL_PASSWORD = re.compile(r"(://[^/\s:@]{0,200}:)[^\s/]{1,500}@|(\bpassword=)[^\s&'\"]+")


def printable(text: str) -> str:
    """`text` with control characters spelled out: safe for a terminal and for PostgreSQL."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def shorten(text: str, limit: int) -> str:
    """`text`, with its middle cut out if it is longer than `limit`."""
    return text if len(text) <= limit else f"{text[: limit // 2]} … {text[-(limit // 2) :]}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def tidy(value: object, beside: object = None) -> object:
    """A float without the noise of binary arithmetic, as 226.93 for 226.92999999999998.

    It keeps every digit if it would then look the same as `beside`, from which it differs.
    """
    if not isinstance(value, float):
        return value
    short = float(f"{value:.15g}")
    is_hidden = beside != value and short == (beside if beside is None else tidy(beside))
    return value if is_hidden or value.is_integer() else short


def digest(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=12).hexdigest()


def without_passwords(text: str, *known: str) -> str:
    """`text` without the `known` passwords, and without any that stands in a connection string."""
    for password in filter(None, known):
        text = text.replace(password, "***")
    return _URL_PASSWORD.sub(lambda at: f"{at[1]}***@" if at[1] else f"{at[2]}***", text)
