"""Values that a driver gives in types of its own are as good as the standard ones."""

import asyncio
from ipaddress import ip_address, ip_interface, ip_network
from uuid import UUID

import pytest
from asyncpg.pgproto.pgproto import UUID as DriversUUID
from pydantic import BaseModel
from sqlalchemy import TypeDecorator, Uuid, func, select, text
from sqlalchemy.dialects.postgresql import CIDR, INET
from sqlalchemy.ext.asyncio import async_sessionmaker
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from corral import AsyncContext, Flow
from corral.ops import exports
from tests.drivers import engine_for, on_drivers, sql
from tests.support import on_postgres

IDS = [UUID(int=n) for n in range(1, 41)]
ONE, TWO = (DriversUUID(each.bytes) for each in IDS[:2])


class Base(DeclarativeBase):
    pass


class Guid(TypeDecorator):
    impl, cache_ok = Uuid, True


class Thing(Base):
    __tablename__ = "thing"
    id: Mapped[UUID] = mapped_column(primary_key=True)
    count: Mapped[int] = mapped_column(default=0)


class Part(Base):
    __tablename__ = "part"
    thing_id: Mapped[UUID] = mapped_column(Guid, primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    count: Mapped[int] = mapped_column(default=0)


class Host(Base):
    __tablename__ = "host"
    network = mapped_column(CIDR, primary_key=True)
    address = mapped_column(INET, primary_key=True)
    count: Mapped[int] = mapped_column(default=0)


class Named(BaseModel):
    thing_id: UUID
    number: int


@pytest.fixture
def sessions(database):
    return async_sessionmaker(engine_for(database, "asyncpg"), info={"tenant": ONE})


@pytest.fixture
def kit(app, corral, sessions):
    made = corral(app, Base.metadata, database=sessions)
    made.add(*(Thing(id=each) for each in IDS), *(Part(thing_id=IDS[0], number=n) for n in (1, 2)))
    return made


def fetched(sessions, read):
    """What `await read(session)` gives the app."""

    async def fetch():
        async with sessions() as session:
            return await read(session)

    return asyncio.run(fetch())


def records(sessions, query):
    async def read(session):
        raw = await (await session.connection()).get_raw_connection()
        return await raw.driver_connection.fetch(query)

    return fetched(sessions, read)


async def count_thing(ctx: AsyncContext, thing: Thing) -> UUID:
    thing.count += 1
    return thing.id


async def count_part(ctx: AsyncContext, part: Part) -> None:
    part.count += 1


@on_postgres
def test_rows_with_uuid_keys_are_listed_previewed_changed_and_exported(app, kit):
    task = app.bulk(over=select(Thing), database_only=True, keep_results=True)(count_thing)
    sample = kit.run(task.using(dry_run=True)).changes["thing"].sample[0]
    assert (sample["key"], sample["after"]) == ([str(IDS[0])], {"count": 1})

    kit.finish(run := task.start())
    assert kit.scalars(select(Thing.count)) == [1] * len(IDS)
    assert list(run.results()) == [(str(each), each) for each in IDS]
    assert list(exports.results(run.results()))[1] == f'"{IDS[0]}","{IDS[0]}"\r\n'


@on_postgres
def test_a_composite_key_may_have_a_uuid_of_a_custom_type(app, kit):
    kit.run(app.bulk(over=select(Part))(count_part))
    assert kit.scalars(select(Part.count)) == [1, 1]


@on_postgres
def test_a_list_may_mix_loaded_rows_with_keys_from_anywhere(app, kit, sessions):
    loaded = fetched(sessions, lambda session: session.get(Thing, IDS[3]))
    (row,) = fetched(sessions, lambda s: s.execute(select(Thing.id).where(Thing.id == IDS[4])))
    (record,) = records(sessions, f"SELECT id FROM thing WHERE id = '{IDS[5]}'")
    kit.run(app.bulk(count_thing).using(over=[ONE, str(TWO), IDS[2], loaded, row, record]))
    assert kit.scalars(select(Thing.id).where(Thing.count == 1).order_by(Thing.id)) == IDS[:6]


@on_postgres
def test_records_may_be_composite_keys(app, kit, sessions):
    keys = records(sessions, "SELECT thing_id, number FROM part")
    kit.run(app.bulk(count_part).using(over=keys))
    assert kit.scalars(select(Part.count)) == [1, 1]


@on_postgres
def test_records_take_the_form_of_the_item(app, kit, sessions):
    query = "SELECT thing_id, number FROM part WHERE number = 2"
    forms = {tuple[UUID, int]: (IDS[0], 2), Named: Named(thing_id=IDS[0], number=2)}
    for annotation, expected in forms.items():

        async def echo(ctx: AsyncContext, item: annotation) -> annotation:
            return item

        task = app.bulk(name=annotation.__name__, keep_results=True)(echo)
        kit.finish(run := task.using(over=records(sessions, query)).start())
        assert list(run.results()) == [(expected, expected)]


@on_postgres
def test_a_select_of_columns_needs_no_annotation_for_uuids_or_arrays_of_them(app, kit):
    seen = []
    things = func.array_agg(Part.thing_id).label("things")

    @app.bulk(over=select(Part.thing_id, things).group_by(Part.thing_id))
    async def note(ctx: AsyncContext, row) -> None:
        seen.append(row)

    kit.run(note)
    assert seen == [(IDS[0], [IDS[0], IDS[0]])]


@on_postgres
def test_a_uuid_in_the_sessions_info_lets_items_share_transactions(app, kit):
    @app.bulk(over=select(Thing.id), database_only=True, in_order=True)
    async def note(ctx: AsyncContext, thing_id: UUID) -> None:
        assert ctx.session.info["tenant"] == ONE
        query = "UPDATE thing SET count = extract(microseconds FROM now()) WHERE id = :id"
        await ctx.session.execute(text(query), {"id": thing_id})

    kit.run(note)
    assert len(set(kit.scalars(select(Thing.count)))) < len(IDS) / 2


@on_postgres
def test_either_uuid_names_the_same_line_start_and_message(app, kit):
    wallet = app.queue("wallet", key="owner")

    @wallet.task
    async def echo(ctx: AsyncContext, owner: UUID, others: list[UUID]) -> dict[UUID, list[UUID]]:
        return {await ctx.session.scalar(select(Thing.id).where(Thing.id == owner)): others}

    @app.flow
    async def relay(flow: Flow) -> UUID:
        return await flow.wait_for("thing", UUID)

    wallet.pause(ONE)
    job = echo.using(dedupe_key="once").start(ONE, [TWO])
    assert echo.using(dedupe_key="once").start(IDS[0], [IDS[1]]).id == job.id
    assert [(each.id, each.status) for each in app.list_runs(key=ONE)] == [(job.id, "paused")]
    wallet.resume(IDS[0])
    (waiting := relay.start()).send("thing", TWO)
    kit.work()
    assert (job.result(90), waiting.result(90)) == ({IDS[0]: [IDS[1]]}, IDS[1])


@on_drivers("psycopg", "psycopg2", "asyncpg")
def test_addresses_and_networks_are_keys_and_columns(app, corral, database, driver):
    kit = corral(app, Base.metadata, database=engine_for(database, driver))
    hosts = [("10.0.0.0/24", "10.0.0.1"), ("10.0.0.0/24", "10.0.0.0/24"), ("::1/128", "::1")]
    sql(database, "INSERT INTO host VALUES " + ", ".join(str((*each, 0)) for each in hosts))

    @app.bulk(over=select(Host), database_only=True)
    def count(ctx, host: Host) -> None:
        host.count += 1

    @app.bulk(over=select(Host.network, Host.address))
    def note(ctx, row) -> None:
        seen.add(tuple(row))

    seen = set()
    kit.run(count)
    kit.run(note)
    assert kit.scalars(select(Host.count)) == [1, 1, 1]
    typed = {
        (ip_network(network), (ip_interface if "/" in address else ip_address)(address))
        for network, address in hosts
    }
    assert seen == (set(hosts) if driver == "psycopg2" else typed)
