"""The order at a limit. The tests ask for permits by hand, and move the time themselves."""

import collections
import contextlib
import dataclasses
import itertools
import random
from contextvars import ContextVar
from datetime import timedelta

import pytest
from sqlalchemy import Column, NullPool, String, create_engine, select

from corral import App
from corral.model.turns import HIGH, LOW
from corral.store import permit_rows, permit_upkeep, permits, runs
from corral.store.migrations import builder, v1, v2, v3
from tests.support import on_both, on_postgres

tenant = ContextVar("tenant")
on_both_kinds = pytest.mark.parametrize(
    ("database", "options"),
    [("sqlite", {"rate": 1}), ("postgresql", {"rate": 1}), ("postgresql", {"concurrency": 1})],
    indirect=["database"],
    ids=["sqlite-rate", "postgresql-rate", "postgresql-concurrency"],
)


@pytest.fixture
def app():
    return App(tenant=tenant)


@pytest.fixture
def desk(app, kit):
    return Desk(app)


class Desk:
    def __init__(self, app):
        self.app, self.db, self.now = app, app.binding.db, app.now()
        self._tasks, self._askers = {}, {}

    def asker(self, task="call", tenant="acme", priority="normal"):
        if task not in self._tasks:
            self._tasks[task] = self.app.action(name=task, needs_tenant=False)(lambda ctx: None)
        context = {"tenant": tenant} if tenant else {}
        id = self._tasks[task].using(context=context, priority=priority).start().id
        with self.db.read() as connection:
            self._askers[id] = permits.Asker(runs.get(self.db, connection, id), id, id, tenant)
        return self._askers[id]

    def ask(self, asker, *limits, is_patient=True):
        calls = {each.of_tenant(asker.tenant): 1 for each in limits}
        with self.db.write(durable=False) as connection:
            return permits.ask(self.db, connection, asker, calls, self.now, is_patient)[0]

    def leave(self, asker, limit):
        with self.db.write(durable=False) as connection:
            its = [limit.of_tenant(asker.tenant)]
            return permits.give_back(self.db, connection, asker, its, self.now, True)

    def tend(self, limit):
        with self.db.write(durable=False) as connection:
            permit_upkeep.tend(self.db, connection, limit, [], self.now, 2)

    def states(self, asker):
        with self.db.read() as connection:
            return [each.state for each in permit_rows.of_run(self.db, connection, asker.run.id)]

    def occupy(self, limit):
        self._caller = self.asker("occupier")
        assert self.ask(self._caller, limit) == "calling"

    def park(self, limit, count=1, **whose):
        askers = [self.asker(**whose) for _ in range(count)]
        assert {self.ask(each, limit, is_patient=False) for each in askers} == {"parked"}
        return askers

    def next_call(self, limit):
        """Ends the call under way. Those who are woken then ask, and only one of them may call."""
        self.leave(self._caller, limit)
        with self.db.read() as connection:
            present = permit_rows.present(self.db, connection, limit.name)
        askers = [self._askers[each.holder] for each in present]
        random.Random(len(self._askers)).shuffle(askers)
        if limit.rate:  # It is too soon to pass over those who have yet to come.
            self.now += timedelta(seconds=limit.spacing - 0.2)
        [self._caller] = [e for e in askers if self.ask(e, limit, is_patient=False) == "calling"]
        self.now += timedelta(seconds=0.2 if limit.rate else 0)
        return self._caller

    def calls(self, limit, count):
        return [self.next_call(limit) for _ in range(count)]


@on_both_kinds
def test_a_backlog_delays_another_task_or_tenant_by_one_call(app, desk, options):
    api = app.limit("api", **options)
    desk.occupy(api)
    backlog = desk.park(api, 40)
    assert desk.calls(api, 2) == backlog[:2]
    others = desk.park(api, 2, tenant="bolt")
    assert desk.calls(api, 4) == [backlog[2], others[0], backlog[3], others[1]]
    others = desk.park(api, 2, task="other")
    assert desk.calls(api, 4) == [others[0], backlog[4], others[1], backlog[5]]


@on_both_kinds
def test_a_higher_priority_goes_first_and_a_lower_gets_one_turn_in_ten(app, desk, options):
    api = app.limit("api", **options)
    desk.occupy(api)
    desk.park(api, 3, priority="low")
    desk.park(api, 19, priority="high")
    assert [each.run.priority for each in desk.calls(api, 20)] == ([HIGH] * 9 + [LOW]) * 2


@on_both_kinds
def test_a_row_takes_its_runs_new_priority(app, desk, options):
    api = app.limit("api", **options)
    desk.occupy(api)
    *_, last = desk.park(api, 5)
    with desk.db.read() as connection:
        assert permits.parked_holders(desk.db, connection, last.run, api) == {last.holder}
        last.run.priority = HIGH
        assert permits.parked_holders(desk.db, connection, last.run, api) == set()
    desk.ask(last, api, is_patient=False)
    assert desk.states(last) == ["parked"]
    assert desk.next_call(api) is last


@on_both
def test_a_stream_of_new_tenants_does_not_starve_a_backlog(app, desk):
    api, served = app.limit("api", rate=1), []
    desk.occupy(api)
    desk.park(api, 10)
    for n in range(12):
        desk.park(api, tenant=f"new {n}")
        served.append(desk.next_call(api).tenant)
    assert served.count("acme") >= 4


@on_both
def test_a_tenant_does_not_sit_out_the_rounds_of_a_backlog_that_it_cancelled(app, desk):
    api = app.limit("api", rate=1)
    desk.occupy(api)
    cancelled, _ = desk.park(api, 10), desk.park(api, 10, tenant="bolt")
    [kept] = desk.park(api)
    table = desk.db.tables.runs
    with desk.db.write() as connection:  # No worker runs, so the test ends them itself.
        ending = table.update().where(table.c.id.in_([each.run.id for each in cancelled]))
        connection.execute(ending.values(finished_at=desk.now))
    desk.tend(api)
    desk.tend(api)
    assert kept in desk.calls(api, 2)


@pytest.mark.long
@on_both_kinds
@pytest.mark.parametrize("seed", range(2))
def test_the_order_keeps_its_rules_whatever_arrives(app, desk, options, seed):
    api, chance, waiting = app.limit("api", **options), random.Random(seed), []
    passed = collections.Counter()
    desk.occupy(api)

    def whose(asker):
        return asker.run.priority, asker.run.task, asker.tenant

    for _ in range(50):
        while not waiting or chance.random() < 0.4:
            priority = chance.choices(["high", "normal", "low"], [2, 4, 1])[0]
            named = {"task": chance.choice("xy"), "tenant": chance.choice("abc")}
            waiting += desk.park(api, chance.randint(1, 3), priority=priority, **named)
        called = desk.next_call(api)
        level, task, _ = turn = whose(called)
        assert called is next(each for each in waiting if whose(each) == turn)
        if level < max(each.run.priority for each in waiting):
            assert passed[level] >= 9
        waiting.remove(called)
        turns = set(map(whose, waiting))
        # It counts the turns that each waiting level, task and tenant has seen go to a rival.
        for other in {each[0] for each in turns}:
            passed[other] += other != level
            assert passed[other] <= 10
        for other in {each[:2] for each in turns if each[0] == level}:
            passed[other] += other != (level, task)
            assert passed[other] <= 1
        for other in {each for each in turns if each[:2] == (level, task)} - {turn}:
            passed[other, turn] += 1
            assert passed[other, turn] <= 2
        for key in list(passed):
            if key in (level, (level, task)) or (isinstance(key, tuple) and key[0] == turn):
                del passed[key]


def test_the_cost_of_asking_does_not_grow_with_the_waitlist(app, desk, database):
    api, db, costs = app.limit("api", rate=1), desk.db, []
    desk.occupy(api)
    row = {"name": "api", "holder": "", "run_id": "", "state": "parked", "at": desk.now}
    for count in (200, 5000):
        asker, steps = desk.asker(), itertools.count()
        with create_engine(database, poolclass=NullPool).begin() as connection:
            whose = [{"task": ["call", "other"][n % 2], "tenant": "acme"} for n in range(count)]
            connection.execute(db.tables.permits.insert(), [row | each for each in whose])
            sqlite = connection.connection.driver_connection
            sqlite.set_progress_handler(lambda steps=steps: next(steps) < 0, 1)
            permits.ask(db, connection, asker, {api: 1}, desk.now, True)
            sqlite.set_progress_handler(None, 1)
        costs.append(next(steps))
    assert 0 < costs[1] < 1.2 * costs[0]


@on_postgres
def test_the_task_with_fewer_calls_under_way_gets_the_free_place(app, desk):
    api = app.limit("api", concurrency=3)
    slow, quick = ([desk.asker(task) for _ in range(3)] for task in ("slow", "quick"))
    assert {desk.ask(each, api) for each in (*slow[:2], quick[0])} == {"calling"}
    assert {desk.ask(each, api) for each in (slow[2], quick[1])} == {"waiting"}
    desk.leave(quick[0], api)
    assert (desk.ask(slow[2], api), desk.ask(quick[1], api)) == ("waiting", "calling")


@on_postgres
def test_those_who_are_woken_keep_one_place_and_leave_the_rest_in_use(app, desk):
    api = app.limit("api", concurrency=3)
    calling = [desk.asker() for _ in range(3)]
    assert {desk.ask(each, api) for each in calling} == {"calling"}
    woken, present = desk.park(api, 3), [desk.asker() for _ in range(3)]
    assert {desk.ask(each, api) for each in present} == {"waiting"}
    told = [[entry.holder for entry in desk.leave(each, api)] for each in calling]
    assert told == [[], [present[0].holder], [present[0].holder, present[1].holder]]
    assert [desk.ask(each, api) for each in present] == ["calling", "calling", "waiting"]
    assert desk.ask(woken[0], api) == "calling"


@on_both
def test_a_rate_is_reserved_only_a_moment_ahead_so_that_urgent_calls_can_pass(app, desk):
    api = app.limit("api", rate=10)
    askers, urgent = [desk.asker() for _ in range(20)], desk.asker(priority="high")
    assert [desk.ask(each, api) for each in askers] == ["calling"] * 3 + ["waiting"] * 17
    assert desk.ask(urgent, api) == "waiting"
    desk.now += timedelta(seconds=0.1)
    assert (desk.ask(askers[3], api), desk.ask(urgent, api)) == ("waiting", "calling")


@on_both
@pytest.mark.parametrize("state", ["woken", "waiting"])
def test_a_rates_time_is_not_kept_for_one_that_does_not_come(app, desk, state):
    api, absent, present = app.limit("api", rate=1), desk.asker(), desk.asker()
    desk.occupy(api)
    desk.ask(absent, api, is_patient=state == "waiting")
    desk.tend(api)
    assert (desk.states(absent), desk.ask(present, api)) == ([state], "waiting")
    desk.now += timedelta(seconds=0.9)
    assert desk.ask(present, api) == "waiting"
    desk.now += timedelta(seconds=0.15)
    assert desk.ask(present, api) == "calling"


@on_postgres
def test_a_parked_task_gets_a_turn_though_another_keeps_the_waitlist_full(app, desk):
    api = app.limit("api", concurrency=1)
    busy, job = [desk.asker("busy") for _ in range(16)], desk.asker("job")
    assert [desk.ask(each, api) for each in busy] == ["calling"] + ["waiting"] * 15
    assert desk.ask(job, api, is_patient=False) == "parked"
    desk.leave(busy[0], api)
    assert desk.states(job) == ["woken"]


@on_postgres
def test_a_batch_keeps_its_place_at_one_limit_while_it_waits_at_another(app, desk):
    one, other = app.limit("a", concurrency=1), app.limit("b", concurrency=1)
    first, batch, later = (desk.asker(name) for name in ("first", "batch", "later"))
    assert (desk.ask(first, other), desk.ask(batch, one, other)) == ("calling", "waiting")
    assert desk.ask(later, one) == "waiting"
    desk.leave(first, other)
    assert desk.ask(batch, one, other) == "calling"


@on_both_kinds
def test_each_tenant_has_a_limit_of_its_own_and_sees_its_own_counts(app, desk, options):
    api, other = (app.limit(name, per_tenant=True, **options) for name in ("api", "api2"))
    names = ["acme", "Acme", "acme/eu", "/", "%", "é ü", ""]
    assert {desk.ask(desk.asker(tenant=name), api) for name in names} == {"calling"}
    assert desk.ask(desk.asker(), other) == "calling"
    parked = [desk.park(api, tenant=name)[0] for name in [*names, "acme"]]
    with desk.db.read() as connection:
        assert {permits.awaited(desk.db, connection, e.run.id, desk.now) for e in parked} == {"api"}

    def counts():
        return [(each.per_tenant, each.calling, each.waiting) for each in app.list_limits()]

    assert counts() == [(True, 7, 8), (True, 1, 0)]
    token = tenant.set("acme")
    try:
        assert counts() == [(True, 1, 2), (True, 1, 0)]
    finally:
        tenant.reset(token)


@on_postgres
def test_a_tenant_asks_while_anothers_waitlist_is_locked(app, desk):
    api = app.limit("api", rate=1, per_tenant=True)
    acme, bolt = desk.asker(), desk.asker(tenant="bolt")
    with desk.db.write() as connection:
        permits.ask(desk.db, connection, acme, {api.of_tenant("acme"): 1}, desk.now, True)
        assert desk.ask(bolt, api) == "calling"


@on_both
def test_upkeep_looks_only_where_one_can_be_woken_and_forgets_idle_tenants(app, desk):
    api = app.limit("api", rate=1, per=3600, per_tenant=True)
    for name in ("idle", "busy"):
        desk.ask(asker := desk.asker(tenant=name), api)
        desk.leave(asker, api)
    desk.park(api, tenant="busy")

    def look(minutes):
        now = desk.now + timedelta(minutes=minutes)
        permit_upkeep.forget_idle(desk.db, api, now)
        with desk.db.read() as connection:
            kept = set(connection.scalars(select(desk.db.tables.limits.c.name)))
            return kept, permit_upkeep.with_room(desk.db, connection, api, now)

    assert look(59) == ({"api/idle", "api/busy"}, [])
    assert look(62) == ({"api/busy"}, ["api/busy"])


@on_both
def test_those_who_waited_before_per_tenant_was_changed_are_still_woken(app, desk):
    api = app.limit("api", rate=1)
    former = dataclasses.replace(api, per_tenant=True)
    desk.occupy(former)
    [asker] = desk.park(former)
    with desk.db.read() as connection:
        soon = desk.now + timedelta(seconds=2)
        assert permit_upkeep.with_room(desk.db, connection, api, soon) == ["api/acme"]
    assert desk.ask(asker, api) == "calling"
    assert desk.states(asker) == ["calling"]


@on_both
def test_rows_that_version_2_parked_keep_their_order_in_rounds(app, database):
    app.bind(database)
    db = app.binding.unprepared
    with db.write() as connection:
        db.before_migration(connection)
        v1.upgrade(build := builder.Builder(db, connection))
        v2.upgrade(build)
        build.table("version", Column("version_num", String(32), primary_key=True))
        for holder in ("x1", "y1", "x2"):
            build.sql(
                f"INSERT INTO {build.name('permits')} (name, holder, run_id, task, state, at) "
                f"VALUES ('api', '{holder}', '', '{holder[0]}', 'parked', '2020-01-01 00:00:00')"
            )
        v3.upgrade(build)
        v3.afterwards(lambda: contextlib.nullcontext(build))
        found = permit_rows.first_parked(db, connection, "api", 2)
    db.close()
    assert [(each.holder, each.round) for each in found] == [("x1", 1), ("x2", 2), ("y1", 1)]
