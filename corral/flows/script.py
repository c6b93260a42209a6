"""Runs a flow's code along its journal, up to the first ask that has no entry yet."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Coroutine, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from corral.flows.flow import Flow
from corral.model import limits
from corral.model.commands import Ask, Entry, Reply
from corral.model.context import in_flow
from corral.model.errors import InvalidInput
from corral.model.faults import Fault

if TYPE_CHECKING:
    from corral.api.app import App
    from corral.api.tasks import Definition

_SLICE = 0.3  # Temporal takes two seconds of workflow code for a deadlock
_FOREIGN = (
    "A flow may await only the methods of `flow`. Use flow.sleep to wait, "
    "and an action for anything outside."
)


class Script:
    def __init__(self) -> None:
        self._journal: list[str] = []
        self._length = 0
        self._opened: Reply | None = None
        self._play: _Play | None = None

    def hear(self, reply: Reply | None) -> bool:
        """False if the stored journal has lost an entry that this script has."""
        if reply:
            self._journal += reply.entries
            self._length = reply.length
            self._opened = reply if reply.task else self._opened
        return self._length >= len(self._journal)

    def ask(self, app: App) -> Ask:
        return replace(self._ask(app), position=len(self._journal))

    def _ask(self, app: App) -> Ask:
        if self._opened is None or self._opened.task is None:
            return Ask("open")
        if len(self._journal) < self._length:
            return Ask("look")
        definition = app.registry.find(self._opened.task, "flow")
        if definition is None:
            return Ask("stall", error=f"a worker that knows the flow {self._opened.task}")
        play = self._play = self._play or _Play(definition, self._journal, self._opened)
        began = time.monotonic()
        while play.position < len(self._journal):
            if time.monotonic() - began > _SLICE:
                return Ask("look")
            entry = Entry.read(self._journal[play.position])
            did = _told(app, entry.point, entry.actions)
            does = _told(app, play.ask.point, play.ask.shape())
            if did != does:
                self._play = None
                return Ask(
                    "stall",
                    error=f"the flow's code to match this run, which at step {play.position + 1} "
                    f"did {did}, where the code now does {does}. "
                    "Undo the edit, or put it under flow.patched",
                )
            play.answer(entry)
        return play.ask


def _told(app: App, point: str, actions: Iterable[tuple[str, int]]) -> str:
    """What happened at one position, with each action under its present name."""
    names = ((app.registry.find(name, "action"), name, count) for name, count in actions)
    listed = ", ".join(f"{count} {now.name if now else name}" for now, name, count in names)
    return f"{point} with {listed}" if listed else point


class _Play:
    """The flow's coroutine, and the ask at which it has stopped."""

    def __init__(self, definition: Definition, journal: list[str], opened: Reply) -> None:
        self._definition = definition
        self._flow = Flow(definition.app, journal, opened.began)
        self._code: Coroutine[Any, Any, Ask] = self._whole(opened.args)
        self.position = 0
        self.ask = self._resume(None)

    def answer(self, entry: Entry) -> None:
        self.position += 1
        self.ask = self._resume(entry)

    async def _whole(self, args: str) -> Ask:
        signature = self._definition.signature
        value = await self._definition.fn(self._flow, **signature.read(args))
        self._flow._check_awaited()
        result = signature.result.store(value, limits.FLOW_VALUE_BYTES)
        return replace(self._flow._close_batch("return"), kind="finish", value=result)

    def _resume(self, entry: Entry | None) -> Ask:
        loop, token = asyncio.get_running_loop(), in_flow.set(True)
        asyncio._set_running_loop(None)  # or the code could set timers that a replay would miss
        try:
            ask = self._code.send(entry)
            return ask if isinstance(ask, Ask) else self._failed(InvalidInput(_FOREIGN))
        except StopIteration as returned:
            finish: Ask = returned.value
            return finish
        except BaseException as error:
            if isinstance(error, RuntimeError) and "event loop" in str(error):
                error = InvalidInput(_FOREIGN).with_traceback(error.__traceback__)
            return self._failed(error)
        finally:
            asyncio._set_running_loop(loop)
            in_flow.reset(token)

    def _failed(self, error: BaseException) -> Ask:
        fault = Fault.of(error, self._definition.app.binding.unprepared.scrub)
        cause: BaseException | None = error
        while cause and cause is not self._flow._failure:
            cause = cause.__context__
        return Ask(
            "fail",
            point=f"raise {type(error).__name__}",
            error=fault.error,
            traceback=fault.traceback,
            forget=cause is not None,
        )
