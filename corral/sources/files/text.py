"""Turns a file's bytes into lines of bounded length."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import chardet

from corral.sources.files import limits
from corral.sources.files.advice import option
from corral.sources.files.records import Refused, quote

_SAMPLE_BYTES = 64 * 1024
_BETWEEN_WORDS = re.compile(rb'[\s,;"]+')


def detect_encoding(path: Path) -> str:
    """Give chardet's first choice, unless one that is half as likely reads the text differently."""
    sample = _sample(path)
    readings: dict[str, tuple[str, float]] = {}
    for found in chardet.detect_all(
        sample,
        ignore_threshold=True,
        encoding_era=chardet.EncodingEra.MODERN_WEB | chardet.EncodingEra.LEGACY_MAC,
        exclude_encodings=["shift_jis_2004", "mac-cyrillic"],  # They shadow cp932 and cp1251.
        compat_names=False,
        no_match_encoding=None,
    ):
        if name := found["encoding"]:
            readings.setdefault(sample.decode(name, "replace"), (name, found["confidence"]))
    advice = f"Save it as UTF-8, or {option('encoding', 'NAME')}."
    if not readings:
        raise Refused(f"it is not text in a known encoding. {advice}")
    (text, (best, confidence)), *others = readings.items()
    rivals = {other: name for other, (name, chance) in others if 2 * chance >= confidence}
    # One stray byte makes chardet rule UTF-8 out, however well the rest fits it.
    utf8 = sample.decode("utf-8", "replace")
    fitting = sum(not character.isascii() for character in utf8.replace("\ufffd", ""))
    if not best.startswith("utf") and fitting >= utf8.count("\ufffd") > 0:
        rivals = {utf8: "utf-8 with stray bytes"}
    if rivals:
        pairs = enumerate(zip(text, next(iter(rivals)), strict=False))
        differs = next((place for place, (one, other) in pairs if one != other), 0)
        at = max(text.rfind(" ", 0, differs) + 1, differs - 15)
        shown = [*{text: best, **rivals}.items()][:4]
        choices = " or ".join(f"{quote(each[at : at + 30])} ({name})" for each, name in shown)
        raise Refused(f"its encoding is in doubt: it may read {choices}. {advice}")
    return best


def _sample(path: Path) -> bytes:
    """Gather words that are not plain ASCII. The rest say nothing, and drown out those that do."""
    sample = bytearray()
    with path.open("rb") as stream:
        for line in iter(partial(stream.readline, _SAMPLE_BYTES), b""):
            # Latin text in UTF-16 is half zero bytes.
            if not line.isascii() or line.count(0) > len(line) // 3:
                sample += line
                if len(sample) > _SAMPLE_BYTES:
                    break
    if 0 in sample:  # UTF-16 can't be cut into words as bytes.
        return bytes(sample)
    return b" ".join(word for word in _BETWEEN_WORDS.split(sample) if not word.isascii())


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
                f"or {option('encoding', 'NAME')}."
            ) from error
