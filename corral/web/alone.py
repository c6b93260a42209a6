"""The dashboard with no host application: on loopback, for whoever has its token."""

import contextlib
import errno
import os
import re
import secrets
import socket
import tempfile
from pathlib import Path

import uvicorn
from starlette.exceptions import HTTPException
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.types import ASGIApp

from corral.api.app import App
from corral.model.errors import Unavailable
from corral.ops.audit import login
from corral.web.routes import serving
from corral.web.visit import Action, Site

HOST = "127.0.0.1"
PORT = 8377


def listen(port: int | None) -> socket.socket:
    """On `port`, or else on the usual one, or any that is free if that is taken."""
    try:
        return socket.create_server((HOST, PORT if port is None else port))
    except OSError as error:
        if port is None and error.errno == errno.EADDRINUSE:
            return listen(0)
        raise Unavailable(
            f"The dashboard can't listen on port {port or PORT}: {error.strerror}. "
            "Choose another with --port."
        ) from None


def new_token() -> str:
    return secrets.token_urlsafe(24)


def lasting_token(folder: Path) -> str:
    """The token that is stored in `folder`, or else a new one, which is stored if it can be.

    A stored one counts only if it is this user's, and nobody else can have read it.
    """
    path, token = folder / "dashboard-token", new_token()
    with contextlib.suppress(OSError), path.open("rb") as file:
        status, stored = os.fstat(file.fileno()), file.read(100).decode(errors="replace")
        is_private = status.st_uid == os.getuid() and not status.st_mode & 0o077
        if is_private and re.fullmatch(r"[\w-]{32}", stored, re.ASCII):
            return stored
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(
            "w", dir=folder, delete=False
        ) as new:  # for its owner only
            new.write(token)
        Path(new.name).replace(path)
    return token


def address(listener: socket.socket, token: str) -> str:
    return f"http://{HOST}:{listener.getsockname()[1]}/?token={token}"


def guarded(app: App, token: str, port: int) -> ASGIApp:
    """The token moves from the address to a cookie, so that pages can be shared and shown."""
    cookie = f"corral-{port}"  # a browser keeps one set of cookies for all ports

    def is_token(text: str) -> bool:
        return secrets.compare_digest(text.encode(errors="replace"), token.encode())

    def authorize(request: Request, action: Action, task: str | None) -> str:
        if is_token(request.query_params.get("token", "")):
            keep = f"{cookie}={token}; Path=/; HttpOnly; SameSite=Lax"
            raise HTTPException(303, "Signed in.", {"Location": "/", "Set-Cookie": keep})
        if not is_token(request.cookies.get(cookie, "")):
            raise HTTPException(
                403, "Open the address that `corral ui` or `corral dev` printed, with its token."
            )
        return login()

    # Stops DNS rebinding: another site can point its own host name at loopback.
    return TrustedHostMiddleware(
        serving(Site(app, authorize, alone=True)), [HOST, "localhost"], www_redirect=False
    )


def server(app: App, token: str, listener: socket.socket) -> uvicorn.Server:
    """Run it with `run([listener])`. It keeps no access log, which would hold the token."""
    config = uvicorn.Config(
        guarded(app, token, listener.getsockname()[1]),
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=3,
    )
    return uvicorn.Server(config)
