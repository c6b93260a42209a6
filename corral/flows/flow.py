"""What a flow's code is given."""

from __future__ import annotations

import inspect
import json
import types
from collections.abc import Coroutine, Generator, Sequence
from datetime import UTC, datetime
from typing import Any, ParamSpec, Protocol, TypeVar, overload

from corral.model import limits, times
from corral.model.checks import label
from corral.model.commands import Command, Entry
from corral.model.errors import ActionFailed, InvalidInput, WaitTimeout
from corral.model.times import Duration
from corral.tasks.definition import Definition
from corral.tasks.registry import Registry
from corral.values.codec import Codec, join

P = ParamSpec("P")
R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)


class Action(Protocol[P, R_co]):
    """What `@app.action` gives."""

    name: str
    definition: Definition
    options: dict[str, Any]

    def _as_action(self, *args: P.args, **kwargs: P.kwargs) -> R_co: ...


class Flow:
    """Batches actions. A batch commits at each awaited method, and when the flow returns."""

    def __init__(self, registry: Registry, journal: Sequence[str], began: float) -> None:
        self._registry = registry
        self._journal = journal
        self._now = began
        self._position = self._journal_bytes = self._batch_bytes = self._actions = 0
        self._batch = Command("commit")
        self._patched: dict[str, bool] = {}
        self._awaited: tuple[str, Coroutine[Any, Any, Any]] | None = None
        self._failure: ActionFailed | None = None

    def do(self, action: Action[P, Any], /, *args: P.args, **kwargs: P.kwargs) -> None:
        """Adds an action to the batch."""
        self._check_awaited()
        definition = getattr(action, "definition", None)
        if definition is None or definition.kind != "action" or not self._registry.owns(definition):
            raise InvalidInput(
                f"A flow runs only this app's actions, and {action!r} is none. Define it with "
                "@app.action. An action may start any other task."
            )
        if action.options:
            raise InvalidInput(
                f"In a flow, {action.name} is a part of the batch and takes no using(). "
                "Give its options in its decorator."
            )
        stored = join(definition.signature.store(args, kwargs, limits.FLOW_VALUE_BYTES))
        size = self._batch_bytes + len(json.dumps(stored))
        if len(self._batch.actions) >= limits.BATCH_ACTIONS or size > limits.BATCH_BYTES:
            raise InvalidInput(
                f"The batch is over the limit of {limits.BATCH_ACTIONS:,} actions or "
                f"{limits.BATCH_BYTES // limits.KB} KB. Commit sooner, or start a bulk run."
            )
        self._batch_bytes = size
        self._batch.actions.append(action.name)
        self._batch.arguments.append(stored)

    def call(
        self, action: Action[P, R], /, *args: P.args, **kwargs: P.kwargs
    ) -> Coroutine[Any, Any, R]:
        """Commits the batch together with `action`, and gives what that returned."""
        self.do(action, *args, **kwargs)
        return self._to_await("call", self._call(action))

    def commit(self) -> Coroutine[Any, Any, None]:
        self._check_awaited()
        return self._to_await("commit", self._commit_if_any())

    def sleep(self, duration: Duration) -> Coroutine[Any, Any, None]:
        self._check_awaited()
        return self._to_await("sleep", self._sleep(times.seconds(duration, "The sleep")))

    @overload
    def wait_for(
        self, name: str, type: type[R], timeout: Duration | None = None
    ) -> Coroutine[Any, Any, R]: ...
    @overload
    def wait_for(
        self, name: str, type: object, timeout: Duration | None = None
    ) -> Coroutine[Any, Any, Any]: ...
    def wait_for(self, name: str, type: object, timeout: Duration | None = None) -> Any:
        """The next message called `name` that is a `type`. Raises `TimeoutError` if none comes."""
        self._check_awaited()
        codec = Codec(type, f"The message {label(name, 'The name of a message')!r}")
        seconds = None if timeout is None else times.seconds(timeout, "timeout")
        return self._to_await("wait_for", self._wait_for(name, codec, seconds))

    def now(self) -> datetime:
        """When the flow began, or last committed or woke. It is the same on every replay."""
        return datetime.fromtimestamp(self._now, UTC)

    def patched(self, name: str) -> bool:
        """False in a run that had passed this place before the patch was there, else True."""
        if label(name, "A patch's name") not in self._patched:
            ahead = self._journal[self._position : self._position + 1]
            self._patched[name] = not ahead or name in Entry.read(ahead[0]).patches
            if not ahead:
                self._batch.patches.append(name)
        return self._patched[name]

    async def _call(self, action: Action[..., R]) -> R:
        entry = await self._commit("call")
        value: R = action.definition.signature.result.read(entry.value or "null")
        return value

    async def _commit_if_any(self) -> None:
        if self._batch.actions:
            await self._commit("commit")

    async def _sleep(self, seconds: float) -> None:
        await self._commit("sleep", seconds)
        await self._exchange(Command("outcome", point="end of sleep", seconds=seconds))

    async def _wait_for(self, name: str, codec: Codec, seconds: float | None) -> Any:
        schema = json.dumps(codec.schema())
        await self._commit(f"wait_for {name}", seconds)
        command = Command(
            "outcome", point=f"end of {name}", seconds=seconds, message=name, schema=schema
        )
        while (message := (await self._exchange(command)).value) is not None:
            try:
                return codec.read(message, strict=True)
            except InvalidInput as refusal:
                command.value, command.error = message, str(refusal)
        raise WaitTimeout(f"No message {name!r} came within {seconds:g} s.")

    async def _commit(self, point: str, seconds: float | None = None) -> Entry:
        command = self._close_batch(point)
        command.seconds = seconds
        entry = await self._exchange(command)
        if entry.failed:
            self._failure = ActionFailed(entry.failed, entry.error or "")
            raise self._failure
        return entry

    def _close_batch(self, point: str) -> Command:
        command, self._batch, self._batch_bytes = self._batch, Command("commit"), 0
        command.point, command.iteration = point, self._actions + 1
        self._actions += len(command.actions)
        return command

    @types.coroutine
    def _exchange(self, command: Command) -> Generator[Command, Entry, Entry]:
        if self._position >= limits.JOURNAL_ENTRIES or self._journal_bytes > limits.JOURNAL_BYTES:
            raise InvalidInput(
                f"The flow's history is over the limit of {limits.JOURNAL_ENTRIES:,} commits and "
                f"waits, or {limits.JOURNAL_BYTES // limits.MB} MB of results and messages. "
                "Use a chain for a long loop, or let an action start the next flow."
            )
        entry = yield command
        self._journal_bytes += len(self._journal[self._position])
        self._position, self._now, self._failure = self._position + 1, entry.at, None
        return entry

    def _to_await(self, method: str, work: Coroutine[Any, Any, R]) -> Coroutine[Any, Any, R]:
        self._awaited = method, work
        return work

    def _check_awaited(self) -> None:
        last, self._awaited = self._awaited, None
        if last and inspect.getcoroutinestate(last[1]) == inspect.CORO_CREATED:
            last[1].close()
            raise InvalidInput(
                f"flow.{last[0]}(...) was not awaited. Write `await` before it: "
                "a flow does one thing at a time."
            )
