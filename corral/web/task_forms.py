"""The form that starts a task: its arguments, carried values, file and options."""

import contextlib
import json
from collections.abc import Mapping
from datetime import timedelta
from functools import partial
from typing import Any

from pydantic_core import to_jsonable_python
from starlette.datastructures import FormData

from corral.api.tasks import Task
from corral.model import options
from corral.model.errors import InvalidInput
from corral.model.rows import RunRow
from corral.model.turns import PRIORITIES
from corral.ops import starting
from corral.ops.words import duration_of, duration_text
from corral.sources.files.options import check_option
from corral.tasks import tenants
from corral.values import keys
from corral.values.codec import Codec
from corral.web import forms
from corral.web.attachments import Attachment
from corral.web.forms import Field


class TaskForm:
    def __init__(self, task: Task[..., Any], carried: list[str], tenant: str | None = None) -> None:
        """It asks for the `carried` variables, and for the one named `tenant`."""
        definition = task.definition
        self._task, self.previews = task, starting.can_preview(task)
        self.arguments = [_argument_field(task, name) for name in definition.signature.parameters]
        self.tenant = [_tenant_field(task, tenant)] if tenant else []
        self.carried = [_carried_field(name) for name in carried]
        kind, settings = definition.option_kind, definition.settings()
        self.options = [priority_field(settings.priority or "normal")]
        self.options += option_fields(kind, settings) + [later()] * (not self.previews)
        self.file, self.file_format = None, _file_format()
        self.has_own_list = definition.options.get("over") is not None
        self.attached: Attachment | None = None
        if "over" in options.fields(kind):
            hint = f"CSV, TSV, JSON Lines or Excel, with a row for each item. {_columns(task)}"
            self.file = Field("file", "List", "file", not self.has_own_list, hint=hint)
            self._file_hint = hint
            self.file.hint += " Without a file, the task uses its own list." * self.has_own_list

    def attach(self, file: Attachment | None) -> None:
        if self.file and file:
            self.attached, self.file.hint, self.file.placeholder = file, self._file_hint, file.name
            self.file.required = bool(file.fault) and not self.has_own_list
            self.file.error = " ".join(filter(None, [self.file.error, file.fault]))

    def fill(self, run: RunRow, file_format: Mapping[str, Any]) -> None:
        """Puts in what an earlier run of the task was started with."""
        arguments, carried = json.loads(run.args), json.loads(run.context or "{}")
        given = json.loads(run.options)
        if PRIORITIES[run.priority] != (self._task.definition.settings().priority or "normal"):
            given["priority"] = PRIORITIES[run.priority]
        for each in self.arguments:
            if (name := each.name.partition(".")[2]) in arguments:
                each.fill(arguments[name])
        for each in self.tenant + self.carried:
            if (value := carried.get(each.name.partition(".")[2])) is not None:
                each.fill(_as_typed(each, value))
        for each in self.options:
            if (value := given.get(each.name)) is not None:
                is_duration = options.OPTIONS[each.name].takes is timedelta
                each.fill(duration_text(value) if is_duration else value)
        for each in self.file_format:
            if value := file_format.get(each.name.partition(".")[2]):
                each.fill(r"\t" if value == "\t" else value)

    def read(self, sent: FormData) -> tuple[Task[..., Any], dict[str, Any]] | None:
        """The task with its options, and its arguments. None if a field has an error."""
        groups = (self.arguments, self.tenant + self.carried, self.options, self.file_format)
        arguments, carried, given, file_format = (
            values and {name.partition(".")[2] or name: value for name, value in values.items()}
            for values in [forms.read(group, sent) for group in groups]
        )
        if self.attached and self.attached.fault:
            return None
        if self.file and self.file.required and not self.attached:
            self.file.error = "Choose a file."
            return None
        if arguments is None or carried is None or given is None or file_format is None:
            return None
        if self.attached:
            given["over"] = self.attached.as_list(file_format)
        if carried:
            given["context"] = {**(self._task.definition.options.get("context") or {}), **carried}
        return self._task._using(given), arguments

    def explain(self, error: str) -> str:
        """Puts a refusal of the file beside it. Returns what to say above the form."""
        if self.file and error.startswith(("Can't use", "Can't read")):
            self.file.error, error = error, ""
        return error or "Nothing was started. Mend what is marked below."

    def advice(self, name: str, value: str | None) -> str:
        """How a refusal of the file names one of the fields below it."""
        field = next(each for each in self.file_format if each.name == f"file.{name}")
        if value is None:
            return f"leave {field.label} empty below"
        choice = next((text for text, each in field.choices.items() if each == value), value)
        return f'set {field.label} to "{choice}" below'


def _as_typed(field: Field, value: object) -> str:
    """A text as it is, unless the field would read it as JSON of another value."""
    with contextlib.suppress(InvalidInput):
        if isinstance(value, str) and value and field.convert(value) == value:
            return value
    return json.dumps(value, ensure_ascii=False)


def _columns(task: Task[..., Any]) -> str:
    item = task.definition.signature.item_type
    mapper = keys.mapper_of(item)
    names = keys.attributes(mapper) if mapper else getattr(item, "model_fields", None)
    return f"Its columns: {', '.join(names)}." if names else ""


def _argument_field(task: Task[..., Any], name: str) -> Field:
    signature = task.definition.signature
    parameter, codec, default = signature.parameters[name], signature.codecs[name], forms.LEFT_OUT
    if parameter.default is not parameter.empty:
        default = to_jsonable_python(parameter.default, bytes_mode="base64", fallback=str)
    made = forms.from_schema(f"arg.{name}", forms.label_of(name), codec.schema(), default)
    made.convert = partial(_argument, codec, made.control == "datetime-local")
    return made


def _argument(codec: Codec, is_time: bool, value: Any) -> Any:
    try:
        return codec.read(json.dumps(value))
    except InvalidInput as error:
        if is_time and value:  # It may be a NaiveDatetime, whose schema is the same.
            return _argument(codec, False, value[: len("2027-01-31T09:00:00")])
        raise InvalidInput(str(error).removeprefix(f"{codec.what} is not valid: ")) from None


def _carried_field(name: str) -> Field:
    hint = "A value that the app carries into the run's work. Text, or JSON."
    return Field(f"context.{name}", forms.label_of(name), hint=hint, convert=Codec(Any, name).parse)


def _tenant_field(task: Task[..., Any], name: str) -> Field:
    settings = task.definition.settings()
    declared = (settings.context or {}).get(name)
    made = Field(f"context.{name}", "Tenant", convert=_tenant)
    made.required = settings.needs_tenant and declared is None
    made.placeholder = "" if declared is None else str(declared)
    made.hint = 'Whom the run is for. 7 is carried as a number, and "7" as text.'
    return made


def _tenant(typed: str) -> object:
    value = Codec(Any, "The tenant").parse(typed.strip())
    value = value if type(value) in (int, str) else typed.strip()  # 1e5 and true are names.
    tenants.text(value)
    return value


def priority_field(unless_chosen: str) -> Field:
    declared = options.OPTIONS["priority"]
    made = Field("priority", "Priority", "select", hint=declared.description)
    made.choices, made.placeholder = {each: each for each in declared.choices}, unless_chosen
    return made


def later() -> Field:
    return forms.when("at", "Start at", required=False, hint="If empty, it starts now.")


def option_fields(kind: str, now: options.Settings) -> list[Field]:
    """The options that `kind` takes. One that is left alone keeps the value that it has `now`."""
    found = []
    for name, declared in options.fields(kind).items():
        if declared.scope == "start" or not declared.in_forms:
            continue
        if name == "commit_every" and not now.database_only:
            continue
        if name == "batch" and not now.batch:
            continue
        value, is_duration = getattr(now, name), declared.takes is timedelta
        made = Field(name, forms.label_of(name), hint=declared.description)
        made.convert = partial(_option, kind, name, is_duration)
        if declared.takes is bool:
            made.control, made.default = "checkbox", ["on"] * value
        elif is_duration:
            made.placeholder = "no limit" if value is None else duration_text(value)
            made.hint += " As 30s, 10m or 2h."
        elif declared.takes is int:
            made.control = "number"
            made.placeholder = "no limit" if value is None else str(value)
        else:
            made.choices = {str(each): each for each in declared.choices}
            made.control, made.placeholder = "select" if made.choices else "text", str(value or "")
        found.append(made)
    return sorted(found, key=lambda each: each.control == "checkbox")


def _option(kind: str, name: str, is_duration: bool, value: Any) -> Any:
    value = duration_of(value, "This") if is_duration else value
    return options.checked(kind, {name: value})[name]


def _file_format() -> list[Field]:
    """The options of `File`, for a file that can be read in two ways."""
    dates = {"day-first": "day-first", "month-first": "month-first"}
    found = [
        Field("file.dates", "Dates", "select", choices=dates),
        Field("file.decimal", "Decimal mark", "select", choices={"point": ".", "comma": ","}),
        Field("file.encoding", "Encoding", hint="Such as utf-8 or cp1252."),
        Field("file.delimiter", "Delimiter", hint="The character between cells."),
        Field("file.sheet", "Sheet", hint="Its name, in a workbook with several."),
    ]
    for each in found:
        each.placeholder = "From the file"
        each.convert = partial(check_option, each.name.partition(".")[2], called="This")
    return found
