"""Dry runs: the real run's transactions, made as savepoints of one that is rolled back."""
