"""Fails, by name, when a release of SQLAlchemy or a driver changes what db/internals/ leans on."""

import contextlib
import inspect
import socket
import sqlite3

import pytest
from sqlalchemy import Connection, NullPool, create_engine, event
from sqlalchemy.ext.asyncio import AsyncEngine
from sqlalchemy.orm import Session
from sqlalchemy.pool import PoolProxiedConnection
from sqlalchemy.pool.base import _ConnectionFairy

from corral.db.internals import asyncpg, engines, libpq
from corral.engine.confinement import guard_pools
from tests.drivers import engine_for, on_drivers
from tests.support import on_postgres

on_every_driver = on_drivers(
    "pysqlite", "aiosqlite", "psycopg", "psycopg_async", "psycopg2", "asyncpg"
)


@pytest.mark.parametrize(
    ("make", "names"),
    [
        (lambda: create_engine("sqlite://"), ["_has_events", "_execution_options", "dispatch"]),
        (lambda: create_engine("sqlite://").pool, ["_creator"]),
        (lambda: _ConnectionFairy, ["_close_special", "_connection_record"]),
        (Session, ["_identity_lookup", "_merge", "_new", "_deleted"]),
        (lambda: Session().identity_map, ["_dirty_states"]),
        (lambda: Session().dispatch, ["_event_names"]),
        (lambda: AsyncEngine, ["_assign_proxied"]),
    ],
)
def test_the_private_names_are_there(make, names):
    assert [name for name in names if not hasattr(make(), name)] == []


def test_a_connection_can_be_put_on_one_that_is_open():
    parameters = inspect.signature(Connection).parameters
    assert list(parameters)[:4] == ["engine", "connection", "_has_events", "_allow_revalidate"]


def test_a_checkout_has_all_that_sqlalchemy_asks_of_one():
    asked = {name for name in vars(PoolProxiedConnection) if not name.startswith("_")}
    assert asked <= set(vars(engines.Checkout))


@on_every_driver
def test_the_apps_own_way_to_connect_is_told_from_sqlalchemys(database, driver):
    engine = engine_for(database, driver)
    engine = getattr(engine, "sync_engine", engine)
    stand_ins = engines.Engines(engine)
    guard_pools()
    assert (stand_ins.connect_listeners(), stand_ins.has_own_creator) == ([], False)
    assert (stand_ins.hears_checkout, stand_ins.hears_checkin) == (False, False)

    heard = []
    event.listen(engine, "connect", listener := lambda raw, record: heard.append(record))
    record = stand_ins.connect()
    try:
        assert (stand_ins.connect_listeners(), heard) == ([listener], [record])
        native = record.driver_connection
        if "sqlite" in driver:
            assert type(engines.sqlite3_connection(native)) is sqlite3.Connection
        if driver == "asyncpg":
            with socket.fromfd(asyncpg.socket_of(native), socket.AF_INET, 0) as copy:
                assert copy.getpeername()
    finally:
        stand_ins.through(record.close)
    event.listen(engine, "do_connect", lambda *_: None)
    assert stand_ins.has_own_creator


def test_a_creator_is_the_apps_own():
    assert engines.Engines(create_engine("sqlite://", creator=lambda: None)).has_own_creator


@on_postgres
def test_a_script_goes_to_libpq_without_a_cursor(database):
    engine = create_engine(database, poolclass=NullPool, isolation_level="AUTOCOMMIT")
    with contextlib.closing(engine.raw_connection()) as proxied:
        raw = proxied.driver_connection
        assert libpq.send(raw, "SELECT 1; SELECT 2, NULL; RESET ALL", "utf-8") == [2, None]
        with pytest.raises(engine.dialect.loaded_dbapi.errors.DivisionByZero):
            libpq.send(raw, "SELECT 1 / 0", "utf-8")
        query, values = "SELECT 6 / %(n)s", {"n": 2}
        assert libpq.as_call(raw, query, values) is None
        raw.execute(query, values, prepare=True)
        assert libpq.send(raw, ["SELECT 1", libpq.as_call(raw, query, values)], "utf-8") == [3]
        failing = ["SELECT 1", libpq.as_call(raw, query, {"n": 0}), "SELECT 2"]
        assert libpq.send(raw, failing, "utf-8", needed=1) == []
