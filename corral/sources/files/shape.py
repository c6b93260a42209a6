"""Finds the columns that an item type asks for.

Pydantic's core schema describes models, dataclasses and TypedDicts alike, with aliases resolved.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import TypeAdapter

Schema = Mapping[str, Any]
# "own" has a validator that parses the text itself, so it gets the cell as written.
Kind = Literal["text", "own", "integer", "number", "date", "time", "json"]

VALUE = "\0value"  # The key of an item that is one value. No real header looks like it.

_KINDS: dict[str, Kind] = {
    "int": "integer",
    "float": "number",
    "decimal": "number",
    "date": "date",
    "datetime": "date",
    "time": "time",
    **dict.fromkeys(("function-before", "function-wrap", "function-plain"), "own"),
    **dict.fromkeys(("list", "set", "frozenset", "tuple", "dict"), "json"),
    **dict.fromkeys(("model-fields", "dataclass-args", "typed-dict"), "json"),
}
_WRAPPERS = {"definitions", "default", "nullable", "function-after", "model", "dataclass"}
_PARSERS = {"function-before", "function-wrap"}


@dataclass(frozen=True)
class Column:
    names: tuple[str, ...]  # The headers that it matches, best first.
    kind: Kind
    required: bool = True
    nullable: bool = False

    @property
    def key(self) -> str:
        """The name under which the validator expects the value."""
        return self.names[0]


@dataclass(frozen=True)
class Shape:
    form: Literal["fields", "mapping", "scalar"]
    columns: tuple[Column, ...] = ()
    extra: str = "ignore"  # What becomes of other columns: "ignore", "allow" or "forbid".
    extra_kind: Kind = "text"
    untyped: bool = False  # Any JSON value will do, not only an object.

    @classmethod
    def of_json(cls, stored: dict[str, Any]) -> "Shape":
        return TypeAdapter(cls).validate_python(stored)


def shape_of(adapter: TypeAdapter[Any]) -> Shape:
    root: Schema = adapter.core_schema
    known = {schema["ref"]: schema for schema in root.get("definitions", ())}
    layers = _layers(root, known, _WRAPPERS | _PARSERS)
    core = layers[-1]
    if core["type"] in ("any", "dict"):
        kind = _kind(core.get("values_schema", {"type": "any"}), known)
        return Shape("mapping", extra="allow", extra_kind=kind, untyped=core["type"] == "any")
    if "fields" not in core:
        return Shape("scalar", (Column((VALUE,), _kind(root, known)),))

    config = {key: value for layer in layers for key, value in layer.get("config", {}).items()}
    fields = core["fields"]
    if isinstance(fields, list):
        fields = {field["name"]: field for field in fields if field.get("init", True)}
    columns = tuple(_column(name, field, config, known) for name, field in fields.items())
    return Shape("fields", columns, config.get("extra_fields_behavior", "ignore"))


def _column(name: str, field: Schema, config: Schema, known: Schema) -> Column:
    alias = field.get("validation_alias") if config.get("validate_by_alias", True) else None
    if isinstance(alias, list):
        paths = alias if isinstance(alias[0], list) else [alias]
    else:
        paths = [[alias or name]]
    if config.get("validate_by_name"):
        paths = [*paths, [name]]
    flat = tuple(path[0] for path in paths if len(path) == 1)
    types = {layer["type"] for layer in _layers(field["schema"], known, _WRAPPERS | _PARSERS)}
    return Column(
        names=flat or (paths[0][0],),
        kind=_kind(field["schema"], known) if flat else "json",
        required=field.get("required", True) and "default" not in types,
        nullable="nullable" in types,
    )


def _kind(schema: Schema, known: Schema) -> Kind:
    core = _layers(schema, known, _WRAPPERS)[-1]
    if core["type"] == "union":
        choices = [choice[0] if isinstance(choice, tuple) else choice for choice in core["choices"]]
        kinds = {_kind(choice, known) for choice in choices}
        if kinds == {"integer", "number"}:
            return "number"
        return kinds.pop() if len(kinds) == 1 else "text"
    if core["type"] in ("literal", "enum"):
        values = core.get("expected") or [member.value for member in core["members"]]
        return "integer" if all(type(value) is int for value in values) else "text"
    return _KINDS.get(core["type"], "text")


def _layers(schema: Schema, known: Schema, wrappers: set[str]) -> list[Schema]:
    """List a schema and those inside it, down to the first that is not one of `wrappers`."""
    if schema["type"] == "definition-ref":
        return _layers(known[schema["schema_ref"]], known, wrappers)
    if schema["type"] in wrappers:
        return [schema, *_layers(schema["schema"], known, wrappers)]
    return [schema]
