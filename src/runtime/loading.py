"""Imports the app that `--app` names."""

from __future__ import annotations

import importlib
import sys
from pathlib import Path
from types import ModuleType

from corral.app import App
from corral.errors import CorralError, InvalidInput
from corral.faults import Fault
from corral.text import printable, without_passwords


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
    try:
        module = importlib.import_module(name)
    except CorralError as error:
        raise InvalidInput(f"{where} can't be imported. {error}") from None
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            raise InvalidInput(
                f"There is no module {name} here. Run this in the app's folder, or give its file."
            ) from None
        fault = Fault.of(error, lambda text: printable(without_passwords(text)))
        raise InvalidInput(f"{where} can't be imported. Mend this:\n{fault.traceback}") from None
    if file and Path(module.__file__ or "").resolve() != file:
        raise InvalidInput(f"{where} has the name of another module, {name}. Rename the file.")
    return module
