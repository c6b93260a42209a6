"""Writes values as JSON, and checks that each reads back as the value that went in."""

from __future__ import annotations

import json
import reprlib
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from decimal import Decimal
from typing import Any

from pydantic import (
    BaseModel,
    ConfigDict,
    PydanticUserError,
    RootModel,
    TypeAdapter,
    ValidationError,
)
from pydantic_core import to_jsonable_python

from corral.model import limits
from corral.model.errors import InvalidInput
from corral.values import bounds, zones
from corral.values.parts import SIMPLE, fields, left_out, parts, survived

_CONFIG = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64", ser_json_inf_nan="constants")
_COMPACT = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False)


class Codec:
    """Validates, writes and reads the values of one annotation. `what` names them in errors."""

    def __init__(self, annotation: Any, what: str) -> None:
        self.what = what
        self._untyped = annotation is Any
        try:
            # Inside a list, because pydantic takes no config for a model or dataclass by itself.
            self._adapter: TypeAdapter[list[Any]] = TypeAdapter(list[annotation], config=_CONFIG)
        except PydanticUserError:
            raise InvalidInput(
                f"{what} has the type {getattr(annotation, '__name__', annotation)}, which can't "
                "be stored. Use plain data or a pydantic model; for an ORM object, use its key."
            ) from None

    def validate(self, value: object, limit: int = limits.VALUE_BYTES) -> Any:
        if isinstance(value, Iterator) and not self._untyped:
            value = bounds.drain(value, self.what, limit)
        bounds.check(value, self.what, limit)
        try:
            return self._adapter.validate_python([value])[0]
        except ValidationError as error:
            raise self._invalid(error) from None

    def write(self, value: object, limit: int = limits.VALUE_BYTES) -> str:
        """The JSON of a validated value."""
        try:
            dumped = self._adapter.dump_json(
                [value], round_trip=True, by_alias=False, warnings=False
            )
        except ValueError:
            pass
        else:
            for stored in _spellings(value, dumped[1:-1].decode()):
                if len(stored.encode()) + len("[]") > limit:
                    raise bounds.too_large(self.what, limit)
                if self._comes_back(value, stored):
                    return stored
        bounds.check(value, self.what, limit)  # Validation may have made a secret of it.
        raise InvalidInput(
            f"{self.what} (a {type(value).__name__}) would not come back from storage as it "
            "is. Annotate it with its exact type, or pass plain data, such as a primary key."
        )

    def store(self, value: object, limit: int = limits.VALUE_BYTES) -> str:
        return self.write(self.validate(value, limit), limit)

    def read(self, stored: str, *, strict: bool | None = None) -> Any:
        try:
            found = self._load(f"[{stored}]", strict)
        except ValidationError as error:
            raise self._invalid(error) from None
        if len(found) != 1:
            raise InvalidInput(f"{self.what} is not one JSON value: {reprlib.repr(stored)}.")
        return found[0]

    def parse(self, text: str) -> Any:
        """A value as a person types it: plain text or JSON, whichever fits the annotation."""
        is_json = text.startswith(("[", "{"))
        readers: list[Callable[[str], Any]] = [self._from_text, self._from_json]
        if self._untyped and is_json:
            check_digits(text)  # This refusal is final, or the JSON would pass for text.
            readers[1] = self.read
        first, second = reversed(readers) if self._untyped else readers
        try:
            return first(text)
        except InvalidInput as refusal:
            try:
                return second(text)
            except InvalidInput as other:
                raise (other if is_json else refusal) from None

    def read_all(self, stored: str) -> list[Any] | None:
        """The values in a JSON array, or None if one of them is not valid."""
        try:
            return self._load(stored)
        except ValidationError:
            return None

    def schema(self) -> dict[str, Any]:
        """The JSON Schema of a list of these values."""
        return self._adapter.json_schema(by_alias=False)

    def _from_json(self, text: str) -> Any:
        check_digits(text)
        return self.read(text)

    def _from_text(self, text: str) -> Any:
        try:
            return self.validate(text)
        except InvalidInput:
            return self.validate(zones.revive(text))

    def _load(self, array: str, strict: bool | None = None) -> list[Any]:
        try:
            return self._adapter.validate_json(array, strict=strict, by_name=True)
        except ValidationError as error:
            # Pydantic reads no zone's name. It goes first so that a text which only looks like
            # such a time stays text.
            if error.errors()[0]["type"] == "json_invalid" or not zones.named_in(array):
                raise
        if strict:
            self._adapter.validate_json(zones.unnamed(array), strict=True, by_name=True)
        revived = zones.revive(json.loads(array))
        return self._adapter.validate_python(revived, strict=False, by_name=True)

    def _comes_back(self, value: object, stored: str) -> bool:
        try:
            return survived(value, self._load(f"[{stored}]")[0])
        except (ValueError, TypeError):  # A validator may trip over what it never gets otherwise.
            return False

    def _invalid(self, error: ValidationError) -> InvalidInput:
        faults = (
            "".join(f"{part}: " for part in fault["loc"][1:])
            + fault["msg"]
            + ("" if fault["type"] == "missing" else f", got {reprlib.repr(fault['input'])}")
            for fault in error.errors(include_url=False)[:3]
        )
        return InvalidInput(f"{self.what} is not valid: {'; '.join(faults)}.")


def check_digits(typed: str) -> None:
    """Refuses JSON with a number that would be rounded as it is read."""

    def check(number: str) -> None:
        if Decimal(number) != Decimal(repr(float(number))):
            raise InvalidInput(
                f"{reprlib.repr(number)} has more digits than a number in JSON keeps. "
                "For a decimal, put it in double quotes."
            )

    try:
        json.loads(typed, parse_float=check)
    except InvalidInput:
        raise
    except (ValueError, ArithmeticError, RecursionError):  # Its reader says what is wrong with it.
        pass


def join(members: Mapping[str, str]) -> str:
    """One JSON object from members that are JSON already."""
    return "{" + ",".join(f"{json.dumps(name)}:{value}" for name, value in members.items()) + "}"


def message(value: object, what: str, limit: int) -> str:
    """The JSON of a value whose type only its receiver knows."""
    codec = Codec(Any, what)
    codec.validate(value, limit)
    try:
        plain = to_jsonable_python(value, by_alias=False, bytes_mode="base64")
    except ValueError as error:
        raise InvalidInput(f"{what} can't be stored: {error}. Send plain data.") from None
    return codec.write(_exact(value, plain, defaults=True), limit)


def _spellings(value: object, dumped: str) -> Iterator[str]:
    """Pydantic's JSON, which suits most values, and then a more exact form."""
    if not (isinstance(value, BaseModel) and left_out(value)):
        yield dumped
    exact = _exact(value, json.loads(dumped), defaults=False)
    yield _COMPACT.encode(exact)


def _exact(value: object, plain: Any, defaults: bool) -> Any:
    """`plain`, the parsed JSON of `value`, with zones named and perhaps unset fields left out.

    A part to which a serializer of its own has given another shape stays as it is.
    """
    if type(value) in SIMPLE:
        return plain
    if isinstance(value, RootModel):
        return _exact(value.root, plain, defaults)
    if isinstance(value, datetime):
        return zones.spell(value) or plain
    if isinstance(plain, list) and len(members := parts(value)) == len(plain):
        return [_exact(*pair, defaults) for pair in zip(members, plain, strict=True)]
    if not isinstance(plain, dict):
        return plain
    if isinstance(value, dict) and len(value) == len(plain):
        return {
            _exact(key, name, defaults): _exact(value[key], plain[name], defaults)
            for key, name in zip(value, plain, strict=True)
        }
    named = fields(value) or {}
    unset = left_out(value) if isinstance(value, BaseModel) and not defaults else ()
    return {
        name: _exact(named.get(name), member, defaults)
        for name, member in plain.items()
        if name not in unset
    }
