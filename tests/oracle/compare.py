"""Generates programs, and runs each of them three ways."""

import asyncio
import contextvars
import dataclasses
import itertools
import random

from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from sqlalchemy import inspect

from corral.model.ways import Sharing, Way
from tests.oracle import handlers, hooks, schemas, selects


@dataclasses.dataclass(frozen=True)
class Program:
    features: frozenset = frozenset()
    hooks: frozenset = frozenset()
    key: str = "integer"
    source: str = "class"
    parts: frozenset = frozenset()
    order: str = "key"
    limit: str = "none"
    recheck: bool = True
    steps: tuple = ()
    is_async: bool = False
    in_order: bool = False


# What apps commonly have, and the way that each must get on both databases.
PRODUCTION = {
    ("soft delete", "add"): Way.TOGETHER,
    ("copy",): Way.TOGETHER,
    ("stamp trigger", "audit trigger", "soft delete", "policy", "add"): Way.IN_ORDER,
    ("trigger that reads", "statement trigger", "copy"): Way.IN_ORDER,
    ("trigger that reads", "statement trigger", "delete"): Way.IN_ORDER,
    ("cascade", "delete"): Way.IN_ORDER,
    ("unique", "rank up by much"): Way.IN_ORDER,
    ("hide busy groups", "add"): Way.IN_ORDER,
    ("stamp trigger", "touch at flush", "soft delete", "add"): Way.FLUSH_EACH,
    ("audit trigger", "log after flush", "add"): Way.FLUSH_EACH,
    ("audit trigger", "version", "add"): Way.FLUSH_EACH,
    ("audit trigger", "log", "add"): Way.FLUSH_EACH,
    ("add by SQL", "log sum"): Way.FLUSH_EACH,
}

# Features, hooks and steps that only matter together, and that chance would seldom bring together.
TRAPS = (
    ("trigger to parent", "add"),
    ("trigger that sets", "log transaction", "add"),
    ("unique", "reverse", "rank down"),
    ("unique computed", "reverse", "rank down"),
    ("self-reference", "cascade", "reverse", "delete"),
    ("self-reference", "copy below the next copy"),
    ("deferred", "move to a later group"),
    ("subquery column", "log", "add"),
    ("default from SQL", "log", "add"),
    ("default from context", "tag context", "add"),
    ("audit", "tag session", "add"),
    ("stamp", "add"),
    ("on load", "log loads"),
    ("log session", "tag session"),
    ("log transaction", "tag transaction"),
    ("log autoflush", "no autoflush"),
    ("change argument", "log argument"),
    ("log pending", "add"),
    ("reverse", "take the greatest"),
    ("unique", "reverse", "rank up"),
    ("rare trigger to next", "add"),
    ("trigger that deletes", "note", "add"),
    ("trigger from log", "log"),
    ("trigger that skips", "rare trigger to next", "add"),
    ("trigger that skips", "copy"),
    ("trigger to group", "policy on groups", "add"),
    ("trigger to group", "hide busy groups", "add"),
    ("policy on other nodes", "add"),
    ("hide when crowded", "add"),
    ("touch at flush", "trigger to parent", "add"),
    ("touch at flush", "hide next"),
    ("deferred unique", "rank up"),
    ("deferred unique", "touch at flush", "rank up"),
    ("deferred", "deferrable unique", "log", "move to a later group", "rank up"),
    ("deferred trigger", "trigger that reads", "add"),
    *PRODUCTION,
)

_ONE_WRITE = (
    *("add", "note", "log", "copy", "delete", "fail", "hide", "rank up", "rank up by much"),
    "break a key",
)
_HARMLESS = (
    *("stamp trigger", "audit trigger", "trigger that reads", "trigger to group", "policy"),
    *("trigger that skips", "statement trigger", "cascade", "deferred", "unique"),
)


def with_trap(program, trap, every):
    steps = tuple((name, every, 1) for name in trap if name in handlers.STEPS)
    return dataclasses.replace(
        program,
        features=program.features | {name for name in trap if name in schemas.FEATURES},
        hooks=program.hooks | {name for name in trap if name in hooks.HOOKS},
        order="reverse" if "reverse" in trap else program.order,
        steps=steps + program.steps[1:],
    )


def programs_of(number, count):
    """A run takes too long for shrinking, and programs are small."""
    drawn, pick = [], random.Random(number)

    @seed(number)
    @settings(max_examples=count, suppress_health_check=list(HealthCheck), phases=[Phase.generate])
    @given(_programs())
    def draw(program):
        drawn.append(dataclasses.replace(program, key=pick.choice(["integer", *schemas.KEYS])))

    draw()
    return drawn


def _programs():
    traps = st.builds(with_trap, _mixtures(), st.sampled_from(TRAPS), st.sampled_from([1, 1, 2]))
    usual = st.builds(with_trap, _mixtures(), st.sampled_from(list(PRODUCTION)), st.just(1))
    plain = st.builds(_with_plain_select, usual | traps)
    return _mixtures() | traps | plain | _one_write_each() | _one_write_each(harmless=True)


@st.composite
def _one_write_each(draw, harmless=False):
    """Each item writes one row at most, under whatever the database does to that."""
    features = st.sampled_from(_HARMLESS if harmless else sorted(schemas.FEATURES))
    criteria = st.sampled_from(["soft delete", "hide busy groups", "set at begin", "comment"])
    names = draw(st.lists(st.sampled_from(_ONE_WRITE), min_size=1, max_size=3))
    return Program(
        features=frozenset(draw(st.lists(features, min_size=1, max_size=3))),
        hooks=frozenset(draw(st.lists(criteria, max_size=1))),
        order=draw(st.sampled_from(sorted(selects.ORDERS))),
        recheck=draw(st.booleans()),
        steps=tuple((name, len(names), rest) for rest, name in enumerate(names)),
        is_async=draw(st.booleans()),
        in_order=draw(st.booleans()),
    )


def _with_plain_select(program):
    return dataclasses.replace(program, source="class", parts=frozenset())


@st.composite
def _mixtures(draw):
    """Most are plain in all but a way or two, since one hazard hides another."""

    def some(names, often):
        size = draw(st.sampled_from([0] * often + [1, 1, 2, 3]))
        return frozenset(draw(st.sampled_from(sorted(names))) for _ in range(size))

    def usually(first, names):
        return draw(st.sampled_from([first] * 2 * len(names) + sorted(names)))

    names = st.sampled_from(sorted(handlers.SIMPLE)) | st.sampled_from(sorted(handlers.STEPS))
    step = st.tuples(names, st.sampled_from([1, 1, 2, 3, 13]), st.integers(0, 12))
    return Program(
        features=some(schemas.FEATURES, 2),
        hooks=some(hooks.HOOKS, 8),
        source=usually("class", selects.SOURCES),
        parts=some(selects.PARTS, 6),
        order=draw(st.sampled_from(sorted(selects.ORDERS))),
        limit=usually("none", selects.LIMITS),
        recheck=draw(st.sampled_from([True, True, False])),
        steps=tuple(draw(st.lists(step, min_size=1, max_size=4))),
        is_async=draw(st.sampled_from([False, False, True])),
        in_order=draw(st.booleans()),
    )


def _gap(found, expected):
    if isinstance(found, list):
        found, expected = next(p for p in itertools.zip_longest(found, expected) if p[0] != p[1])
    return f"{found}, and not {expected}"


class Oracle:
    """The plain loop always connects directly with the usual driver, whatever the app does."""

    def __init__(self, kit, apps, plain, counts):
        """`apps` and `plain` are plain sessionmakers, each with the Engine that it uses."""
        self._kit, self._apps, self._plain, self.counts = kit, apps, plain, counts
        self._sessions, self._engine = plain
        self._numbers = itertools.count()
        self.way = None
        """The way in which the last `database_only` run ended."""

    def compare(self, program, ways=(False, True)):
        schemas.drop(self._engine)
        schema = schemas.Schema(program.features, program.key)
        schema.create(self._engine)
        matching = selects.build(schema, program.source, program.parts, program.order)
        over = selects.LIMITS[program.limit](matching)

        def outcome(run, heard, *args):
            with self._sessions.begin() as session:
                schema.fill(session)
            with hooks.listening(program.hooks, schema, *heard):
                counts = run(program, schema, over, *args)
            with self._sessions() as session:
                return {**counts, **schema.rows(session)}

        try:
            expected = outcome(self._loop, self._plain, matching)
            for database_only in ways:
                found = outcome(self._run, self._apps, database_only)
                for part, value in expected.items():
                    assert found[part] == value, (
                        f"{database_only=}, {part}: {_gap(found[part], value)}"
                    )
        except Exception as error:
            error.add_note(f"-- {program}")
            raise
        finally:
            schema.base.registry.dispose()
        self.counts["programs"] += 1

    def _loop(self, program, schema, over, matching):
        """What a careful person would write with SQLAlchemy alone."""
        with self._sessions() as session:
            keys = [inspect(row).identity[0] for row in session.scalars(over).unique()]
        failures, skipped = {}, 0

        def handle(key):
            if not program.recheck:
                by_key = matching.get_execution_options()
                with self._sessions() as session:
                    model = inspect(matching.column_descriptions[0]["entity"]).mapper
                    wanted = session.get(model, key, execution_options=by_key) is not None
            else:
                with self._sessions() as session:
                    wanted = key in [row.id for row in session.scalars(matching).unique()]
            with self._sessions() as session, session.begin():
                driver = session.connection().connection.driver_connection
                # pysqlite sends no BEGIN before a SAVEPOINT, whose release would then commit.
                if self._engine.name == "sqlite" and not driver.in_transaction:
                    driver.execute("BEGIN IMMEDIATE")
                if wanted:
                    row = selects.load(session, schema, program, key)
                    handlers.perform(program.steps, schema, session, row, [])
            return wanted

        for key in keys:
            try:
                skipped += not contextvars.copy_context().run(handle, key)
            except Exception as error:
                failures[schema.number(key)] = type(error).__name__
        return {"total": len(keys), "skipped": skipped, "failures": failures}

    def _run(self, program, schema, over, database_only):
        def plain(ctx, row, trail: list[int]):
            handlers.perform(program.steps, schema, ctx.session, row, trail)

        async def awaiting(ctx, row, trail: list[int]):
            await asyncio.sleep(0)
            await ctx.session.run_sync(
                lambda session: handlers.perform(program.steps, schema, session, row, trail)
            )

        # One lane takes the list in its order too, which gives one right answer to compare with.
        one_by_one = {"in_order": True, "max_failures": 999} if program.in_order else {}
        task = self._kit.app.bulk(
            name=f"program-{next(self._numbers)}",
            over=over,
            recheck=program.recheck,
            database_only=database_only,
            **one_by_one or {"concurrency": 1},
        )(awaiting if program.is_async else plain)
        run = task.start(trail=[])
        self._kit.work()
        info = run.wait(self._kit.patience)
        assert info.total is not None, info.error
        if database_only:
            print(f"  {info.way}")
            self.way = next(
                (w for w in Way if (info.way or "").startswith(Sharing(w).words())), None
            )
            self.counts[self.way.name if self.way else "no way"] += 1
            self.counts["shared a transaction"] += 0 < info.workload.transactions < info.done
        failures = {schema.number(e.item): e.error.partition(":")[0] for e in run.failures()}
        return {"total": info.total, "skipped": info.skipped, "failures": failures}
