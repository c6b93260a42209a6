"""Imports the app that `--app` names."""

from __future__ import annotations

import contextlib
import importlib
import sys
import sysconfig
import traceback
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

from corral.api.app import App
from corral.model.errors import CorralError, InvalidInput
from corral.model.faults import Fault
from corral.model.text import printable, without_passwords
from corral.tasks.scope import importing


def load(spec: str | None) -> App:
    if not spec:
        raise InvalidInput(
            "No app is named. Give --app shop.py or --app shop.tasks:app, or set CORRAL_APP."
        )
    where, _, name = spec.partition(":")
    module = _import(where)
    apps = {key: each for key, each in vars(module).items() if isinstance(each, App)}
    chosen = {each for key, each in apps.items() if key == name or not name}
    if len(chosen) == 1 or (not name and "app" in apps):
        return apps["app"] if len(chosen) > 1 else chosen.pop()
    if not apps:
        raise InvalidInput(f"{where} has no corral.App. Name the module that defines the tasks.")
    raise InvalidInput(
        f"Name one of the apps in {where}: {', '.join(f'{where}:{a}' for a in apps)}."
    )


def _import(where: str) -> ModuleType:
    sys.path.insert(0, str(Path.cwd()))
    name, file = where, Path(where).resolve() if where.endswith(".py") else None
    if file:
        if not file.is_file():
            raise InvalidInput(f"There is no file {where}. Check --app or CORRAL_APP.")
        name, folder = file.stem, file.parent
        while (folder / "__init__.py").exists():
            name, folder = f"{folder.name}.{name}", folder.parent
        sys.path.insert(0, str(folder))
    token = importing.set(True)
    try:
        module = importlib.import_module(name)
    except CorralError as error:
        *_, place = (where, *_own_lines(error))
        raise InvalidInput(f"{place}: {error}") from None
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            raise InvalidInput(
                f"There is no module {name} here. Run this in the app's folder, or give its file."
            ) from None
        fault = Fault.of(error, lambda text: printable(without_passwords(text)))
        raise InvalidInput(f"{where} can't be imported. Mend this:\n{fault.traceback}") from None
    finally:
        importing.reset(token)
    if file and Path(module.__file__ or "").resolve() != file:
        raise InvalidInput(f"{where} has the name of another module, {name}. Rename the file.")
    return module


def _own_lines(error: Exception) -> Iterator[str]:
    for frame, line in traceback.walk_tb(error.__traceback__):
        if frame.f_code.co_name == "<module>":
            yield f"{frame.f_code.co_filename}, line {line}"


def source_stamps() -> dict[Path, int]:
    """When each Python file last changed, in the folders of modules that are not installed ones."""
    installed = tuple(sysconfig.get_path(each) for each in ("stdlib", "platstdlib", "purelib"))
    files = (
        getattr(module, "__dict__", {}).get("__file__")
        for name, module in list(sys.modules.items())
        if name.partition(".")[0] not in ("corral", "__main__")
    )
    stamps = {}
    for folder in {Path(file).parent for file in files if file and not file.startswith(installed)}:
        for path in folder.glob("*.py"):
            with contextlib.suppress(OSError):  # an editor is replacing it
                stamps[path] = path.stat().st_mtime_ns
    return stamps
