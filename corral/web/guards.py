"""What protects every request: response headers, the check of its origin, and limits on size."""

import shutil
import tempfile
from urllib.parse import urlsplit

from starlette.datastructures import FormData
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import Message

from corral.model import limits
from corral.sources.files.limits import FILE_BYTES

FORM_BYTES = 3 * limits.VALUE_BYTES  # URL encoding takes up to three characters for a byte
DISK_RESERVE = 512 * limits.MB
_FIELDS = 1000

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def refuse_other_sites(request: Request) -> None:
    """Browsers set both of these headers themselves, and no page can forge them."""
    site, origin = request.headers.get("sec-fetch-site"), request.headers.get("origin", "")
    host = request.headers.get("host")
    if site != "same-origin" and (site or origin not in (f"http://{host}", f"https://{host}")):
        raise HTTPException(
            403, "This request did not come from the dashboard's own pages, so nothing was changed."
        )


def is_web_address(address: str) -> bool:
    return urlsplit(address).scheme in ("http", "https")


async def read_form(request: Request, *, upload: bool) -> FormData:
    """Refuses a body by the size that it declares, and again by the size that arrives."""
    is_multipart = request.headers.get("content-type", "").lower().startswith("multipart/")
    upload = upload and is_multipart
    most = FILE_BYTES + limits.MB if upload else FORM_BYTES
    declared = request.headers.get("content-length", "")
    received = 0

    def check(size: int, to_come: int) -> None:
        if size > most:
            what = "file" if upload else "form"
            raise HTTPException(
                413, f"The {what} is over the limit of {most // limits.MB:,} MB. Split it."
            )
        # A file is on the disk twice: as it was sent, and as the list that is read from it.
        if upload and shutil.disk_usage(tempfile.gettempdir()).free < size + to_come + DISK_RESERVE:
            raise HTTPException(
                413, "The server has too little free disk space for this file. Split it."
            )

    async def receive() -> Message:
        nonlocal received
        message = await request.receive()
        received += len(message.get("body", b""))
        check(received, 0)
        return message

    if declared.isdecimal():
        check(int(declared), int(declared))
    return await Request(request.scope, receive).form(
        max_files=int(upload),
        max_fields=_FIELDS if not upload else _FIELDS // 5,
        max_part_size=limits.MB if upload else FORM_BYTES,
    )
