"""The program that runs the database: its version, and the settings that Corral depends on."""

from __future__ import annotations

from abc import ABC, abstractmethod

from corral.model.versions import Release


class Server(ABC):
    @abstractmethod
    def release(self) -> Release:
        """Raises `Unavailable` for a program that only imitates a supported one."""

    def faults(self, *, connections: int, seconds: float) -> list[str]:
        """Each setting that keeps a feature from working, with its mend.

        The workers may open `connections`, and keep one transaction open for `seconds`.
        """
        return []
