"""What a flow's code is given."""

from __future__ import annotations

import inspect
import itertools
import json
import types
import weakref
from collections.abc import Coroutine, Generator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, ParamSpec, TypeVar, cast, overload

from corral.flows import starts
from corral.flows.handles import Action, Startable, Started, Step
from corral.model import limits, times
from corral.model.checks import label
from corral.model.commands import Call, Command, Entry, Outcome
from corral.model.errors import ActionFailed, InvalidInput, RunFailed, WaitTimeout
from corral.model.info import RunInfo, Status
from corral.model.times import Duration
from corral.tasks.registry import Registry
from corral.values.codec import Codec, join

P = ParamSpec("P")
R = TypeVar("R")

SIDE_BY_SIDE = (
    "To work side by side, start each task with flow.start(task, ...), and then await "
    "flow.result(handle) for each."
)
_MOST_AHEAD = 100


class Flow:
    """Batches actions. A batch commits at each awaited method, and when the flow returns."""

    def __init__(self, registry: Registry, journal: Sequence[str], began: float) -> None:
        self._registry = registry
        self._journal = journal
        self._now = began
        self._position = self._journal_bytes = self._batch_bytes = self._actions = 0
        self._batch = Command("commit")
        self._patched: dict[str, bool] = {}
        self._awaited: tuple[str, Coroutine[Any, Any, Any], weakref.ref[Step[Any]]] | None = None
        self._failure: ActionFailed | RunFailed | None = None
        self._failed_run: str | None = None
        """The run that the last entry shows to have ended without completing."""
        self._starting: list[Started[Any]] = []
        self._unreported: dict[str, None] = {}
        """The ids of the started runs whose outcome the flow does not have yet, in order."""
        self._complete: dict[str, Outcome] = {}
        self._waits = 0

    def do(self, action: Action[P, Any], /, *args: P.args, **kwargs: P.kwargs) -> None:
        """Adds an action to the batch."""
        call = self._checked(action, args, kwargs)
        self._batch.actions.append(call.task)
        self._batch.arguments.append(call.args)

    def compensate(self, action: Action[P, Any], /, *args: P.args, **kwargs: P.kwargs) -> None:
        """Once the batch has committed, `action` runs if the flow fails or is cancelled."""
        self._batch.compensations.append(self._checked(action, args, kwargs))

    def start(self, task: Startable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> Started[R]:
        """Adds the start of a run to the batch. The run then works beside the flow."""
        self._check_awaited()
        definition = getattr(task, "definition", None)
        if definition is None or not self._registry.owns(definition):
            raise InvalidInput(
                f"flow.start takes one of this app's tasks, and {task!r} is none. "
                "Write flow.start(task, ...) with the task's arguments after it."
            )
        call = starts.describe(self._registry, definition, task.options, args, kwargs)
        self._make_room(call)
        self._batch.starts.append(call)
        self._starting.append(Started(self, definition))
        return self._starting[-1]

    def wait(
        self, handle: Started[Any], /, timeout: Duration | None = None
    ) -> Coroutine[Any, Any, RunInfo]:
        """Commits, then gives the run's final state. Raises `TimeoutError` if it goes on."""
        return self._to_await("wait", self._wait(handle, self._timeout_of(handle, timeout)))

    def result(
        self, handle: Started[R], /, timeout: Duration | None = None
    ) -> Coroutine[Any, Any, R]:
        """Like `wait`, but gives what the run returned, or raises `RunFailed`."""
        return self._to_await("result", self._result(handle, self._timeout_of(handle, timeout)))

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

    def _checked(
        self, action: Action[..., Any], args: Sequence[object], kwargs: Mapping[str, object]
    ) -> Call:
        self._check_awaited()
        definition = getattr(action, "definition", None)
        if definition is None or definition.kind != "action" or not self._registry.owns(definition):
            raise InvalidInput(
                f"A batch runs only this app's actions, and {action!r} is none. Define it with "
                "@app.action, or use flow.start, which takes any task."
            )
        if action.options:
            raise InvalidInput(
                f"In a flow, {action.name} is a part of the batch and takes no using(). "
                "Give its options in its decorator."
            )
        stored = definition.signature.store(args, kwargs, limits.FLOW_VALUE_BYTES)
        call = Call(action.name, join(stored))
        self._make_room(call)
        return call

    def _make_room(self, call: Call) -> None:
        batch = self._batch
        size = self._batch_bytes + len(json.dumps([call.args, call.key, call.options]))
        count = len(batch.actions) + len(batch.starts) + len(batch.compensations)
        if count >= limits.BATCH_ACTIONS or size > limits.BATCH_BYTES:
            raise InvalidInput(
                f"The batch is over the limit of {limits.BATCH_ACTIONS:,} actions and starts, or "
                f"{limits.BATCH_BYTES // limits.KB} KB. Commit sooner, or start a bulk run."
            )
        self._batch_bytes = size

    def _timeout_of(self, handle: Started[Any], timeout: Duration | None) -> float | None:
        """Checks the arguments of a wait for a run, and returns its seconds."""
        self._check_awaited()
        if not isinstance(handle, Started):
            raise InvalidInput(
                f"A flow can wait only for a handle from its own flow.start, not for {handle!r}."
            )
        if handle._flow is not self:
            raise InvalidInput(
                f"{handle!r} is a handle from another flow, or from an earlier replay of this one. "
                "Keep handles in the flow's local variables, and wait only for its own."
            )
        return None if timeout is None else times.seconds(timeout, "timeout")

    async def _wait(self, handle: Started[Any], seconds: float | None) -> RunInfo:
        outcome = await self._outcome("wait", handle, seconds)
        return RunInfo.model_validate_json(outcome["info"])

    async def _result(self, handle: Started[R], seconds: float | None) -> R:
        outcome = await self._outcome("result", handle, seconds)
        if "result" not in outcome:
            self._failure = RunFailed(RunInfo.model_validate_json(outcome["info"]))
            raise self._failure
        last = self._registry.by_name.get(outcome["task"], handle._definition)
        if outcome["result"] == "null" and (last.traits.has_items or last.traits.has_steps):
            return cast(R, None)
        return cast(R, last.signature.result.read(outcome["result"]))

    async def _outcome(self, point: str, handle: Started[Any], seconds: float | None) -> Outcome:
        """Waits for a run, and prefetches the outcomes of others, which are final if complete.

        It prefetches no more than the flow has waited for so far, which bounds the waste.
        """
        if not handle._rolled_back_by:
            await self._commit_if_any()
        self._waits += 1
        if handle.id in self._complete:
            return self._complete[handle.id]
        self._unreported.pop(handle.id, None)
        command = self._close_batch(point)  # It is empty, but may hold patches.
        command.kind, command.run, command.seconds = "outcome", handle.id, seconds
        command.ahead = list(itertools.islice(self._unreported, min(self._waits - 1, _MOST_AHEAD)))
        entry = await self._exchange(command)
        for id in entry.outcomes.keys() - {handle.id}:
            self._complete[id] = entry.outcomes[id]
            self._unreported.pop(id, None)
        outcome = entry.outcomes.get(handle.id, {})
        if error := entry.error or outcome.get("error"):
            raise InvalidInput(error)
        if not outcome:
            name = handle._definition.name
            raise WaitTimeout(f"Run {handle.id} of {name} did not end within {seconds or 0:g} s.")
        if "info" in outcome and json.loads(outcome["info"])["status"] != Status.COMPLETE:
            self._failed_run = handle.id
        return outcome

    async def _call(self, action: Action[..., R]) -> R:
        entry = await self._commit("call")
        value: R = action.definition.signature.result.read(entry.value or "null")
        return value

    async def _commit_if_any(self) -> None:
        if not self._batch.is_empty:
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
        while (entry := await self._exchange(command)).value is not None:
            try:
                return codec.read(entry.value, strict=True)
            except InvalidInput as refusal:
                command.value, command.error, command.until = entry.value, str(refusal), entry.until
        raise WaitTimeout(f"No message {name!r} came within {seconds:g} s.")

    async def _commit(self, point: str, seconds: float | None = None) -> Entry:
        command, handles, self._starting = self._close_batch(point), self._starting, []
        command.seconds = seconds
        entry = await self._exchange(command)
        if entry.failed:
            for handle in handles:
                handle._rolled_back_by = entry.failed
            self._failure = ActionFailed(entry.failed, entry.error or "")
            raise self._failure
        for handle, id in zip(handles, entry.started, strict=True):
            handle._id, self._unreported[id] = id, None
        return entry

    def _close_batch(self, point: str) -> Command:
        command, self._batch, self._batch_bytes = self._batch, Command("commit"), 0
        command.point, command.iteration = point, self._actions + 1
        self._actions += len(command.actions) + len(command.compensations)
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
        self._position, self._now = self._position + 1, entry.at
        self._failure = self._failed_run = None
        return entry

    def _to_await(self, method: str, work: Coroutine[Any, Any, R]) -> Coroutine[Any, Any, R]:
        step = Step(work)
        self._awaited = method, work, weakref.ref(step)
        return step

    def _check_awaited(self) -> None:
        if not (unawaited := self._drop_unawaited()):
            return
        method, is_kept = unawaited
        if is_kept:
            raise InvalidInput(
                f"A flow awaits one thing at a time, so flow.{method}(...) can't be put by for "
                f"later, as for asyncio.gather. {SIDE_BY_SIDE}"
            )
        raise InvalidInput(f"flow.{method}(...) was not awaited. Write `await` before it.")

    def _drop_unawaited(self) -> tuple[str, bool] | None:
        """Closes a step that was never awaited. Returns its method, and whether it was kept."""
        last, self._awaited = self._awaited, None
        if last is None or inspect.getcoroutinestate(last[1]) != inspect.CORO_CREATED:
            return None
        last[1].close()
        return last[0], last[2]() is not None
