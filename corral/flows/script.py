"""Runs a flow's code along its journal, up to the first command that has no entry yet."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import Coroutine, Iterable, Iterator
from dataclasses import replace
from typing import Any

from corral.engine.worker import WorkerState
from corral.flows.batch import obstacle_to_call
from corral.flows.flow import SIDE_BY_SIDE, Flow
from corral.model import limits, timing
from corral.model.commands import Command, Entry, Reply
from corral.model.errors import InvalidInput
from corral.model.faults import Fault
from corral.tasks.definition import Definition
from corral.tasks.registry import Registry
from corral.tasks.scope import in_flow

_FOREIGN = (
    "A flow may await only the methods of `flow`. Use flow.sleep to wait, "
    f"and an action for anything outside. {SIDE_BY_SIDE}"
)
_CLOSINGS = 100  # how many awaits in `finally` and `except` blocks are skipped to close a flow


class Script:
    def __init__(self) -> None:
        self._journal: list[str] = []
        self._length = 0
        self._opened: Reply | None = None
        self._replay: _Replay | None = None
        self._unwinding = False

    def close(self) -> None:
        if self._replay:
            self._replay.close()
        self._replay = None

    def forget(self) -> None:
        """Drops the cached journal, so that the code is replayed from what is stored."""
        self.close()
        self._journal, self._length, self._opened, self._unwinding = [], 0, None, False

    def take_reply(self, reply: Reply | None) -> bool:
        """False if the stored journal has lost an entry that this script has."""
        if reply:
            self._journal += reply.entries
            self._length, self._unwinding = reply.length, reply.unwinding
            self._opened = reply if reply.task else self._opened
        return self._length >= len(self._journal)

    def command(self, worker: WorkerState) -> Command:
        return replace(self._command(worker), position=len(self._journal), worker=worker.id)

    def _command(self, worker: WorkerState) -> Command:
        registry = worker.registry
        if self._unwinding:
            return Command("look", point="clean up")
        if self._opened is None or self._opened.task is None:
            return Command("open")
        if len(self._journal) < self._length:
            return Command("look")
        task = self._opened.task
        if not self._replay and (
            why := obstacle_to_call(registry, task, self._opened.args, "flow")
        ):
            return Command("stall", error=why)
        definition = registry[task]
        replay = self._replay = self._replay or _Replay(
            worker, definition, self._journal, self._opened
        )
        began = time.monotonic()
        while replay.position < len(self._journal):
            if time.monotonic() - began > timing.FLOW_SLICE:
                return Command("look")
            entry = Entry.read(self._journal[replay.position])
            did = _described(registry, entry.point, entry.actions)
            does = _described(registry, replay.command.point, replay.command.shape())
            if did == does and entry.run != replay.command.run:
                did, does = f"{did} for run {entry.run}", f"{does} for run {replay.command.run}"
            if did != does:
                self.close()
                return Command(
                    "stall",
                    error=f"at step {replay.position + 1} it "
                    f"did {did}, where the code now does {does}. "
                    "Undo the edit, or put it under flow.patched",
                )
            replay.answer(entry)
        return replay.command


def _described(registry: Registry, point: str, actions: Iterable[tuple[str, int]]) -> str:
    """What happened at one position, with each task under its present name."""

    def renamed(name: str) -> str:
        use, space, task = name.rpartition(" ")
        now = registry.by_name.get(task)
        return f"{use}{space}{now.name}" if now else name

    listed = ", ".join(f"{count} {renamed(name)}" for name, count in actions)
    return f"{point} with {listed}" if listed else point


@contextlib.contextmanager
def _as_flow_code() -> Iterator[None]:
    loop, token = asyncio._get_running_loop(), in_flow.set(True)
    asyncio._set_running_loop(None)  # or the code could set timers that a replay would miss
    try:
        yield
    finally:
        asyncio._set_running_loop(loop)
        in_flow.reset(token)


class _Replay:
    """The flow's coroutine, and the command at which it has stopped."""

    def __init__(
        self, worker: WorkerState, definition: Definition, journal: list[str], opened: Reply
    ) -> None:
        self._definition, self._scrub = definition, worker.db.scrub
        self._flow = Flow(worker.registry, journal, opened.began)
        self._code: Coroutine[Any, Any, Command] = self._whole(opened.args)
        self.position = 0
        self.command = self._resume(None)

    def answer(self, entry: Entry) -> None:
        self.position += 1
        self.command = self._resume(entry)

    async def _whole(self, args: str) -> Command:
        signature = self._definition.signature
        value = await self._definition.fn(self._flow, **signature.read(args))
        self._flow._check_awaited()
        result = signature.result.store(value, limits.FLOW_VALUE_BYTES)
        return replace(self._flow._close_batch("return"), kind="finish", value=result)

    def close(self) -> None:
        """Closes the coroutine. Its cleanup runs as flow code, and its commands are ignored."""
        with _as_flow_code(), contextlib.suppress(BaseException):
            for _ in range(_CLOSINGS):
                self._code.throw(GeneratorExit)
        self._flow._drop_unawaited()

    def _resume(self, entry: Entry | None) -> Command:
        try:
            with _as_flow_code():
                command = self._code.send(entry)
            return command if isinstance(command, Command) else self._failed(InvalidInput(_FOREIGN))
        except StopIteration as returned:
            finish: Command = returned.value
            return finish
        except BaseException as error:
            if isinstance(error, RuntimeError) and "event loop" in str(error):
                error = InvalidInput(_FOREIGN).with_traceback(error.__traceback__)
            return self._failed(error)

    def _failed(self, error: BaseException) -> Command:
        fault = Fault.of(error, self._scrub)
        cause: BaseException | None = error
        while cause and cause is not self._flow._failure:
            cause = cause.__context__
        was_caught = self._flow._failure is not None and cause is None
        run = None if was_caught else self._flow._failed_run
        return Command(
            "fail",
            point=f"raise {type(error).__name__}",
            error=fault.error,
            traceback=fault.traceback,
            run=run,
            forget=cause is not None or run is not None,
        )
