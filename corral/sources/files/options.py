"""A file, and the options that settle how to read it."""

import inspect
import io
import os
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import IO, Any, Literal

from corral.model.errors import InvalidInput
from corral.model.text import printable, shorten


@dataclass(frozen=True)
class File:
    """A CSV, TSV, JSON Lines or xlsx file to use as a list.

    An option left at None is worked out from the file, which is refused if that takes a guess.

    Attributes:
        path: Where the file is, or a binary stream of it, such as an upload's.
        name: The file's name, whose extension gives the format. A path has one already.
        dates: Whether 03/04/2027 is the 3rd of April or the 4th of March.
        decimal: The decimal mark, which tells whether 1.234 is about one or over a thousand.
        encoding: The name of a Python codec, such as "cp1250".
        delimiter: The character between cells. A backslash and a "t" also mean a tab.
        sheet: The name of the workbook's sheet.
    """

    path: Path | str | IO[bytes]
    _: KW_ONLY
    name: str | None = None
    dates: Literal["day-first", "month-first"] | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    delimiter: str | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        if self.delimiter == r"\t":  # Shells make a real tab hard to type.
            object.__setattr__(self, "delimiter", "\t")
        self._check_path()
        for name, value in self.options.items():
            check_option(name, value, f"{name}= (--{name})")

    @property
    def options(self) -> dict[str, Any]:
        """Those that were given to settle how it is read."""
        return {name: value for name in _CHECKS if (value := getattr(self, name)) is not None}

    def _check_path(self) -> None:
        if not isinstance(self.path, str | os.PathLike):
            read = getattr(self.path, "read", None)
            if (
                not read
                or inspect.iscoroutinefunction(read)
                or isinstance(self.path, io.TextIOBase)
            ):
                raise InvalidInput(
                    'File needs a path, or a stream that reads bytes, as from open(..., "rb") or '
                    f"an UploadFile's .file. It got a {type(self.path).__name__}."
                )
        if not self.label:
            raise InvalidInput(
                'The extension of a file\'s name gives its format. Pass one, as in name="list.csv".'
            )

    @property
    def label(self) -> str:
        """The name that gives the format, and that messages show. Empty if there is none."""
        own = self.path if isinstance(self.path, str | os.PathLike) else None
        name = self.name or own or getattr(self.path, "name", None)
        return shorten(printable(str(name)), 300) if isinstance(name, str | os.PathLike) else ""


def _is_codec(name: object) -> bool:
    if not isinstance(name, str):
        return False
    try:
        io.TextIOWrapper(io.BytesIO(), encoding=name)
    except (LookupError, ValueError):
        return False
    return True


def _is_delimiter(value: object) -> bool:
    return isinstance(value, str) and (value == r"\t" or len(value) == 1) and value not in '"\r\n\0'


_CHECKS: dict[str, tuple[Callable[[object], bool], str]] = {
    "dates": (("day-first", "month-first").__contains__, '"day-first" or "month-first"'),
    "decimal": ((".", ",").__contains__, '"." or ","'),
    "encoding": (_is_codec, 'a text encoding, such as "cp1252"'),
    "delimiter": (_is_delimiter, "one character, no quote or line end"),
    "sheet": (lambda value: isinstance(value, str) and value != "", "a sheet's name"),
}


def check_option(name: str, value: object, called: str) -> object:
    is_valid, expected = _CHECKS[name]
    if not is_valid(value):
        raise InvalidInput(f"{called} must be {expected}, not {value!r}.")
    return value
