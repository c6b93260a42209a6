"""The form that starts a task: its arguments, carried values, file and options."""

import json
from datetime import timedelta
from functools import partial
from typing import Any

from pydantic_core import to_jsonable_python
from starlette.datastructures import FormData, UploadFile

from corral.api.tasks import Task
from corral.model import options
from corral.model.errors import InvalidInput
from corral.ops import starting
from corral.ops.words import duration_of, duration_text
from corral.sources.files import File
from corral.tasks import tenants
from corral.values import keys
from corral.values.codec import Codec
from corral.web import forms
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
        self.file, self.file_name, self.file_format = None, "", _file_format()
        if "over" in options.fields(kind):
            needed = definition.options.get("over") is None
            hint = f"CSV, TSV, JSON Lines or Excel, with a row for each item. {_columns(task)}"
            hint += "" if needed else " Without a file, the task uses its own list."
            self.file = Field("file", "List", "file", needed, hint=hint)

    def read(self, sent: FormData) -> tuple[Task[..., Any], dict[str, Any]] | None:
        """The task with its options, and its arguments. None if a field has an error."""
        groups = (self.arguments, self.tenant + self.carried, self.options, self.file_format)
        arguments, carried, given, file_format = (
            values and {name.partition(".")[2] or name: value for name, value in values.items()}
            for values in [forms.read(group, sent) for group in groups]
        )
        upload = sent.get("file")
        self.file_name = upload.filename or "" if isinstance(upload, UploadFile) else ""
        if self.file and self.file.required and not self.file_name:
            self.file.error = "Choose a file."
            return None
        if arguments is None or carried is None or given is None or file_format is None:
            return None
        if isinstance(upload, UploadFile) and self.file_name:
            given["over"] = File(upload.file, name=self.file_name, **file_format)
        if carried:
            given["context"] = {**(self._task.definition.options.get("context") or {}), **carried}
        return self._task._using(given), arguments

    def explain(self, error: str) -> str:
        """Puts a refusal of the file beside it. Returns what to say above the form."""
        if self.file and self.file_name:
            if error.startswith(("Can't use", "Can't read")):
                self.file.error, error = error, ""
            else:
                self.file.error = "Choose the file again, since browsers don't keep it."
        return error or "Nothing was started. Mend what is marked below."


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
            made.control, made.is_json_number = "number", True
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
    return found
