"""The templates. Whatever they are given is escaped, and its control characters are spelled out."""

import json
from datetime import UTC, datetime

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from corral.model.text import printable, shorten
from corral.ops import details, progress, words


def _shown(value: object) -> object:
    if value is None:
        return ""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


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
    return shorten(", ".join(f"{name}={_value(part, 60)}" for name, part in value.items()), limit)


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
    "pairs": _pairs,
    "number": "{:,}".format,
    "counted": words.counted,
    "timing": words.timing,
    "duration": words.duration_text,
    "span": words.span,
    "shorten": shorten,
    "counts": progress.counts,
    "reported": progress.reported,
    "percent": progress.percent,
    "worded": details.worded,
}


def render(template: str, /, **values: object) -> str:
    return _templates.get_template(template).render(values)
