"""Which readers of the log `replica_lag` waits for. Each is a real replication connection."""

import contextlib
import time

import psycopg2
import pytest
from psycopg2.extras import LogicalReplicationConnection, PhysicalReplicationConnection
from sqlalchemy import NullPool, create_engine
from sqlalchemy.orm import Session

from corral import replica_lag
from tests.drivers import role, sql
from tests.servers import Postgres
from tests.support import until

pytestmark = pytest.mark.skipif(not Postgres.available(), reason="install PostgreSQL")
MOST = 0.05


@pytest.fixture(scope="module")
def primary():
    with Postgres(fsync=False) as server:
        server.sql("ALTER SYSTEM SET wal_level = logical")
        server.stop()
        server.start()
        sql(server.url(), "CREATE TABLE t (v text)", "CREATE PUBLICATION changes FOR TABLE t")
        yield server.url()


@contextlib.contextmanager
def reader(primary, name, *, logical=False, replays=True):
    """Reports its position once, and then falls behind by one small write."""
    kind = LogicalReplicationConnection if logical else PhysicalReplicationConnection
    address = primary.replace("+psycopg", "")
    connection = psycopg2.connect(address, application_name=name, connection_factory=kind)
    with contextlib.closing(connection):
        cursor = connection.cursor()
        at = int(*sql(primary, "SELECT pg_current_wal_flush_lsn() - '0/0'"))
        if logical:
            cursor.execute(f"CREATE_REPLICATION_SLOT {name} TEMPORARY LOGICAL pgoutput")
            options = {"proto_version": "1", "publication_names": "changes"}
            cursor.start_replication(name, options=options)
        else:
            cursor.start_replication(start_lsn=at)
        cursor.send_feedback(write_lsn=at, flush_lsn=at, apply_lsn=at * replays, force=True)
        until(lambda: sql(primary, "SELECT 1 FROM pg_stat_replication WHERE flush_lsn > '0/0'"))
        sql(primary, "INSERT INTO t VALUES ('new')")
        yield
    until(lambda: not sql(primary, "SELECT 1 FROM pg_stat_replication"))


def reason(url):
    """What the throttle says once it has watched for longer than it allows."""
    check, engine = replica_lag(seconds=MOST), create_engine(url, poolclass=NullPool)
    with Session(engine) as session:
        check(session)
        time.sleep(2 * MOST)
        return check(session)


def test_neons_storage_is_no_replica(primary):
    with reader(primary, "standby"):
        assert "the replica standby is" in reason(primary)
    with reader(primary, "walproposer"), role(primary) as plain:
        assert (reason(primary), reason(plain)) == (None, None)


def test_an_archiver_is_no_replica(primary):
    with reader(primary, "archiver", replays=False):
        assert reason(primary) is None


def test_a_logical_subscriber_is_behind_only_if_changes_wait_to_be_sent(primary):
    with reader(primary, "subscriber", logical=True):
        is_sent = "SELECT 1 FROM pg_stat_replication WHERE sent_lsn = pg_current_wal_flush_lsn()"
        until(lambda: sql(primary, is_sent))
        assert reason(primary) is None
        sql(primary, "INSERT INTO t SELECT repeat('x', 100000) FROM generate_series(1, 400)")
        sql(primary, "INSERT INTO t VALUES ('next')")
        assert "the replica subscriber is" in reason(primary)
