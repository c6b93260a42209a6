"""The versions of PostgreSQL, SQLite and Python that Corral supports."""

from __future__ import annotations

import sys
from dataclasses import dataclass

from corral.model.errors import Unavailable


@dataclass(frozen=True)
class Product:
    name: str
    oldest: tuple[int, ...]
    newest_tested: tuple[int, ...]
    advice: str


POSTGRESQL = Product("PostgreSQL", (13,), (18,), "Upgrade the server.")
# SQLite 3.37 brought the table_list pragma, and 3.35 brought RETURNING.
SQLITE = Product("SQLite", (3, 37), (3, 53), "Use a newer build of Python, or PostgreSQL.")
PYTHON = Product("Python", (3, 11), (3, 14), "Use a newer Python.")


@dataclass(frozen=True)
class Release:
    """The version of a product that is in use."""

    product: Product
    number: tuple[int, ...]

    def check(self) -> None:
        """Refuses one that is too old. One that is newer than any tested is allowed."""
        product = self.product
        if self.number < product.oldest:
            raise Unavailable(
                f"Corral needs {product.name} {_dotted(product.oldest)} or later, and this is "
                f"{self}. {product.advice}"
            )

    def words(self) -> str:
        tested = self.product.newest_tested
        if self.number[: len(tested)] > tested:
            return f"{self} (newer than {_dotted(tested)}, the newest tested)"
        return str(self)

    def __str__(self) -> str:
        return f"{self.product.name} {_dotted(self.number)}"


def python() -> Release:
    return Release(PYTHON, sys.version_info[:3])


def _dotted(number: tuple[int, ...]) -> str:
    return ".".join(map(str, number))
