"""The fault harness. `python -m tests.chaos --help` says how to run it."""
