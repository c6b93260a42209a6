"""What Corral does with the socket of a driver's connection, unless that has been closed."""

from __future__ import annotations

import contextlib
import os
import socket
import struct
import sys
from collections.abc import Iterator

from corral.db.postgres.drivers import Driver

_KEEPALIVE = {"TCP_KEEPIDLE": 15, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 4, "TCP_USER_TIMEOUT": 35_000}
_LAST_DATA = struct.Struct("44xI4xI")  # In tcp_info, the milliseconds since data went and came.


@contextlib.contextmanager
def _of(driver: Driver) -> Iterator[socket.socket]:
    with socket.socket(fileno=os.dup(driver.socket)) as copy:
        yield copy


def notice_a_dead_peer(driver: Driver) -> None:
    with contextlib.suppress(OSError), _of(driver) as its:
        its.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name in _KEEPALIVE.keys() & vars(socket).keys():
            its.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), _KEEPALIVE[name])


def is_still(driver: Driver, seconds: float) -> bool:
    """Whether no data is known to have come or gone for so long. Only Linux tells, for TCP."""
    if sys.platform == "linux":
        with contextlib.suppress(Exception), _of(driver) as its:
            about = its.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _LAST_DATA.size)
            return bool(min(_LAST_DATA.unpack(about)) > 1000 * seconds)
    return False


def hang_up(driver: Driver) -> None:
    with contextlib.suppress(Exception), _of(driver) as its:
        its.shutdown(socket.SHUT_RDWR)
