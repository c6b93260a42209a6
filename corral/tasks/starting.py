"""Starts runs of one task, with one set of options: for callers, handlers, flows and schedules."""

from __future__ import annotations

import contextlib
import itertools
import json
import logging
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Connection

from corral.db.database import Database
from corral.model import limits, options
from corral.model.errors import InvalidInput
from corral.model.roles import Previewed
from corral.model.rows import RunRow
from corral.model.text import shorten
from corral.model.transitions import Transition
from corral.model.turns import LEVELS, NORMAL
from corral.sources import iterables, originals
from corral.store import authors, endings, pages, runs, starts
from corral.store.starts import NewRun
from corral.tasks import carrying, tenants, tracing
from corral.tasks.definition import Definition
from corral.tasks.registry import Registry
from corral.values.codec import join

Arguments = tuple[str, str | None]
"""A run's arguments as JSON, and a job's key."""

_RUNS_IN_A_WRITE = 1000

log = logging.getLogger("corral")


class Start(contextlib.ExitStack):
    """All validation comes before `store`, which writes in the caller's transaction."""

    def __init__(
        self,
        registry: Registry,
        definition: Definition,
        given: Mapping[str, Any],
        now: datetime,
        parent: RunRow | None = None,
    ) -> None:
        """`given` holds the options from `using`."""
        super().__init__()
        self._registry, self._definition, self._now = registry, definition, now
        self._options = every = {**definition.options, **given}
        options.check_batch(definition.name, definition.options.get("batch"), given.get("batch"))
        definition.signature.check_list()
        self.dedupe_key: str | None = None if every.get("dry_run") else every.get("dedupe_key")
        self._parent = parent.id if parent else None
        self._depth = parent.depth + 1 if parent else 0
        self._due = every.get("at") or now + timedelta(seconds=every.get("after") or 0)
        self._context = carrying.capture(registry, every.get("context"))
        self._tenant = tenants.of_start(registry, definition, self._context)
        inherited = parent.priority if parent else NORMAL
        self._priority = LEVELS[every["priority"]] if every.get("priority") else inherited
        self._trace = tracing.capture()
        self._stored = self._options_to_store(given)
        self._list = self._copy_list(given.get("over"))
        self.previewed: Previewed | None = None
        """The session in which a command has shown what a no-code run will change."""

    def _options_to_store(self, given: Mapping[str, Any]) -> dict[str, Any]:
        definition, every = self._definition, self._options
        stored = options.to_store(given)
        stored |= {name: every[name] for name in options.FIXED_AT_THE_START if every.get(name)}
        if definition.code and (every.get("dry_run") or every.get("request")):
            stored["code"] = definition.code  # An approval is for the code that was shown.
        if queue := definition.queue:
            stored |= queue.stored()
        if quiet := every.get("debounce"):
            longest = every.get("debounce_at_most") or 10 * quiet
            stored |= {"debounce": quiet, "debounce_at_most": longest}
        # A run just past max_depth still gets its on_finish. Deeper ones don't, or it would loop.
        reports = self._depth <= self._registry.max_depth + 1 and not every.get("dry_run")
        if reports and (action := definition.on_finish):
            stored["on_finish"] = [action.name, next(iter(action.signature.parameters))]
            if priority := action.options.get("priority"):
                stored["on_finish"].append(LEVELS[priority])
            if expires := action.options.get("expires"):
                stored["on_finish_expires"] = expires
        return stored

    def _copy_list(self, over: object) -> iterables.Spool | None:
        definition = self._definition
        if over is None:
            if definition.takes_a_list and definition.options.get("over") is None:
                raise InvalidInput(
                    f"{definition.name} has no list. Give it one with using(over=...) or "
                    "--over FILE, or with over= in its decorator."
                )
            return None
        with contextlib.ExitStack() as stack:
            self._file = stack.enter_context(originals.Original())
            item_type = definition.signature.item_type
            listed = iterables.paged(over, item_type, definition.name, self._file)
            file = stack.enter_context(iterables.Spool.scratch())
            spool = iterables.Spool(file, pages.rows("", listed))
            self.push(stack.pop_all())
        self._stored["list"] = spool.digest
        return spool

    def checked(self, args: Sequence[object], kwargs: Mapping[str, object]) -> Arguments:
        definition = self._definition
        stored = definition.signature.store(args, kwargs, definition.traits.argument_bytes)
        return join(stored), definition.key_of(stored)

    def all_checked(self, many: Iterable[Mapping[str, Any]]) -> Iterator[Arguments]:
        """Checks all of them now, and keeps them in a file until they are stored."""
        name = self._definition.name
        if isinstance(many, str | bytes | Mapping) or not isinstance(many, Iterable):
            raise InvalidInput(f"start_many of {name} takes an iterable of dictionaries.")
        file = self.enter_context(tempfile.SpooledTemporaryFile(limits.MB, "w+"))  # noqa: SIM115
        for place, each in enumerate(many, 1):
            try:
                if place > limits.STARTS_AT_ONCE:
                    raise InvalidInput(f"The limit is {limits.STARTS_AT_ONCE:,} starts in a call.")
                if not isinstance(each, Mapping) or not all(isinstance(k, str) for k in each):
                    raise InvalidInput("It must be a dictionary of arguments by their names.")
                file.write(json.dumps(self.checked((), each)) + "\n")
            except InvalidInput as refusal:
                raise InvalidInput(
                    f"Element {place:,} for {name} is refused, so nothing is started. {refusal}"
                ) from None
        file.seek(0)
        return map(json.loads, file)

    def store(self, db: Database, connection: Connection, arguments: Arguments) -> str:
        """Returns the run's id, which is that of an earlier run with the same dedupe key."""
        return self._store_one(db, connection, self.new(arguments), self.dedupe_key)

    def store_many(
        self, db: Database, connection: Connection, many: Iterable[Arguments]
    ) -> list[str]:
        new = map(self.new, many)
        if key := self.dedupe_key:
            numbered = enumerate(new, 1)
            return [self._store_one(db, connection, each, f"{key} #{n}") for n, each in numbered]
        ids = []
        while some := list(itertools.islice(new, _RUNS_IN_A_WRITE)):
            starts.add(db, connection, some)
            ids += [self._finish(db, connection, each) for each in some]
        return ids

    def new(self, arguments: Arguments) -> NewRun:
        definition, (args, key) = self._definition, arguments
        return NewRun(
            *(definition.name, definition.kind, args, self._now, self._due, self._stored),
            parent=self._parent,
            depth=self._depth,
            queue=definition.queue.name if definition.queue else None,
            key=key,
            total=self._list.total if self._list else None,
            context=self._context,
            trace=self._trace,
            tenant=self._tenant,
            priority=self._priority,
            expires=self._options.get("expires"),
        )

    def _store_one(self, db: Database, connection: Connection, new: NewRun, key: str | None) -> str:
        if key is None:
            starts.add(db, connection, [new])
        elif first := self._first_with(db, connection, new, key):
            # With tenants, the other carried values only say who has asked.
            is_alike = first.context == new.context or new.tenant is not None
            if not (is_alike and self._is_same(db, connection, first, new)):
                raise _key_is_taken(key, first, new)
            return first.id
        return self._finish(db, connection, new)

    def _first_with(
        self, db: Database, connection: Connection, new: NewRun, key: str
    ) -> RunRow | None:
        """The earlier run with the dedupe key. If there is none, it stores `new`."""
        names = new.task, *self._options.get("aliases", ())
        if new.tenant is not None:  # The key may be from before the app had tenants.
            for old in starts.with_key(db, connection, names, key, None):
                whose = tenants.of_earlier(self._registry, old.context)
                if whose == new.tenant or (not whose and self._is_same(db, connection, old, new)):
                    return old
        return starts.add_once(db, connection, new, key, names)

    def _is_same(self, db: Database, connection: Connection, first: RunRow, new: NewRun) -> bool:
        signature = self._definition.signature
        if not signature.same(first.args, new.args):
            return False
        if self._list is None or first.option("list") in (None, self._list.digest):
            return bool(first.option("list") == self._stored.get("list"))
        return self._list.holds(pages.contents(db, connection, first.id), signature.item_type)

    def _finish(self, db: Database, connection: Connection, new: NewRun) -> str:
        if self._list:
            pages.add(db, connection, self._list.rows(new.id))
            self._file.store(db, connection, new.id)
        if new.task in authors.NO_CODE:
            terms = authors.terms(new.task, new.args, new.context, new.options)
            authors.add(db, connection, new.id, terms, self.previewed)
        if new.depth > (most := self._registry.max_depth):
            error = (
                f"Runs that start runs went past a depth of {most}. "
                "Use a chain for recursion, or raise App(max_depth=)."
            )
            run = runs.get(db, connection, new.id)
            endings.end(db, connection, run, Transition.CAP, new.now, error=error)
            log.error("Run %s of %s is capped: %s", new.id, new.task, error)
        return new.id


def _key_is_taken(key: str, first: RunRow, new: NewRun) -> InvalidInput:
    """A run with other carried values may be somebody else's, so nothing of it is quoted."""
    if first.context == new.context:
        whose = f"run {first.id} of {new.task}, which has other arguments or items: "
        whose += shorten(first.args, 200)
    else:
        differs = "carried values" if new.tenant is None else "arguments or items"
        whose = f"a run of {new.task} that has other {differs}"
    return InvalidInput(
        f"The dedupe_key {key!r} belongs to {whose}. If this is other work, give it another key."
    )
