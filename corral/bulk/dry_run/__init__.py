"""Dry runs: the real run's transactions, made as savepoints of one that is rolled back."""

from corral.bulk.dry_run.samples import show

__all__ = ["show"]
