"""Says in words which JSON a waiting flow takes. They come from its code, and hold no data."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

from corral.model.text import shorten

_MOST = 12
_WORDS = {
    "boolean": "`true` or `false`",
    "integer": "a whole number",
    "number": "a number",
    "string": "text in double quotes",
    "null": "`null`",
    "array": "a JSON list",
    "object": "a JSON object",
}


def type_of(awaits: str) -> str:
    """`awaits` is the flow's column of that name, whose schema is that of a list of the value.

    The words are Markdown, with all that comes from the schema set as code.
    """
    schema = json.loads(awaits)["schema"]
    return _words(schema.get("items", {}), schema.get("$defs", {}))


def _words(schema: Any, named: dict[str, Any], *, is_inner: bool = False) -> str:
    schema = schema if isinstance(schema, dict) else {}  # `true` is a schema too.
    schema = named.get(schema.get("$ref", "").rpartition("/")[2], schema)
    if choices := schema.get("enum", [schema["const"]] if "const" in schema else []):
        return _listed(" or ", map(_code, choices))
    if (either := schema.get("anyOf") or schema.get("oneOf")) and not is_inner:
        return _listed(
            ", or ", dict.fromkeys(_words(each, named, is_inner=True) for each in either)
        )
    words = _WORDS.get(str(schema.get("type")), "any JSON value")
    if fields := schema.get("properties"):
        needed = schema.get("required", ())
        listed = (_code(each) + " (optional)" * (each not in needed) for each in fields)
        return f"{words} with {_listed(', ', listed)}"
    return f"{words} (format {_code(schema['format'])})" if "format" in schema else words


def _listed(between: str, parts: Iterable[str]) -> str:
    found = list(parts)
    return between.join(found[:_MOST] + [f"{len(found) - _MOST} more"] * (len(found) > _MOST))


def _code(value: object) -> str:
    text = shorten(json.dumps(value, ensure_ascii=False), 80).replace("`", "\\u0060")
    return f"`{text}`"
