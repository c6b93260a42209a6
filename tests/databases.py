"""A database for each test, which is empty or a copy of one that has Corral's tables."""

import base64
import contextlib
import hashlib
import hmac
import secrets
import sqlite3

from corral import App


@contextlib.contextmanager
def on_cluster(cluster, template=None):
    """The URL of a new PostgreSQL database, which is dropped at the end of the block."""
    name = f"corral_test_{secrets.token_hex(6)}"
    with cluster.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name} TEMPLATE {template or 'DEFAULT'}")
    try:
        yield cluster.url.set(database=name).render_as_string(hide_password=False)
    finally:
        with cluster.connect() as connection:
            connection.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")


def migrate(url):
    """Makes Corral's tables as an app's first use does, and leaves no connection open."""
    App(url).binding.db.close()


def copy_sqlite(template, path):
    """The copy gets an app id of its own, because it may have the inode of an earlier copy."""
    with (
        contextlib.closing(sqlite3.connect(template)) as source,
        contextlib.closing(sqlite3.connect(path, isolation_level=None)) as copy,
    ):
        copy.execute("PRAGMA synchronous = OFF")
        source.backup(copy)
        copy.execute("UPDATE corral_meta SET app_id = ?", [secrets.token_hex(16)])


def cheapen_login(server):
    """Stores the password with one round of hashing. Each connection would pay for 4,096."""
    salt = secrets.token_bytes(16)
    salted = hashlib.pbkdf2_hmac("sha256", server.password.encode(), salt, 1)
    client_key, server_key = (
        hmac.digest(salted, name, "sha256") for name in (b"Client Key", b"Server Key")
    )
    parts = (salt, hashlib.sha256(client_key).digest(), server_key)
    verifier = "SCRAM-SHA-256$1:{}${}:{}".format(*(base64.b64encode(p).decode() for p in parts))
    server.sql(f"ALTER ROLE {server.user} PASSWORD '{verifier}'")
