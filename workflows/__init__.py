"""Temporal workflows: the control flow of each kind of run. The facts are in SQL."""
