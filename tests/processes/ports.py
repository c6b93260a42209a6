"""Asks a worker's metrics port."""

import socket
import urllib.error
import urllib.request

from tests.servers import HOST, free_port


def get(port, path):
    """The status and the text. Both are empty while nothing listens."""
    try:
        with urllib.request.urlopen(f"http://{HOST}:{port}{path}", timeout=60) as page:
            return page.status, page.read().decode()
    except urllib.error.HTTPError as refusal:
        return refusal.code, refusal.read().decode()
    except OSError:
        return 0, ""


def figures(port):
    """Each value by its name and labels, as they are served."""
    lines = get(port, "/metrics")[1].splitlines()
    pairs = (line.rpartition(" ") for line in lines if line and not line.startswith("#"))
    return {name: float(value) for name, _, value in pairs}


def two_free_ports():
    """The first of two in a row."""
    while True:
        port = free_port()
        try:
            socket.create_server((HOST, port + 1)).close()
        except OSError:
            continue
        return port
