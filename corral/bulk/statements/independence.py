"""Accepts a statement only if the database's plans show that no row's result depends on another's.

What a plan can't show, which is what functions and triggers do, is left to `functions.py`,
`trial.py` and `watching.py`.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Select, case
from sqlalchemy.exc import DBAPIError

from corral.bulk.statements import cascades
from corral.bulk.statements.parts import ONE, Parts
from corral.db import sql_text
from corral.db.internals import dml, select_parts
from corral.db.rows.access import Rows, untyped
from corral.db.rows.plans import Code, Effects, Plan
from corral.model.errors import InvalidInput

USE_A_HANDLER = "Work the values out into another table first, or write a bulk handler."


@dataclass(frozen=True)
class Suspect:
    """Expressions with a function that may use a table which the statement writes."""

    expressions: list[Any]
    is_condition: bool
    code: Code


@dataclass(frozen=True)
class Verdict:
    reach: cascades.Reach
    plan: Plan
    """The plan of the statement as a range runs it."""
    effects: Effects
    rechecked: list[Any]
    """The conditions that each range tests again. The others are tested only when listing."""
    plain: list[Any]
    """Those of them that need only the source's own columns."""
    volatile: frozenset[str]
    """The columns whose new values may differ each time that they are computed."""
    random: frozenset[str]
    """Those of them whose values can't be computed in advance without side effects."""
    suspects: list[Suspect]

    @property
    def has_code(self) -> bool:
        """Whether it runs triggers or functions of the app's, which a plan does not show."""
        return self.effects.triggers.exists or self.effects.functions.exists

    @property
    def needs_trial(self) -> bool:
        """Whether the catalog alone shows that one of its rows may affect another."""
        reach = self.reach
        return self.effects.needs_trial or reach.may_block or (self.has_code and reach.is_cyclic)

    @property
    def is_suspect(self) -> bool:
        """Whether its code mentions a table through which one row could affect another."""
        effects, names = self.effects, self.reach.names
        read = cascades.bare_names(self.plan.reads)
        return effects.triggers.may_use(names | read) or effects.functions.may_use(names)


def is_random(rows: Rows, plan: Plan) -> bool:
    code = rows.planner.code(plan.functions)
    return plan.random or code.uses_sequence or code.may_write


def reading(rows: Rows, table_id: str, subject: str = "The new values read") -> InvalidInput:
    return InvalidInput(
        f"{subject} other rows of {cascades.name_of(rows, table_id)}, which the statement changes. "
        f"Each range would see the work of the ranges before it. {USE_A_HANDLER}"
    )


class Judge:
    """Works out a statement's `Verdict`, or refuses it. Use it inside `Planner.planning`."""

    def __init__(self, rows: Rows, parts: Parts) -> None:
        self._rows, self._parts, self._planner = rows, parts, rows.planner
        self._reach = cascades.reach_of(rows, parts)
        self._suspects: list[Suspect] = []
        self._whole = self._planner.plan(parts.statement, parts.options)
        self._own = Counter(self._reach.source)
        if parts.source.has_policies:  # The policies' reads are judged with the whole statement.
            self._own = self._plan(parts.own).reads

    def verdict(self) -> Verdict:
        parts = self._parts
        plans = self._check_values()
        volatile = frozenset(name for name, each in plans.items() if each.volatile)
        random = frozenset(name for name in volatile if is_random(self._rows, plans[name]))
        self._check_rereads()
        effects = self._planner.effects(self._whole, self._reach.writes)
        rechecked, plain = self._conditions(effects)
        plan = self._whole
        if len(rechecked) < len(parts.conditions):
            plan = self._planner.plan(parts.having(rechecked), parts.options)
            effects = self._planner.effects(plan, self._reach.writes)
        self._check_the_rest(plan, rechecked)
        reach, suspects = self._reach, self._suspects
        return Verdict(reach, plan, effects, rechecked, plain, volatile, random, suspects)

    def _plan(self, base: Select[Any], *expressions: Any) -> Plan:
        query = base.with_only_columns(ONE, *map(untyped, expressions))
        plan = self._planner.plan(query, self._parts.options)
        if plan.writes:
            raise InvalidInput(
                "The statement has a CTE that writes, which every range would run again. Make "
                "that a statement of its own."
            )
        return plan

    def _written_among(self, reads: Counter[str]) -> str | None:
        return min(self._reach.written.intersection(reads), default=None)

    def _check_values(self) -> dict[str, Plan]:
        """Refuses values that read a written table. If any is volatile, gives each one's plan."""
        rows, parts = self._rows, self._parts
        given = [*parts.values, *(each for each in parts.implied.items() if each[1] is not None)]
        if not given:
            return {}
        base = parts.joined if parts.values_need_joins else parts.own
        values = [rows.assigned(value, parts.target.columns[name]) for name, value in given]
        plan = self._plan(base, *values)
        if read := self._written_among(plan.reads - self._own):
            raise reading(rows, read)
        _check_steps(plan)
        if plan.volatile and base is parts.joined and self._plan(base).volatile:
            raise _runs_once()
        if (code := self._planner.code(plan.functions)).may_use(self._reach.names):
            self._suspects.append(Suspect(values, False, code))
        if parts.copies:
            self._check_copy(base, values)
        named = zip((name for name, _ in given), values, strict=True) if plan.volatile else ()
        return {name: plan if len(given) == 1 else self._plan(base, each) for name, each in named}

    def _check_copy(self, base: Select[Any], values: list[Any]) -> None:
        parts = self._parts
        try:  # Both databases refuse aggregates and window functions in a WHERE.
            self._plan(base.where(*(each.is_(None) for each in values)))
        except DBAPIError as error:
            if error.connection_invalidated:
                raise
            raise InvalidInput(
                "The select has an aggregate or a window function, which would see only one "
                f"range of rows. {USE_A_HANDLER}"
            ) from None
        filled = {name for name, _ in parts.values}.issuperset(parts.target.key)
        if (parts.resolution or not filled) and select_parts.order(parts.statement.select):
            raise InvalidInput(
                "Ranges are copied side by side, so order_by() could not decide which row gets "
                "which key, or wins a conflict. Leave it out, or use a handler with in_order."
            )

    def _check_rereads(self) -> None:
        target, own = self._parts.target, self._reach.writes[0]
        derived = (name for name, each in target.columns.items() if each.generated)
        changed = {(target.id, name) for name in (None, *own.columns, *derived)}
        if own.event == "UPDATE" and self._parts.conditions and changed & self._whole.rereads:
            raise InvalidInput(
                "This version of SQLite lets a subquery in the WHERE see what the statement "
                f"has already changed in {target.name}, which a list would not. Write the WHERE "
                "as `key IN (SELECT ...)`, with a subquery that does not refer to the outer row."
            )

    def _conditions(self, effects: Effects) -> tuple[list[Any], list[Any]]:
        """The conditions that each range can test again, and those that use only its columns."""
        parts, steady, plain = self._parts, [], []
        for each in parts.conditions:
            base = parts.own if parts.is_own(each) else parts.joined
            plan = self._plan(base, case((each, ONE)))
            if self._is_steady(each, plan, effects):
                steady.append(each)
                plain += [each] * (base is parts.own and not plan.functions)
        if len(steady) == len(parts.conditions):
            return steady, plain
        if parts.values_need_joins:
            raise InvalidInput(
                "The statement joins tables, and its WHERE is random or reads what it writes. "
                "Get the joined values by subqueries instead."
            )
        return [each for each in steady if parts.is_own(each)], plain

    def _is_steady(self, condition: Any, plan: Plan, effects: Effects) -> bool:
        """Whether no range can change the result of `condition` for the rows of another."""
        rows, reach, reads = self._rows, self._reach, plan.reads - self._own
        code = self._planner.code(plan.functions)
        may_read = code.may_use(reach.names)
        is_volatile = any(plan.functions.values()) or code.calls_volatile
        if is_volatile and (may_read or code.may_write):
            self._suspects.append(Suspect([case((condition, ONE))], True, code))
        names = (
            sql_text.names(str(condition.compile(rows.connection))) if reach.set_by_cascade else ()
        )
        varies = plan.volatile or code.calls_volatile
        if varies or plan.unknown or may_read or reach.set_by_cascade.intersection(names):
            return False
        if self._written_among(reads):
            return False
        if self._parts.values_need_joins:  # It must be tested again, so the trial has to decide.
            return True
        tables = cascades.bare_names(reads)
        may_meet = code.exists or (tables and effects.triggers.may_use(tables))
        may_change = effects.triggers.may_write and may_meet
        return not (may_change or self._whole.trigger_writes.intersection(reads))

    def _check_the_rest(self, plan: Plan, rechecked: list[Any]) -> None:
        """The whole statement's plan also has its defaults, its ON CONFLICT and its policies."""
        parts = self._parts
        _check_steps(plan)
        if not self._planner.shows_foreign_keys:
            # A rule adds statements of its own, by which the trial judges it.
            has_rules = parts.target.has_rules and any(w.fires for w in self._reach.writes)
            usual = plan.reads if has_rules else Counter(self._reach.source)
        elif dml.updates_on_conflict(parts.statement):
            blank = dml.with_blank_upsert(parts.having(rechecked))
            usual = self._planner.plan(blank, parts.options).reads
        else:
            return
        if read := self._written_among(plan.reads - usual):
            raise reading(self._rows, read, "An ON CONFLICT clause or a row-security policy reads")


def _check_steps(plan: Plan) -> None:
    if plan.unknown:
        raise InvalidInput(
            f"The statement's plan has a {plan.unknown}, of which Corral can't tell what it reads. "
            f"{USE_A_HANDLER}"
        )
    if plan.once:
        raise _runs_once()


def _runs_once() -> InvalidInput:
    return InvalidInput(
        "A subquery or a joined table has a sample, or a function such as random() that may give "
        "another value each time. The single statement would run it once, and every range would "
        "run it again. For one value, work it out first. For one in each row, call the function "
        "outside the subquery. A function that always gives the same can be declared so."
    )
