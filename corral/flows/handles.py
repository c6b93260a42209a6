"""What the methods of a flow take and give: tasks, handles on runs, and steps to await."""

from __future__ import annotations

from collections.abc import Coroutine, Generator
from typing import Any, Generic, ParamSpec, Protocol, TypeVar

from corral.model.errors import InvalidInput
from corral.tasks.definition import Definition

P = ParamSpec("P")
R_co = TypeVar("R_co", covariant=True)


class Action(Protocol[P, R_co]):
    """What `@app.action` returns."""

    name: str
    definition: Definition
    options: dict[str, Any]

    def _as_action(self, *args: P.args, **kwargs: P.kwargs) -> R_co: ...


class _Run(Protocol[R_co]):
    def result(self) -> R_co: ...


class Startable(Protocol[P, R_co]):
    """What any of the app's decorators returns."""

    definition: Definition
    options: dict[str, Any]

    def start(self, /, *args: P.args, **kwargs: P.kwargs) -> _Run[R_co]: ...


class Started(Generic[R_co]):
    """A run from `flow.start`, to pass to `flow.wait` or `flow.result`."""

    def __init__(self, flow: object, definition: Definition) -> None:
        self._flow, self._definition = flow, definition
        self._id: str | None = None
        self._rolled_back_by: str | None = None

    @property
    def id(self) -> str:
        """The run's id, once the start has committed."""
        if self._id is not None:
            return self._id
        if self._rolled_back_by:
            raise InvalidInput(
                f"The start of {self._definition.name} was rolled back with its batch when "
                f"{self._rolled_back_by} failed, so there is no such run. Start it again."
            )
        raise InvalidInput(
            f"The start of {self._definition.name} has not committed, so it has no id yet. "
            "Write `await flow.commit()` first."
        )

    def __repr__(self) -> str:
        return f"<Started {self._definition.name} {self._id or 'without a run'}>"


class Step(Coroutine[Any, Any, R_co]):
    """Stands in for a coroutine, so that the flow can tell whether its code has kept hold of it."""

    def __init__(self, work: Coroutine[Any, Any, R_co]) -> None:
        self._work = work

    def __await__(self) -> Generator[Any, Any, R_co]:
        return self._work.__await__()

    def send(self, value: Any, /) -> Any:
        return self._work.send(value)

    def throw(self, *error: Any) -> Any:
        return self._work.throw(*error)

    def close(self) -> None:
        self._work.close()
