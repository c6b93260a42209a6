"""The templates. Whatever they are given is escaped, and its control characters are spelled out."""

import json
import re
from datetime import UTC, datetime

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from corral.model.text import printable, shorten
from corral.model.waits import Wait
from corral.ops import details, diffs, progress, selection, titles, words
from corral.store.undo import UNDO

# A span in backticks, or else a quoted value, which is the user's and stays as it is.
_SPANS = re.compile(r"""`([^`\n]+)`|(?<!\w)'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+\"""")


def _shown(value: object) -> object:
    if value is None:
        return ""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _prose(text: str | None) -> Markup:
    """Sentences of Corral's or a docstring's, with what is in backticks as code.

    Never give it a value or an error of the app's, whose backticks are part of the text.
    """
    text, parts, end = printable(text or ""), [], 0
    for span in _SPANS.finditer(text):
        if span[1]:
            parts += [escape(text[end : span.start()]), Markup("<code>{}</code>").format(span[1])]
            end = span.end()
    return Markup().join([*parts, escape(text[end:])])


def _awaited(wait: Wait, limit: int = 2000) -> Markup:
    """What follows "waiting for". Its detail is the app's text."""
    detail = f": {printable(shorten(wait.detail, limit))}" * bool(wait.detail)
    return _prose(wait.words(detailed=False)) + escape(detail)


def _time(time: datetime | None, style: str = "full") -> Markup:
    """In UTC, until the page's script puts it in the reader's zone."""
    if time is None:
        return Markup()
    return Markup('<time datetime="{}" data-style="{}">{}</time>').format(
        time.astimezone(UTC).isoformat(timespec="seconds"), style, words.when(time)
    )


def _value(value: object, limit: int = 200, indent: int | None = None) -> str:
    """A stored value: text as it is, and the rest as JSON."""
    if not (isinstance(value, str) and value):
        value = json.dumps(value, ensure_ascii=False, indent=indent, default=str)
    return shorten(value, limit)


def _pairs(value: object, limit: int = 120) -> str:
    if not isinstance(value, dict):
        return _value(value, limit)
    pairs = (f"{name}={_value(words.tidy(part), 60)}" for name, part in value.items())
    return shorten(", ".join(pairs), limit)


_templates = Environment(
    loader=PackageLoader("corral.web"),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=_shown,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= {
    "time": _time,
    "value": _value,
    "prose": _prose,
    "awaited": _awaited,
    "pairs": _pairs,
    "number": "{:,}".format,
    "counted": words.counted,
    "timing": words.timing,
    "duration": words.duration_text,
    "total": diffs.sum_text,
    "span": words.span,
    "shorten": shorten,
    "counts": progress.counts,
    "reported": progress.reported,
    "percent": progress.percent,
    "worded": details.worded,
}
_templates.globals |= {
    "UNDO": UNDO,
    "only_words": selection.ONLY,
    "title_of": titles.of_run,
    "deed_of": titles.of_event,
}


def render(template: str, /, **values: object) -> str:
    return _templates.get_template(template).render(values)
