"""A throwaway PgBouncer in transaction mode, on loopback."""

import contextlib
import os
import pwd
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from sqlalchemy import NullPool, create_engine, make_url, text

from tests.programs import is_open
from tests.servers import HOST, free_port
from tests.support import until

_SETTINGS = """
[databases]
{database} = host={host} port={server_port} {connect_query}
[pgbouncer]
listen_addr = {listen}
listen_port = {port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users
pool_mode = transaction
server_round_robin = 1
default_pool_size = {size}
max_client_conn = 200
log_connections = 0
log_disconnections = 0
log_stats = 0
"""
# A connection lists the settings of PL/pgSQL once it has run a function in that language.
# On asyncpg, SQLAlchemy prepares its questions about the server at an Engine's first connection.
_STATE = """
    SELECT pg_backend_pid(), json_build_object(
        'settings', (SELECT json_object_agg(name, setting) FROM pg_settings
                     WHERE name NOT LIKE 'plpgsql.%' OR source <> 'default'),
        'custom', (SELECT json_object_agg(name, coalesce(current_setting(name, true), ''))
                   FROM unnest(CAST(:custom AS text[])) AS name),
        'role', current_user,
        'temporary', (SELECT count(*) FROM pg_class WHERE relnamespace = pg_my_temp_schema()),
        'locks', (SELECT count(*) FROM pg_locks
                  WHERE pid = pg_backend_pid() AND locktype = 'advisory'),
        'prepared', (SELECT count(*) FROM pg_prepared_statements
                     WHERE statement !~ '^(show |select (current_schema|pg_catalog.version))'),
        'channels', (SELECT count(*) FROM pg_listening_channels()))"""


@contextlib.contextmanager
def pooler(database, *, connect_query=None, size=20):
    """Gives the URL of `database` through PgBouncer. Each transaction may get another server."""
    if not (program := shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")):
        pytest.skip("PgBouncer is not installed")
    url, port = make_url(database), free_port()
    quoted = connect_query and connect_query.replace("'", "''")
    settings = _SETTINGS.format(
        database=url.database,
        host=url.host,
        server_port=url.port or 5432,
        connect_query=f"connect_query='{quoted}'" if quoted else "",
        listen=HOST,
        port=port,
        size=size,
    )
    with tempfile.TemporaryDirectory(prefix="corral-pgbouncer-") as folder:
        Path(folder, "pgbouncer.ini").write_text(settings)
        Path(folder, "users").write_text(f'"{url.username}" "{url.password or ""}"\n')
        owner = {}
        if os.geteuid() == 0:  # PgBouncer refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            owner = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            for path in (folder, *Path(folder).iterdir()):
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
        with subprocess.Popen([program, "pgbouncer.ini"], cwd=folder, **owner) as bouncer:
            try:
                until(lambda: is_open(port) or bouncer.poll() is not None)
                assert bouncer.poll() is None
                yield url.set(host=HOST, port=port).render_as_string(hide_password=False)
            finally:
                bouncer.kill()


def server_states(pooled, size, custom=()):
    """What a client finds on each of the pooler's `size` server connections, by process id.

    `custom` names the settings that PostgreSQL does not list. No worker may hold a server for long.
    """
    url = make_url(pooled).set(drivername="postgresql+psycopg")
    engine = create_engine(url, poolclass=NullPool, connect_args={"prepare_threshold": None})
    with contextlib.ExitStack() as stack:  # An open transaction keeps its server from the next.
        clients = (stack.enter_context(engine.connect()) for _ in range(size))
        return dict(state_of(each, custom) for each in clients)


def state_of(connection, custom=()):
    """The process id of a connection's server, and all that a session can have left there."""
    return connection.execute(text(_STATE), {"custom": [*custom]}).one()
