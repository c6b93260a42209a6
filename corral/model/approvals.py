"""A request: a run that a person has started, and that another must approve before it begins."""

from __future__ import annotations

import re
import unicodedata
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

Verdict = Literal["approved", "declined", "withdrawn"]

COMMENT_CHARACTERS = 1000


class Request(BaseModel):
    """It is stored among the run's options, under "request"."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    by: str
    verdict: Verdict | None = None
    decided_by: str | None = None
    """None for a request that was cancelled as any other run is. Its events say who did that."""
    decided_at: datetime | None = None
    comment: str = ""

    def as_option(self) -> dict[str, Any]:
        return {"request": self.model_dump(mode="json")}


def same_person(one: str, other: str) -> bool:
    """Whether two names may be one person's, as a login name and an address often are.

    Two addresses at different domains are two people. Where it is in doubt, it says yes.
    """
    (name, domain), (other_name, other_domain) = _parts(one), _parts(other)
    return name == other_name and (domain == other_domain or not (domain and other_domain))


def _parts(name: str) -> tuple[str, str]:
    """The account and the domain in `Ana <ana+x@firm.example>`, `FIRM\\ana` or plain `ana`."""
    name = unicodedata.normalize("NFKC", name).casefold().strip()
    if address := re.search(r"<([^<>]+)>$", name):
        name = address[1]
    account, _, domain = name.rpartition("\\")[2].partition("@")
    return re.sub(r"[\s._-]", "", account.partition("+")[0] if domain else account), domain
