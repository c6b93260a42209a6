"""Finds Temporal: through the SDK's own configuration, or else the embedded server."""

from __future__ import annotations

import asyncio
import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.envconfig import ClientConfigProfile
from temporalio.runtime import Runtime
from temporalio.service import RPCError

from corral.db.database import Database
from corral.model.errors import InvalidInput, Unavailable
from corral.runtime import embedded
from corral.store import identities


@dataclass
class Server:
    options: dict[str, Any] = field(repr=False)
    ui: str | None
    """The address of the namespace's pages."""
    patience: float = 10
    """The seconds after which a server that has not answered counts as away."""

    @classmethod
    def embedded(cls, address: str, ui: str) -> Server:
        """It is known to run, so only a busy machine can keep it from answering."""
        return cls({"target_host": address}, f"{ui}/namespaces/default", patience=90)

    @property
    def list_page(self) -> str | None:
        """The page to give a person. `ui` itself shows the namespace's settings."""
        return self.ui and f"{self.ui}/workflows"

    async def connect(self, runtime: Runtime | None = None) -> Client:
        try:
            async with asyncio.timeout(self.patience):
                client = await Client.connect(**self.options, runtime=runtime)
                request = DescribeNamespaceRequest(namespace=client.namespace)
                await client.workflow_service.describe_namespace(request)
        except (RuntimeError, RPCError, TimeoutError, ValueError) as error:
            cause = "nothing answers" if "ConnectError" in str(error) else str(error) or "no answer"
            raise Unavailable(
                f"Temporal at {self.options['target_host']} can't be used: {cause}. Check that it "
                "is running, and TEMPORAL_ADDRESS, TEMPORAL_NAMESPACE and the TLS settings."
            ) from None
        return client


def configured() -> Server | None:
    try:
        profile = ClientConfigProfile.load()
    except RuntimeError as error:
        raise InvalidInput(f"Temporal's configuration can't be read: {error}") from None
    if not profile.address:
        return None
    ui = os.environ.get("CORRAL_TEMPORAL_UI")
    pages = ui and f"{ui.rstrip('/')}/namespaces/{quote(profile.namespace or 'default')}"
    return Server(dict(profile.to_client_connect_config()), pages)


@contextlib.contextmanager
def located(db: Database, local: bool) -> Iterator[Server]:
    """The server to use. If that is the embedded one, it runs at least until the block ends."""
    if not local and (server := configured()):
        yield server
        return
    if not local and not db.is_local:
        raise InvalidInput(
            "No Temporal server is set, and a PostgreSQL app gets the embedded one only when "
            "asked. Set TEMPORAL_ADDRESS, or for development use `corral dev`, --local or "
            "app.worker(local=True)."
        )
    with embedded.server(db.folder(identities.current(db))) as (address, ui):
        yield Server.embedded(address, ui)
