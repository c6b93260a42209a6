"""Turns a file's bytes into lines of bounded length."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import chardet

from corral.sources.files import limits
from corral.sources.files.options import option
from corral.sources.files.records import Refused

_SAMPLE_BYTES = 64 * 1024
_USUAL = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_REGIONAL = (
    *("cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256"),
    *("cp932", "cp949", "gb18030", "big5hkscs"),
)
# With less than either, a regional code page is often a Western file with a stray "£" or "ñ".
# Confidence is low even when right, as a table's digits and codes resemble no language.
_ENOUGH_CONFIDENCE = 0.015
_ENOUGH_BYTES = 20


def detect_encoding(path: Path) -> str:
    sample = _sample(path)
    found = chardet.detect(
        sample,
        include_encodings=_USUAL + _REGIONAL,
        compat_names=False,
        prefer_superset=False,
        no_match_encoding=None,
    )
    encoding = found["encoding"]
    if encoding is None:
        raise Refused(f"it is not text in a known encoding. Pass {option('encoding', 'NAME')}.")
    doubtful = encoding not in _USUAL and (
        found["confidence"] < _ENOUGH_CONFIDENCE or sum(b > 127 for b in sample) < _ENOUGH_BYTES
    )
    if doubtful and sample.decode(encoding, "replace") != sample.decode("cp1252", "replace"):
        raise Refused(
            f"too little of its text shows the encoding, which may be {encoding} or cp1252 "
            f"(Western Windows). Save it as UTF-8, or pass {option('encoding', 'NAME')}."
        )
    return encoding


def _sample(path: Path) -> bytes:
    """Gather lines that are not plain ASCII. The rest say nothing, and drown out those that do."""
    sample = bytearray()
    with path.open("rb") as stream:
        for line in iter(partial(stream.readline, _SAMPLE_BYTES), b""):
            # Latin text in UTF-16 is half zero bytes.
            if not line.isascii() or line.count(0) > len(line) // 3:
                sample += line
                if len(sample) > _SAMPLE_BYTES:
                    break
    return bytes(sample)


def lines(path: Path, encoding: str) -> Iterator[str]:
    """Yield each physical line with its line end."""
    with path.open(encoding=encoding, newline="") as stream:
        read = partial(stream.readline, limits.ROW_CHARACTERS + 1)
        try:
            for number, line in enumerate(iter(read, ""), 1):
                if len(line) > limits.ROW_CHARACTERS:
                    raise Refused(
                        f"line {number} is over the limit of {limits.ROW_CHARACTERS:,} "
                        "characters. Put each item on a line of its own."
                    )
                # Files that were joined end to end have a byte order mark on later lines too.
                yield line.removeprefix("\ufeff")
        except UnicodeError as error:
            raise Refused(
                f"it is not valid {encoding} throughout. Save it as UTF-8, "
                f"or pass {option('encoding', 'NAME')}."
            ) from error
