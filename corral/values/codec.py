"""Values as stored: JSON that is proved to come back as what went in."""

from __future__ import annotations

import dataclasses
import functools
import json
import reprlib
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

from pydantic import (
    BaseModel,
    ConfigDict,
    PydanticUserError,
    Secret,
    SecretBytes,
    SecretStr,
    TypeAdapter,
    ValidationError,
)

from corral.model import limits
from corral.model.errors import InvalidInput

_CONFIG = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64", ser_json_inf_nan="constants")
_SCALARS = frozenset({int, float, bool, type(None)})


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
        self._measure(value, limit)
        try:
            return self._adapter.validate_python([value])[0]
        except ValidationError as error:
            raise self._invalid(error) from None

    def write(self, value: object, limit: int = limits.VALUE_BYTES) -> str:
        """The JSON of a validated value."""
        try:
            stored = self._adapter.dump_json(
                [value], round_trip=True, by_alias=False, warnings=False
            )
            if len(stored) > limit:
                raise self._too_large(limit)
            survives = _same(self._adapter.validate_json(stored, by_name=True)[0], value)
        except InvalidInput:
            raise
        except ValueError:
            survives = False
        if not survives:
            self._measure(value, limit)  # validation may have made a secret of it
            raise InvalidInput(
                f"{self.what} (a {type(value).__name__}) would not come back from storage as it "
                "is. Annotate it with its exact type, or pass plain data, such as a primary key."
            )
        return stored[1:-1].decode()

    def store(self, value: object, limit: int = limits.VALUE_BYTES) -> str:
        return self.write(self.validate(value, limit), limit)

    def read(self, stored: str, *, strict: bool | None = None) -> Any:
        try:
            found = self._adapter.validate_json(f"[{stored}]", strict=strict, by_name=True)
        except ValidationError as error:
            raise self._invalid(error) from None
        if len(found) != 1:
            raise InvalidInput(f"{self.what} is not one JSON value: {reprlib.repr(stored)}.")
        return found[0]

    def parse(self, text: str) -> Any:
        as_json = functools.partial(self.read, text)
        as_text = functools.partial(self.validate, text)
        first, second = (as_json, as_text) if self._untyped else (as_text, as_json)
        try:
            return first()
        except InvalidInput as refusal:
            try:
                return second()
            except InvalidInput:
                if text.startswith(("[", "{")):
                    raise
                raise refusal from None

    def read_all(self, stored: str) -> list[Any] | None:
        """The values in a JSON array, or None if one of them is not valid."""
        try:
            return self._adapter.validate_json(stored, by_name=True)
        except ValidationError:
            return None

    def schema(self) -> dict[str, Any]:
        """The JSON Schema of a list of these values."""
        return self._adapter.json_schema(by_alias=False)

    def _measure(self, value: object, limit: int) -> None:
        """Refuses secrets, and what is too large or too deep, before pydantic spends time on it."""
        left = limit
        level = [value]
        for _ in range(limits.NESTING + 1):
            below: list[object] = []
            for part in level:
                if type(part) in _SCALARS:
                    continue
                if isinstance(part, str | bytes):
                    left -= len(part)
                elif isinstance(part, Secret | SecretStr | SecretBytes):
                    raise InvalidInput(
                        f"{self.what} holds a secret, and Corral stores values as plain text. "
                        "Read the secret inside the handler instead."
                    )
                else:
                    before = len(below)
                    below.extend(_parts(part))
                    left -= 2 * (len(below) - before)
                if left < 0:
                    raise self._too_large(limit)
            if not below:
                return
            level = below
        raise InvalidInput(f"{self.what} is nested over {limits.NESTING} levels deep. Flatten it.")

    def _too_large(self, limit: int) -> InvalidInput:
        return InvalidInput(
            f"{self.what} is over the limit of {limit // limits.KB:,} KB. "
            "Keep it in a table or a file, and pass its key."
        )

    def _invalid(self, error: ValidationError) -> InvalidInput:
        faults = (
            "".join(f"{part}: " for part in fault["loc"][1:])
            + fault["msg"]
            + ("" if fault["type"] == "missing" else f", got {reprlib.repr(fault['input'])}")
            for fault in error.errors(include_url=False)[:3]
        )
        return InvalidInput(f"{self.what} is not valid: {'; '.join(faults)}.")


def join(members: Mapping[str, str]) -> str:
    """One JSON object from members that are JSON already."""
    return "{" + ",".join(f"{json.dumps(name)}:{value}" for name, value in members.items()) + "}"


def _parts(value: object) -> Iterable[object]:
    if isinstance(value, list | tuple | set | frozenset):
        return value
    if isinstance(value, dict):
        return [*value, *value.values()]
    if isinstance(value, BaseModel):
        return [*vars(value).values(), *(value.model_extra or {}).values()]
    if dataclasses.is_dataclass(value):
        return [getattr(value, field.name) for field in dataclasses.fields(value)]
    return ()


def _same(back: object, given: object) -> bool:
    if back == given:
        return True
    if isinstance(back, datetime) and isinstance(given, datetime):
        # Python calls a time in a repeated hour unequal to every time of another zone.
        return back.isoformat() == given.isoformat()
    ours, theirs = list(_parts(back)), list(_parts(given))
    return (
        type(back) is type(given) and 0 < len(ours) == len(theirs) and all(map(_same, ours, theirs))
    )
