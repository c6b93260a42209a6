"""The embedded Temporal server, shared by all commands on one database.

Each user holds a shared lock on a file, which the system frees however the user ends. A keeper
process runs the server for as long as any holds it.
"""

from __future__ import annotations

import asyncio
import contextlib
import fcntl
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from corral.model import timing
from corral.model.errors import Unavailable
from corral.runtime import keeper
from corral.runtime.keeper import is_held


def installed(name: str, variable: str) -> str | None:
    if given := os.environ.get(variable):
        if not shutil.which(given):
            raise Unavailable(f"{variable} is {given}, which is no program. Mend it or unset it.")
        return given
    return shutil.which(name) or shutil.which(name, path=Path(sys.executable).parent)


def binary() -> str:
    return installed("temporal", "CORRAL_TEMPORAL_BIN") or _downloaded()


def _downloaded() -> str:
    """The SDK downloads the program only on the way to starting it."""
    from temporalio.testing import WorkflowEnvironment  # needed once on a machine

    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "corral"

    async def fetch() -> None:
        await (await WorkflowEnvironment.start_local(download_dest_dir=str(folder))).shutdown()

    def found() -> list[Path]:
        return sorted(each for each in folder.glob("temporal*") if each.suffix != ".downloading")

    if not found():
        folder.mkdir(parents=True, exist_ok=True)
        try:
            with ThreadPoolExecutor(1) as thread:  # the caller may be inside an event loop
                thread.submit(asyncio.run, fetch()).result()
        except RuntimeError as error:
            if not found():  # Otherwise the SDK only tired of waiting for a slow start.
                raise Unavailable(
                    f"Temporal's CLI is not installed, and its download failed: {error}. Install "
                    "it (conda-forge's temporalio-cli, or Homebrew's temporal), or Corral's "
                    "offline extra."
                ) from None
    return str(found()[-1])


def running(folder: Path) -> tuple[str, str] | None:
    """The addresses of the server and its UI, if it is up."""
    with contextlib.suppress(FileNotFoundError):
        if is_held(folder / keeper.ALIVE):
            address, ui = json.loads((folder / keeper.ADDRESSES).read_text())
            return address, ui
    return None


@contextlib.contextmanager
def server(folder: Path, settings: Sequence[str] = ()) -> Iterator[tuple[str, str]]:
    """Gives the addresses. A server that has to be started gets the dynamic `settings`."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with (folder / keeper.USERS).open("a") as users:
            with (folder / keeper.DOOR).open("a") as door:
                fcntl.flock(door, fcntl.LOCK_EX)
                fcntl.flock(users, fcntl.LOCK_SH)
                addresses = running(folder) or _start(folder, settings)
            yield addresses
    finally:
        deadline = time.monotonic() + timing.EMBEDDED_STOP  # the last user sees it out
        while (
            running(folder) and not is_held(folder / keeper.USERS) and time.monotonic() < deadline
        ):
            time.sleep(0.02)


def _start(folder: Path, settings: Sequence[str]) -> tuple[str, str]:
    log = folder / "temporal.log"
    with log.open("w") as output:
        starter = subprocess.run(
            [sys.executable, "-I", keeper.__file__, binary(), str(folder.resolve()), *settings],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,  # the keeper closes it once the server is up
            stderr=output,
            start_new_session=True,
        )
    if starter.returncode or not (addresses := running(folder)):
        said = log.read_text(errors="replace").strip()[-500:]
        raise Unavailable(
            f"The embedded Temporal server did not start: {said or 'it gave no reason'}. "
            f"Corral needs Temporal's CLI 1.7 or later. If {folder / 'temporal.db'} is damaged, "
            "delete it: runs are rebuilt from SQL."
        )
    return addresses
