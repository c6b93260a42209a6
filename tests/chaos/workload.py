"""Keeps runs of every kind under way, so that each kind gets the same share of the effects."""

import contextlib
import itertools
import secrets
from collections import Counter

from sqlalchemy import func, insert, select, update

from corral import RunNotFound, WrongState
from tests.chaos.app import app, flows, lists, lots, payments, shared, start
from tests.chaos.app.base import start_once, start_probe
from tests.chaos.app.tenants import PRIORITIES, TENANTS, acting_for, present
from tests.chaos.ledger import Cell, Intent, Kind, Part, RolledBack

KINDS = tuple(each for each in Kind if each is not Kind.PROBE)

_LINES = 60  # of each tenant
_ROLLED_BACK = 0.1
_WITH_MEMO = 0.15
_MOST_LIVE = Counter({Kind.JOB: 100, Kind.ACTION: 100, Kind.FLOW: 3, Kind.COMPENSATION: 3})
_MOST_LIVE += {Kind.SHARED_JOB: 100, Kind.SHARED_ACTION: 100}
_MOST_LIVE_RUNS = 2
_LEAST_SHARE = 1 / 40  # of a kind's effects in one run. Smaller runs would mostly load Temporal.
_KIND_OF = {Part.STARTED: Kind.STARTED, Part.COMPENSATION: Kind.COMPENSATION}


class Workload:
    """One thread uses it, so the order of the intents is the order of the starts."""

    def __init__(self, rig, dice, kinds, effects):
        self._least_size = max(30, int(effects * _LEAST_SHARE))
        self._rig, self._dice, self._kinds = rig, dice, kinds
        self._probes = itertools.count()
        self._events = 0
        self._owed = Counter()
        self.done = Counter()
        """The effects of each kind, as last counted."""
        self._starters = {
            Kind.BULK: self._bulk,
            Kind.SHARED: self._shared,
            Kind.LISTED: self._listed,
            Kind.STATEMENT: self._statement,
            Kind.UNDO: self._undo,
            Kind.CHAIN: self._chain,
            Kind.JOB: self._jobs,
            Kind.ACTION: self._actions,
            Kind.SHARED_STEP: self._shared_chain,
            Kind.SHARED_JOB: self._shared_jobs,
            Kind.SHARED_ACTION: self._shared_actions,
            Kind.ASYNC: self._async,
            Kind.FLOW: self._escrow,
            Kind.STARTED: self._order,
            Kind.COMPENSATION: self._failing_order,
        }

    def count(self):
        """Updates `done`. What a cancel or a failover has taken from a kind is then made up for."""
        live, done = self._live(), Counter()
        for kind, part, effects in self._rig.rows(
            """SELECT kind, part, count(*) FROM effect JOIN intent USING (run_id)
               GROUP BY kind, part"""
        ):
            is_step = part == Part.OWN and kind in _KIND_OF.values()
            done[Kind.FLOW if is_step else _KIND_OF.get(part, kind)] += effects
        self.done = done
        for kind in self._kinds:
            self._owed[kind] = max(self.done[kind], self._owed[kind] if live[kind] else 0)

    def add(self, volume, kinds=None):
        """Starts more of each kind that is not busy, and has been given under `volume` effects."""
        live = self._live()
        for kind in kinds or self._kinds:
            # An order's steps count as flow actions, so the other flow is also kept alive.
            wanted = self._owed[kind] < volume or (kind is Kind.FLOW and self._lacks_escrow(volume))
            if wanted and live[kind] < (_MOST_LIVE[kind] or _MOST_LIVE_RUNS):
                with self._any_tenant(), self._transaction() as (session, started):
                    size = self._dice.randint(self._least_size, 3 * self._least_size)
                    runs, effects = self._starters[kind](session, size)
                    started += runs
                self._owed[kind] += effects if started else 0

    def probe(self):
        with self._rig.sessions.begin() as session:
            start_probe(session, next(self._probes))

    def send_message(self):
        """Sends one flow its next message, whether or not it waits for it yet."""
        owed = self._rig.rows(
            """SELECT id, sent FROM {corral}runs JOIN intent ON run_id = id
               WHERE task = 'escrow' AND stage IS NOT NULL AND sent < :all ORDER BY intent.seq""",
            all=len(flows.MESSAGES),
        )
        if not owed:
            return
        run_id, sent = self._dice.choice(owed)
        counted = update(Intent).filter_by(run_id=run_id, sent=sent).values(sent=sent + 1)
        with contextlib.suppress(WrongState, RunNotFound), self._transaction() as (session, _):
            if session.execute(counted).rowcount:
                app.get_run(run_id).send("position", flows.MESSAGES[sent], session=session)

    def _lacks_escrow(self, volume):
        owed = "SELECT coalesce(sum(size), 0) FROM intent WHERE kind = :kind"
        return self._rig.rows(owed, kind=Kind.FLOW)[0][0] < volume / 3

    def _live(self):
        live = """SELECT intent.kind, count(*) FROM {corral}runs JOIN intent ON run_id = id
                  WHERE stage IS NOT NULL GROUP BY intent.kind"""
        return Counter(dict(self._rig.rows(live)))

    def _any_tenant(self):
        return acting_for(self._dice.choice(TENANTS))

    def _start(self, session, task, *args, **kwargs):
        return start(session, task.using(priority=self._dice.choice(PRIORITIES)), *args, **kwargs)

    def _memo(self):
        return {"memo": "new"} if self._dice.random() < _WITH_MEMO else {}

    def _over_range(self, session, task, kind, size, intent=None):
        listed = task.using(over=range(1, size + 1))
        return [self._start(session, listed, kind, size, intent=intent, **self._memo())], size

    def _bulk(self, session, size):
        task = self._dice.choice([payments.pay_each, payments.pay_each, payments.pay_in_order])
        return self._over_range(session, task, Kind.BULK, size)

    def _shared(self, session, size):
        if (chance := self._dice.random()) < 0.4:
            return self._over_range(session, payments.pay_together, Kind.SHARED, size)
        if chance < 0.6:
            return self._on_new_lot(session, lots.modify_each, Kind.SHARED, size, 2 * size)
        first = self._dice.randint(1, self._rig.accounts - size + 1)
        return [
            self._start(session, payments.sweep, Kind.SHARED, size, first=first, size=size)
        ], size

    def _listed(self, session, size):
        """The tasks take turns, so that a short trial has most of them."""
        started = session.scalar(select(func.count()).where(Intent.kind == Kind.LISTED))
        task = lists.TASKS[started % len(lists.TASKS)]
        if task is lists.modify_lists:
            return self._on_new_lot(session, task, Kind.LISTED, size, 2 * size)
        intent = {"batch": None if task is lists.pay_lists_or_less else lists.SIZE}
        return self._over_range(session, task, Kind.LISTED, size, intent)

    def _statement(self, session, size):
        task, leaves = self._dice.choice(
            [(lots.modify_lot, 2 * size), (lots.copy_lot, 2 * size), (lots.delete_lot, 0)]
        )
        return self._on_new_lot(session, task, Kind.STATEMENT, size, leaves)

    def _on_new_lot(self, session, task, kind, size, leaves):
        lot = lots.own(name := secrets.token_hex(6))
        cells = [{"lot": lot, "position": n + 1, "value": 1} for n in range(size)]
        session.execute(insert(Cell), cells)
        intent = {"lot": lot, "finds": size, "leaves": leaves}
        return [self._start(session, task, kind, size, intent=intent, lot=name)], size

    def _undo(self, session, _):
        """Of the latest run of a lot, which may be an undo itself."""
        undoable = self._rig.rows(
            """SELECT id, intent.tenant, size, lot, finds, leaves
               FROM intent JOIN {corral}runs ON id = run_id
               WHERE status = 'complete' AND intent.seq IN (
                   SELECT max(seq) FROM intent WHERE lot IS NOT NULL GROUP BY lot)"""
        )
        if not undoable:
            return [], 0
        former = self._dice.choice(undoable)
        with acting_for(former.tenant):
            run = app.get_run(former.id).undo(session=session)
            run.adjust(commit_every=5, priority=self._dice.choice(PRIORITIES), session=session)
        sums = {"lot": former.lot, "finds": former.leaves, "leaves": former.finds}
        its = {"run_id": run.id, "tenant": former.tenant, "size": former.size}
        session.add(Intent(kind=Kind.UNDO, **its, **sums))
        return [run], former.size

    def _chain(self, session, size):
        args = {"position": 1, "size": size, **self._memo()}
        return [self._start(session, payments.instalment, Kind.CHAIN, size, **args)], size

    def _jobs(self, session, size):
        """A trickle gets a workflow for each line, and a burst takes the same lines' overflow."""
        if self._dice.random() < 0.4:
            return self._burst(session, payments.post, Kind.JOB, size, self._line)
        tasks = self._dice.choices([payments.post, payments.post_and_report], [9, 1], k=size // 5)
        lines = [self._line(), self._line()]
        runs = self._event(session, payments.post, Kind.JOB, line="till 0")
        for task in tasks:
            with self._any_tenant():
                runs.append(self._start(session, task, Kind.JOB, 1, **self._dice.choice(lines)))
        return runs, len(runs)

    def _event(self, session, task, kind, **args):
        """Every tenant gets a new dedupe key, and one that it may have had. Gives the new runs."""
        self._events += 1
        runs = []
        for number in (self._events, self._dice.randint(1, self._events)):
            for tenant in TENANTS:
                with acting_for(tenant):
                    runs += start_once(session, task, kind, f"event {number}", **args)
        return runs

    def _shared_chain(self, session, size):
        args = {"position": 1, "size": size, **self._memo()}
        return [
            self._start(session, shared.instalment_together, Kind.SHARED_STEP, size, **args)
        ], size

    def _shared_jobs(self, session, size):
        """They join the lines of ordinary jobs: a few lines, or many through the overflow."""
        few = [self._line(), self._line()]
        line = self._dice.choice([self._line, lambda: self._dice.choice(few)])
        task = self._dice.choice([shared.post_together, shared.post_together_and_report])
        return self._burst(session, task, Kind.SHARED_JOB, size, line)

    def _shared_actions(self, session, size):
        return self._burst(session, shared.pay_once_together, Kind.SHARED_ACTION, size, dict)

    def _line(self):
        return {"line": f"till {self._dice.randrange(_LINES)}"}

    def _actions(self, session, size):
        size = self._dice.choice([size, 2])
        runs, _ = self._burst(session, payments.pay_once, Kind.ACTION, size, dict)
        runs += self._event(session, payments.pay_once, Kind.ACTION)
        return runs, len(runs)

    def _async(self, session, size):
        if self._dice.random() < 0.3:
            return self._burst(session, payments.wire, Kind.ASYNC, size, self._line)
        return self._over_range(session, payments.wire_each, Kind.ASYNC, size)

    def _burst(self, session, task, kind, size, arguments):
        """Its second half is the more urgent, and must still not pass the first in any line."""
        has_memos = self._memo()
        many = [arguments() | (self._memo() if has_memos else {}) for _ in range(size)]
        higher, lower = sorted(self._dice.sample(PRIORITIES, 2), key=PRIORITIES.index)
        runs = task.using(session=session, priority=lower).start_many(many[: size // 2])
        runs += task.using(session=session, priority=higher).start_many(many[size // 2 :])
        reports = bool(task.definition.on_finish)
        alike = {"tenant": present(), "kind": kind, "size": 1, "reports": reports}
        intents = [
            {"run_id": run.id, **alike, "memo": args.get("memo", "")}
            for run, args in zip(runs, many, strict=True)
        ]
        session.execute(insert(Intent), intents)
        return runs, size

    def _escrow(self, session, size):
        return [
            self._start(session, flows.escrow, Kind.FLOW, size, size=size, **self._memo())
        ], size

    def _order(self, session, parcels):
        """One without compensations can be retried after a cancel, with its started runs."""
        args = {"parcels": parcels, "compensates": self._dice.random() < 0.5}
        run = self._start(
            session, flows.order, Kind.STARTED, 3, intent=args, size=3, fails=False, **args
        )
        return [run], parcels

    def _failing_order(self, session, size):
        args = {"parcels": 10, "compensates": True}
        kind = Kind.COMPENSATION
        run = self._start(
            session, flows.order, kind, size, intent=args, size=size, fails=True, **args
        )
        return [run], size

    @contextlib.contextmanager
    def _transaction(self):
        """Gives a session and a list for the runs started in it. Some are rolled back."""
        started = []
        with self._rig.sessions() as session:
            yield session, started
            if self._dice.random() < _ROLLED_BACK:
                session.rollback()
                session.add_all(RolledBack(run_id=run.id) for run in started)
                started.clear()
            session.commit()
