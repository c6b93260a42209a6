"""Forms made from JSON Schemas: the control for each type, and the value that it sends."""

import contextlib
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal

from starlette.datastructures import FormData

from corral.model.errors import InvalidInput
from corral.ops.words import time_of
from corral.values.codec import check_digits
from corral.web import numbers

Schema = Mapping[str, Any]

_FORMATS = {"date": "date", "time": "time", "date-time": "datetime-local"}
_DEEPEST = 3  # A model that is nested further is typed as JSON.
_PLACE = re.compile(r"(?:^|(?<=; ))(\d{1,9}): ")
LEFT_OUT: Any = object()


@dataclass
class Field:
    name: str
    label: str
    control: str = "text"
    """An <input>'s type, or number, select, checkboxes, lines, json or group."""
    required: bool = False
    nullable: bool = False
    hint: str = ""
    placeholder: str = ""
    default: list[str] = field(default_factory=list)
    """What the control holds at first."""
    choices: dict[str, Any] = field(default_factory=dict)
    parts: list["Field"] = field(default_factory=list)
    """A group's fields, or the one that describes each line of a list."""
    number: Literal["whole", "float", "decimal"] = "whole"
    """A number's kind. A decimal is sent as text, so that no digit is lost."""
    instant: str = ""
    """A time that it holds in UTC, until the page's script puts it in the reader's zone."""
    convert: Callable[[Any], Any] = lambda value: value
    """Turns its JSON value into the one to use, or raises InvalidInput."""
    sent: list[str] | None = None
    error: str = ""

    @property
    def texts(self) -> list[str]:
        return self.default if self.sent is None else self.sent

    @property
    def text(self) -> str:
        return self.texts[0] if self.texts else ""

    @property
    def is_optional(self) -> bool:
        """Whether to label it "(optional)", because no default or placeholder shows that."""
        return (self.nullable or not self.required) and not (any(self.default) or self.placeholder)

    @property
    def is_faulty(self) -> bool:
        return bool(self.error) or any(part.is_faulty for part in self.parts)

    def read(self, form: FormData) -> Any:
        """The value that was sent, or LEFT_OUT if the default applies or there is an `error`."""
        self.sent = [each for each in form.getlist(self.name) if isinstance(each, str)]
        try:
            value = self._json(form)
            return LEFT_OUT if value is LEFT_OUT else self._converted(value)
        except InvalidInput as error:
            self.error = str(error)
            return LEFT_OUT

    def fill(self, value: Any) -> None:
        """Shows a JSON value as if it had been typed."""
        if self.control == "group":
            for part in self.parts:
                if isinstance(value, dict) and (key := part.name.rpartition(".")[2]) in value:
                    part.fill(value[key])
        elif self.control == "datetime-local" and value:
            self._fill_time(str(value).partition("[")[0])  # A zone's name may follow the offset.
        elif (
            texts := [] if value is None and self.nullable else _texts(self, value)
        ) != self.default:
            self.sent = texts
            if self.control == "time" and len(self.text) > len("09:00:00"):
                self.control = "text"  # The browser's picker has no zone.

    def _fill_time(self, text: str) -> None:
        self.sent = [text]
        with contextlib.suppress(ValueError):  # It was stored when the argument had another type.
            time = datetime.fromisoformat(text)
            if not time.second and not time.microsecond:
                self.instant = text if time.tzinfo else ""
                self.sent = [f"{time.astimezone(UTC) if time.tzinfo else time:%Y-%m-%dT%H:%M}"]
                return
        self.control = "text"

    def _converted(self, value: Any) -> Any:
        """Pydantic counts a list's places from 0, and people count them from 1."""

        def place(found: re.Match[str]) -> str:
            at = int(found[1])
            if at >= len(value):
                return found[0]
            return f"Line {self._lines[at][0]}: " if self.control == "lines" else f"Item {at + 1}: "

        try:
            return self.convert(value)
        except InvalidInput as error:
            if not isinstance(value, list):
                raise
            raise InvalidInput(_PLACE.sub(place, str(error))) from None

    @property
    def _lines(self) -> list[tuple[int, str]]:
        """Those that are not empty, with their numbers."""
        numbered = enumerate(map(str.strip, self.text.splitlines()), 1)
        return [(number, line) for number, line in numbered if line]

    def _json(self, form: FormData) -> Any:
        if self.control == "group":
            values = read(self.parts, form)
            return LEFT_OUT if values is None else {n.rpartition(".")[2]: values[n] for n in values}
        is_empty = not any(self.texts)
        if not self.required and (self.texts == self.default or (is_empty and not self.default)):
            return LEFT_OUT
        if self.control == "checkbox":
            return not is_empty
        if is_empty and self.nullable:
            return None
        if self.control == "checkboxes":
            return [self._choice(text) for text in self.texts]
        if self.control == "lines":
            return [self._line(number, line, form) for number, line in self._lines]
        if is_empty and (self.required or self.control != "text"):
            raise InvalidInput("This needs a value.")
        return self._one(self.text, form)

    def _line(self, number: int, text: str, form: FormData) -> Any:
        try:
            return self.parts[0]._one(text, form, in_a_list=True)
        except InvalidInput as error:
            raise InvalidInput(f"Line {number}: {error}") from None

    def _one(self, text: str, form: FormData, in_a_list: bool = False) -> Any:
        if self.control == "number":
            plain = numbers.read(text, is_whole=self.number == "whole", in_a_list=in_a_list)
            if self.number == "decimal":
                return plain
            return int(plain) if plain.lstrip("+-").isdigit() else float(plain)
        if self.control == "select":
            return self._choice(text)
        if self.control == "datetime-local":
            return time_of(text, "This", str(form.get("zone") or "UTC")).isoformat()
        if self.control == "text":
            return text.replace("\r\n", "\n")
        if self.control == "json":
            check_digits(text)
            with contextlib.suppress(ValueError, RecursionError):
                return json.loads(text)
        return text  # if that is not what the type wants, its own check says so

    def _choice(self, text: str) -> Any:
        if text not in self.choices:
            raise InvalidInput("Choose from what is offered.")
        return self.choices[text]


def read(fields: list[Field], form: FormData) -> dict[str, Any] | None:
    """The values that differ from their defaults, or None if a field has an error."""
    values = {each.name: each.read(form) for each in fields}
    if any(each.is_faulty for each in fields):
        return None
    return {name: value for name, value in values.items() if value is not LEFT_OUT}


def label_of(name: str) -> str:
    words = name.replace("_", " ").strip()
    return words[:1].upper() + words[1:]


def from_schema(name: str, label: str, of_list: Schema, default: Any = LEFT_OUT) -> Field:
    """`of_list` describes a list of such values, as `Codec.schema` does. `default` is JSON."""
    return _field(name, label, of_list.get("items", {}), default, of_list.get("$defs", {}), 0)


def _field(name: str, label: str, schema: Schema, default: Any, defs: Schema, depth: int) -> Field:
    def resolved(part: Schema) -> Schema:
        found: Schema = defs.get(part.get("$ref", "").rpartition("/")[2], part)
        return found

    ways = [resolved(each) for each in schema.get("anyOf", [schema])]
    made = Field(name, label, "json", default is LEFT_OUT, hint=schema.get("description", ""))
    made.nullable = any(each.get("type") == "null" for each in ways)
    ways = [each for each in ways if each.get("type") != "null"]
    types = [each.get("type") for each in ways]
    only: Schema = ways[0] if len(ways) == 1 else {}
    if "enum" in only or "const" in only:
        made.control = "select"
        made.choices = {_text(each): each for each in only.get("enum") or [only["const"]]}
    elif types == ["boolean"] and (made.nullable or made.required):
        made.control, made.choices = "select", {"Yes": True, "No": False}
    elif types == ["boolean"]:
        made.control = "checkbox"
    elif types == ["integer"]:
        made.control = "number"
    elif types in (["number"], ["integer", "number"], ["number", "integer"]):
        made.control, made.number = "number", "float"
    elif types == ["number", "string"]:
        made.control, made.number = "number", "decimal"
    elif types == ["string"]:
        made.control = _FORMATS.get(only.get("format", ""), "text")
        made.placeholder = "PT1H30M or 01:30:00" * (only.get("format") == "duration")
    elif types == ["array"] and "items" in only and depth < _DEEPEST:
        item = _field(name, label, only["items"], LEFT_OUT, defs, _DEEPEST)
        if item.choices:
            made.control, made.choices = "checkboxes", item.choices
        elif item.control != "json":
            made.control, made.parts = "lines", [item]
    elif "properties" in only and made.required and not made.nullable and depth < _DEEPEST:
        made.control = "group"
        for key, part in only["properties"].items():
            its = LEFT_OUT if key in only.get("required", ()) else part.get("default")
            made.parts.append(_field(f"{name}.{key}", label_of(key), part, its, defs, depth + 1))
    if not made.required and default is not None:
        _set_default(made, default)
    return made


def _set_default(made: Field, default: Any) -> None:
    if made.control == "datetime-local":  # the server does not know the reader's zone yet
        made.hint = f"{made.hint} If empty, {default}.".strip()
    else:
        made.default = _texts(made, default)


def _texts(made: Field, value: Any) -> list[str]:
    """What the control sends for a JSON value."""
    if made.control == "checkbox":
        return ["on"] * bool(value)
    if made.choices:
        chosen = value if isinstance(value, list) else [value]
        return [text for text, each in made.choices.items() if each in chosen]
    if made.control == "lines" and isinstance(value, list):
        return ["\r\n".join("".join(_texts(made.parts[0], each)) for each in value)]
    if made.control == "number":
        return [numbers.written(_text(value))]
    if made.control == "json":
        return [json.dumps(value, ensure_ascii=False)]
    return [re.sub("\r?\n", "\r\n", _text(value))]


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def when(name: str, label: str, *, required: bool, hint: str = "") -> Field:
    return Field(name, label, "datetime-local", required, hint=hint, convert=datetime.fromisoformat)
